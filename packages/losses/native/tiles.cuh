// What one block does with its tile of a term. Each run_ function returns this thread's part of the loss's
// sum. A thread has `items` elements in flight at once.
#pragma once

#include <warpline/partial_results.cuh>

#include "losses.h"

namespace wl::losses {

inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / kWarp;

// How a term's input is split into tiles, one per block. In an element-wise loss, a block works on a band of
// columns at a time, and each thread steps down the rows of one column.
struct Tiling {
  Index rows, cols, tile_rows, tile_cols, tiles, row_step;
  Divisor row_tiles, band_cols;

  static Tiling of(Index rows, Index cols, Index tile_rows, Index tile_cols) {
    const Index row_tiles = larger<int64_t>(ceil_div(rows, tile_rows), 1),
                tiles = row_tiles * ceil_div(cols, tile_cols);
    const Index band_cols = smaller<Index>(tile_cols, kThreads);
    return {rows,
            cols,
            tile_rows,
            tile_cols,
            tiles,
            kThreads / band_cols,
            Divisor::of(row_tiles),
            Divisor::of(band_cols)};
  }
};

struct Tile {
  Index row_tiles, band_cols, row_step;
  Index row_tile, first_row, end_row, first_col, end_col;
  Index own_row, own_col;  // this thread's place in a band

  WL_DEVICE Tile(const Tiling& tiling, Index index)
      : row_tiles(tiling.row_tiles.value), band_cols(tiling.band_cols.value), row_step(tiling.row_step) {
    row_tile = tiling.row_tiles.remainder(index);
    first_row = row_tile * tiling.tile_rows;
    end_row = smaller(tiling.rows, first_row + tiling.tile_rows);
    first_col = tiling.row_tiles.divide(index) * tiling.tile_cols;
    end_col = smaller(tiling.cols, first_col + tiling.tile_cols);
    own_row = tiling.band_cols.divide(threadIdx.x);
    own_col = tiling.band_cols.remainder(threadIdx.x);
  }

  // This thread's first row in a column, or end_row if it has no work there.
  WL_DEVICE Index start_in(Index col) const {
    return own_row < row_step && col < end_col ? first_row + own_row : end_row;
  }
};

struct TermContext {
  float inverse_count, scale;  // one over the mean's count, and that times the loss's weight
  Index first_column_partial;
  const PartialResults& partials;
  const Faults& faults;
};

// Every thread gets the whole tile's count.
template <int items>
WL_DEVICE int64_t count_labels(const LabelBits& labels, const Tile& tile) {
  const Index end_col = smaller(tile.end_col, labels.cols);
  int64_t count = 0;
  WL_NO_UNROLL
  for (Index first_col = tile.first_col; first_col < end_col; first_col += kThreads) {
    const Index col = first_col + tile.own_col;
    const bool takes_part = tile.own_row < tile.row_step && col < end_col;
    WL_NO_UNROLL
    for (Index first = tile.first_row; first < tile.end_row; first += items * tile.row_step) {
      bool labelled[items];
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        const Index row = first + item * tile.row_step + tile.own_row;
        labelled[item] = labels.has_label(smaller(row, tile.end_row - 1), smaller(col, end_col - 1)) &
                         takes_part & (row < tile.end_row);
      }
      WL_UNROLL
      for (const bool is_labelled : labelled) count += __syncthreads_count(is_labelled);
    }
  }
  return count;
}

// Neighbouring floats, which a thread loads or stores together.
template <int width>
struct alignas(width * sizeof(float)) Floats {
  float values[width];
};

// The threads' sums, one after another, are rows of the band.
template <int width>
WL_DEVICE void post_column_sums(const TermContext& context, const Tile& tile, Index first_col,
                                const Floats<width>& own_sums) {
  __shared__ Floats<width> of_thread[kThreads];
  const float* sums = reinterpret_cast<const float*>(of_thread);
  of_thread[threadIdx.x] = own_sums;
  __syncthreads();
  WL_NO_UNROLL
  for (Index offset = warp_index(); offset < tile.band_cols && first_col + offset < tile.end_col;
       offset += kWarps) {
    float sum = 0;
    WL_NO_UNROLL
    for (Index row = lane_index(); row < width * tile.row_step; row += kWarp)
      sum += sums[row * tile.band_cols + offset];
    sum = warp_reduce(sum) * context.inverse_count;
    const Index index = context.first_column_partial + (first_col + offset) * tile.row_tiles + tile.row_tile;
    if (lane_index() == 0) context.partials.post(index, sum);
  }
  __syncthreads();
}

