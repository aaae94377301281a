// Element-wise losses on a GPU, for any view. A block works on a band of columns at a time, and each thread
// steps down the rows of one column.
#pragma once

#include <warpline/collectives.cuh>

#include "samples.h"

namespace wl::losses {

// The rows first, first + step and so on, below `end`.
struct RowRange {
  Index first, end, step;
};

// Neighbouring floats, which a thread loads or stores together.
template <int width>
struct alignas(width * sizeof(float)) Floats {
  float values[width];
};

// Returns this thread's part of the column's sum. It has `items` elements in flight at once. Those past the
// end repeat the first row and are discarded, so that without branches the work on all of them overlaps.
template <int items, IsElementWise Loss>
WL_DEVICE float run_column(const Samples& samples, const Loss& loss, const RowRange& rows, Index col,
                           float scale, const Faults& faults) {
  float sum = 0;
  Index bad_row = rows.end;
  WL_NO_UNROLL
  for (Index first = rows.first; first < rows.end; first += items * rows.step) {
    typename Loss::Inputs inputs[items];
    float existing[items];
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const Index wanted = first + item * rows.step, row = wanted < rows.end ? wanted : first;
      inputs[item] = loss.load(loss.row(samples, row), col);
      existing[item] = samples.existing_gradient(row, col);
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const Index row = first + item * rows.step;
      const LossAndGradient result = loss.evaluate(inputs[item]);
      if (row < rows.end && samples.gradient)
        row_of(samples.gradient, row)[col] = existing[item] + scale * result.derivative;
      sum += row < rows.end ? result.loss : 0;
      if (loss.has_bad_label(inputs[item])) bad_row = smaller(bad_row, row);
    }
  }
  if (bad_row < rows.end) faults.raise(Loss::kBadLabelFault, int64_t{bad_row} * samples.input.cols + col);
  return sum;
}

// The threads' values, one after another, are `rows` rows of `band_cols`. Calls post(col, sum) from one
// thread for each of the first `cols` columns. The whole block must call it.
template <int max_threads, class Post>
WL_DEVICE void sum_columns(float value, Index rows, Index band_cols, Index cols, const Post& post) {
  __shared__ float of_thread[max_threads];
  of_thread[threadIdx.x] = value;
  __syncthreads();
  WL_NO_UNROLL
  for (Index col = warp_index(); col < smaller(band_cols, cols); col += blockDim.x / kWarp) {
    float sum = 0;
    WL_NO_UNROLL
    for (Index row = lane_index(); row < rows; row += kWarp) sum += of_thread[row * band_cols + col];
    sum = warp_reduce(sum);
    if (lane_index() == 0) post(col, sum);
  }
  __syncthreads();
}

}  // namespace wl::losses
