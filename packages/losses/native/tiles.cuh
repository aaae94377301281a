// What one block does with its tile of a term. Each function returns this thread's share of the loss's sum.
#pragma once

#include "losses.h"
#include "partials.cuh"

namespace wl::losses {

inline constexpr int kThreads = 512;
inline constexpr int kWarps = kThreads / kWarp;
inline constexpr int kRowsInFlight = 4;

// How a term's input is cut into tiles, one a block.
struct Tiling {
  int64_t tile_rows, tile_cols;
  int row_tiles, col_tiles;

  WL_HD int tiles() const { return row_tiles * col_tiles; }
};

struct Tile {
  int64_t first_row, end_row, first_col, end_col;
  int row_tile;

  WL_DEVICE Tile(const Tiling& tiling, int index, int64_t rows, int64_t cols) {
    const int col_tile = tiling.col_tiles == 1 ? 0 : index / tiling.row_tiles;
    row_tile = index - col_tile * tiling.row_tiles;
    first_row = row_tile * tiling.tile_rows;
    end_row = smaller(rows, first_row + tiling.tile_rows);
    first_col = col_tile * tiling.tile_cols;
    end_col = smaller(cols, first_col + tiling.tile_cols);
  }
};

// A thread keeps to one column of a band of up to kThreads columns, and steps down its rows.
struct Band {
  int width, row_step;
  int64_t first_row, col;

  WL_DEVICE Band(const Tile& tile, int64_t first_col)
      : width(smaller<int64_t>(kThreads, tile.end_col - first_col)), row_step(kThreads / width) {
    const int offset = threadIdx.x / width;
    first_row = offset < row_step ? tile.first_row + offset : tile.end_row;
    col = first_col + (threadIdx.x - offset * width);
  }
};

struct Context {
  float share, scale;  // one over the mean's count, and that times the loss's weight
  int64_t first_column_partial;
  int row_tiles;
  const Partials& partials;
  const Faults& faults;
};

template <class Loss>
WL_DEVICE uint32_t count_labels(const Loss& loss, const Tile& tile) {
  uint32_t count = 0;
  const int64_t end_col = IsElementWise<Loss> ? tile.end_col : 1;
  Tile labels = tile;
  labels.end_col = end_col;
  for (int64_t first_col = tile.first_col; first_col < end_col; first_col += kThreads) {
    const Band band(labels, first_col);
    for (int64_t row = band.first_row; row < tile.end_row; row += band.row_step)
      count += loss.has_label(row, band.col);
  }
  return count;
}

WL_DEVICE void put_column_sums(const Context& context, const Tile& tile, const Band& band, int64_t first_col,
                               float own_sum) {
  __shared__ float sums[kThreads];
  sums[threadIdx.x] = own_sum;
  __syncthreads();
  for (int offset = warp_index(); offset < band.width; offset += kWarps) {
    float sum = 0;
    for (int row = lane_index(); row < band.row_step; row += kWarp) sum += sums[row * band.width + offset];
    sum = warp_reduce(sum) * context.share;
    const int64_t index =
        context.first_column_partial + (first_col + offset) * context.row_tiles + tile.row_tile;
    if (lane_index() == 0) context.partials.put(index, sum);
  }
  if (first_col + kThreads < tile.end_col) __syncthreads();
}

template <IsElementWise Loss>
WL_DEVICE float run_column(const Samples& samples, const Loss& loss, const Tile& tile, const Band& band,
                           float scale, const Faults& faults) {
  float sum = 0;
  for (int64_t first = band.first_row; first < tile.end_row; first += kRowsInFlight * band.row_step) {
    typename Loss::Inputs inputs[kRowsInFlight];
    float earlier[kRowsInFlight];
    WL_UNROLL
    for (int turn = 0; turn < kRowsInFlight; ++turn) {
      const int64_t row = first + turn * band.row_step;
      if (row >= tile.end_row) break;
      inputs[turn] = loss.load(loss.row(samples, row), band.col);
      earlier[turn] = samples.earlier_gradient(row, band.col);
    }
    WL_UNROLL
    for (int turn = 0; turn < kRowsInFlight; ++turn) {
      const int64_t row = first + turn * band.row_step;
      if (row >= tile.end_row) break;
      const Point point = loss.evaluate(inputs[turn]);
      if (samples.gradient) samples.gradient(row, band.col) = earlier[turn] + scale * point.slope;
      sum += point.loss;
      if (loss.has_bad_label(inputs[turn]))
        faults.raise(Fault::label_out_of_range, row * samples.input.cols + band.col);
    }
  }
  return sum;
}

template <IsElementWise Loss>
WL_DEVICE float run_tile(const Samples& samples, const Loss& loss, const Tile& tile, const Context& context) {
  float sum = 0;
  for (int64_t first_col = tile.first_col; first_col < tile.end_col; first_col += kThreads) {
    const Band band(tile, first_col);
    const float weight = loss.column_weight(band.col);
    const float column_sum = run_column(samples, loss, tile, band, context.scale * weight, context.faults);
    if (loss.column_means()) put_column_sums(context, tile, band, first_col, column_sum);
    sum += weight * column_sum;
  }
  return sum;
}

// The lanes that share a row of logits: a power of two.
WL_HD int lanes_per_row(int64_t classes) {
  return classes > 16 ? 32 : classes > 8 ? 16 : classes > 4 ? 8 : 4;
}

template <class Combine>
WL_DEVICE float group_reduce(float value, int lanes, const Combine& combine) {
  for (int mask = 1; mask < lanes; mask *= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, mask));
  return value;
}

WL_DEVICE float run_tile(const Samples& samples, const SoftmaxCrossEntropy& loss, const Tile& tile,
                         const Context& context) {
  const int64_t classes = samples.input.cols;
  const int lanes = lanes_per_row(classes), lane = threadIdx.x & (lanes - 1);
  float sum = 0;
  for (int64_t first = tile.first_row; first < tile.end_row; first += kThreads / lanes) {
    // Groups past the end repeat the last row, because the whole warp must shuffle.
    const int64_t wanted = first + threadIdx.x / lanes, row = smaller(wanted, tile.end_row - 1);
    const int32_t label = loss.label_of(row);
    const float *logits = samples.input.row(row), weight = samples.weight_of(row);
    Softmax softmax{-kInfinity, 0};
    for (int64_t col = lane; col < classes; col += lanes)
      softmax.largest = larger(softmax.largest, logits[col]);
    softmax.largest = group_reduce(softmax.largest, lanes, Max{});
    for (int64_t col = lane; col < classes; col += lanes)
      softmax.sum += exp_of_negative(logits[col] - softmax.largest);
    softmax.sum = group_reduce(softmax.sum, lanes, Add{});
    if (wanted != row) continue;
    const bool counts = loss.counts(label, row, classes, context.faults);
    if (counts && lane == 0) sum += weight * softmax.loss(logits[label]);
    for (int64_t col = lane; col < classes; col += lanes) {
      samples.store_gradient(row, col,
                             counts ? context.scale * weight * softmax.slope(logits[col], col == label) : 0);
    }
  }
  return sum;
}

WL_DEVICE float run_tile(const Samples& samples, const DoubleDqn& loss, const Tile& tile,
                         const Context& context) {
  float sum = 0;
  for (int64_t row = tile.first_row + threadIdx.x; row < tile.end_row; row += kThreads) {
    sum += loss.run_row(samples, row, context.scale, context.faults);
  }
  return sum;
}

}  // namespace wl::losses