// Items past the end of the tile repeat the first row and are discarded. Without branches, the work on all
// items overlaps.
template <int items, IsElementWise Loss>
WL_DEVICE float run_column(const Samples& samples, const Loss& loss, const Tile& tile, Index col, float scale,
                           const Faults& faults) {
  float sum = 0;
  Index bad_row = tile.end_row;
  WL_NO_UNROLL
  for (Index first = tile.start_in(col); first < tile.end_row; first += items * tile.row_step) {
    typename Loss::Inputs inputs[items];
    float existing[items];
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const Index wanted = first + item * tile.row_step, row = wanted < tile.end_row ? wanted : first;
      inputs[item] = loss.load(loss.row(samples, row), col);
      existing[item] = samples.existing_gradient(row, col);
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const Index row = first + item * tile.row_step;
      const LossAndGradient result = loss.evaluate(inputs[item]);
      if (row < tile.end_row && samples.gradient)
        row_of(samples.gradient, row)[col] = existing[item] + scale * result.derivative;
      sum += row < tile.end_row ? result.loss : 0;
      if (loss.has_bad_label(inputs[item])) bad_row = smaller(bad_row, row);
    }
  }
  if (bad_row < tile.end_row) faults.raise(Loss::kBadLabelFault, int64_t{bad_row} * samples.input.cols + col);
  return sum;
}

template <int items, IsElementWise Loss>
WL_DEVICE float run_tile(const Samples& samples, const Loss& loss, const Tile& tile,
                         const TermContext& context) {
  float sum = 0;
  WL_NO_UNROLL
  for (Index first_col = tile.first_col; first_col < tile.end_col; first_col += kThreads) {
    const Index col = first_col + tile.own_col;
    const float weight = loss.column_weight(smaller(col, tile.end_col - 1));
    const float column_sum =
        run_column<items>(samples, loss, tile, col, context.scale * weight, context.faults);
    if (loss.column_means()) post_column_sums(context, tile, first_col, Floats<1>{column_sum});
    sum += weight * column_sum;
  }
  return sum;
}

// An element-wise loss whose tensors are contiguous and aligned, with no weights by sample or column.
template <class Loss>
struct Flat {
  Loss loss;
};

// The input is one column. The blocks take pieces of it in turn, with 16-byte accesses.
template <int items, class Loss>
WL_DEVICE float run_tile(const Samples& samples, const Flat<Loss>& flat, const Tile& tile,
                         const TermContext& context) {
  constexpr int kWidth = 4, kVectors = items / kWidth;
  using Vector = Floats<kWidth>;
  const Index size = samples.input.rows, vectors = size / kWidth;
  const auto* inputs = reinterpret_cast<const Vector*>(samples.input.data);
  const auto* labels = reinterpret_cast<const Vector*>(flat.loss.flat_labels());
  auto* gradients = reinterpret_cast<Vector*>(samples.gradient.data);
  const bool accumulates = samples.gradient && samples.accumulate;
  float sum = 0;
  Index bad_index = size;
  const auto run_element = [&](Index index, float input, float label, float& gradient) {
    const auto given = flat.loss.flat_inputs(input, label);
    const LossAndGradient result = flat.loss.evaluate(given);
    sum += result.loss;
    gradient += context.scale * result.derivative;
    if (flat.loss.has_bad_label(given)) bad_index = smaller(bad_index, index);
  };
  WL_NO_UNROLL
  for (Index first = tile.row_tile * kVectors * kThreads + threadIdx.x; first < vectors;
       first += tile.row_tiles * kVectors * kThreads) {
    Vector input[kVectors], label[kVectors], gradient[kVectors] = {};
    WL_UNROLL
    for (int item = 0; item < kVectors; ++item) {
      const Index index = smaller(first + item * kThreads, vectors - 1);
      input[item] = inputs[index];
      label[item] = labels[index];
      if (accumulates && first + item * kThreads < vectors) gradient[item] = gradients[index];
    }
    WL_UNROLL
    for (int item = 0; item < kVectors; ++item) {
      const Index index = first + item * kThreads;
      if (index >= vectors) break;
      WL_UNROLL
      for (int at = 0; at < kWidth; ++at) {
        run_element(index * kWidth + at, input[item].values[at], label[item].values[at],
                    gradient[item].values[at]);
      }
      if (samples.gradient) gradients[index] = gradient[item];
    }
  }
  if (const Index last = vectors * kWidth + threadIdx.x; tile.row_tile == 0 && last < size) {
    float gradient = samples.existing_gradient(last, 0);
    run_element(last, samples.input.data[last], flat.loss.flat_labels()[last], gradient);
    if (samples.gradient) samples.gradient.data[last] = gradient;
  }
  if (bad_index < size) context.faults.raise(Loss::kBadLabelFault, bad_index);
  return sum;
}

WL_DEVICE float run_tile(const Samples& samples, const DoubleDqn& loss, const Tile& tile,
                         const TermContext& context) {
  float sum = 0;
  WL_NO_UNROLL
  for (Index row = tile.first_row + threadIdx.x; row < tile.end_row; row += kThreads) {
    sum += loss.run_row(samples, row, context.scale, context.faults);
  }
  return sum;
}

}  // namespace wl::losses
