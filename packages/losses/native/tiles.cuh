// What one block does with its tile of a term. Each function returns this thread's share of the loss's sum.
#pragma once

#include "losses.h"
#include "partials.cuh"

namespace wl::losses {

inline constexpr int kThreads = 512;
inline constexpr int kWarps = kThreads / kWarp;
inline constexpr int kRowsInFlight = 2;

// How a term's input is cut into tiles, one a block. Within a tile, a thread of an element-wise loss keeps to
// one column of a band of columns, and steps down its rows.
struct Tiling {
  static constexpr int kShift = 20;

  int64_t rows, cols, tile_rows, tile_cols;
  int row_tiles, tiles;
  int band_cols, row_step;
  uint32_t per_row_tiles, per_band_cols;  // reciprocals, exact for the numbers of blocks and threads

  static Tiling of(int64_t rows, int64_t cols, int64_t tile_rows, int64_t tile_cols) {
    const int row_tiles = larger<int64_t>(ceil_div(rows, tile_rows), 1);
    const int tiles = row_tiles * larger<int64_t>(ceil_div(cols, tile_cols), 1);
    const int band_cols = smaller<int64_t>(tile_cols, kThreads);
    const auto reciprocal = [](int value) { return static_cast<uint32_t>(ceil_div(1 << kShift, value)); };
    return {rows,
            cols,
            tile_rows,
            tile_cols,
            row_tiles,
            tiles,
            band_cols,
            kThreads / band_cols,
            reciprocal(row_tiles),
            reciprocal(band_cols)};
  }
};

struct Tile {
  int64_t first_row, end_row, first_col, end_col;
  int row_tile, row_tiles, band_cols, row_step;
  int own_row, own_col;  // this thread's place in a band

  WL_DEVICE Tile(const Tiling& tiling, uint32_t index)
      : row_tiles(tiling.row_tiles), band_cols(tiling.band_cols), row_step(tiling.row_step) {
    const uint32_t col_tile = index * tiling.per_row_tiles >> Tiling::kShift;
    row_tile = index - col_tile * row_tiles;
    first_row = row_tile * tiling.tile_rows;
    end_row = smaller(tiling.rows, first_row + tiling.tile_rows);
    first_col = col_tile * tiling.tile_cols;
    end_col = smaller(tiling.cols, first_col + tiling.tile_cols);
    own_row = threadIdx.x * tiling.per_band_cols >> Tiling::kShift;
    own_col = threadIdx.x - own_row * band_cols;
  }

  // Where this thread starts in a column: at the end, if it has no part in it.
  WL_DEVICE int64_t start_in(int64_t col) const {
    return own_row < row_step && col < end_col ? first_row + own_row : end_row;
  }
};

struct Context {
  float share, scale;  // one over the mean's count, and that times the loss's weight
  int64_t first_column_partial;
  const Partials& partials;
  const Faults& faults;
};

WL_DEVICE uint32_t count_labels(const LabelBits& labels, const Tile& tile) {
  uint32_t count = 0;
  WL_KEEP_LOOP
  for (int64_t col = tile.first_col + tile.own_col; col < smaller(tile.end_col, labels.cols);
       col += kThreads) {
    WL_KEEP_LOOP
    for (int64_t first = tile.start_in(col); first < tile.end_row; first += kRowsInFlight * tile.row_step) {
      WL_UNROLL
      for (int turn = 0; turn < kRowsInFlight; ++turn) {
        const int64_t row = first + turn * tile.row_step;
        count += labels.has_label(smaller(row, tile.end_row - 1), col) & (row < tile.end_row);
      }
    }
  }
  return count;
}

WL_DEVICE void put_column_sums(const Context& context, const Tile& tile, int64_t first_col, float own_sum) {
  __shared__ float sums[kThreads];
  sums[threadIdx.x] = own_sum;
  __syncthreads();
  WL_KEEP_LOOP
  for (int offset = warp_index(); offset < tile.band_cols && first_col + offset < tile.end_col;
       offset += kWarps) {
    float sum = 0;
    WL_KEEP_LOOP
    for (int row = lane_index(); row < tile.row_step; row += kWarp)
      sum += sums[row * tile.band_cols + offset];
    sum = warp_reduce(sum) * context.share;
    const int64_t index =
        context.first_column_partial + (first_col + offset) * tile.row_tiles + tile.row_tile;
    if (lane_index() == 0) context.partials.put(index, sum);
  }
  if (first_col + kThreads < tile.end_col) __syncthreads();
}

// Turns past the tile's end repeat the first, and are dropped: without branches, their work overlaps.
template <IsElementWise Loss>
WL_DEVICE float run_column(const Samples& samples, const Loss& loss, const Tile& tile, int64_t col,
                           float scale, const Faults& faults) {
  float sum = 0;
  int64_t bad_row = tile.end_row;
  WL_KEEP_LOOP
  for (int64_t first = tile.start_in(col); first < tile.end_row; first += kRowsInFlight * tile.row_step) {
    typename Loss::Inputs inputs[kRowsInFlight];
    float earlier[kRowsInFlight];
    WL_UNROLL
    for (int turn = 0; turn < kRowsInFlight; ++turn) {
      const int64_t wanted = first + turn * tile.row_step, row = wanted < tile.end_row ? wanted : first;
      inputs[turn] = loss.load(loss.row(samples, row), col);
      earlier[turn] = samples.earlier_gradient(row, col);
    }
    WL_UNROLL
    for (int turn = 0; turn < kRowsInFlight; ++turn) {
      const int64_t row = first + turn * tile.row_step;
      const Point point = loss.evaluate(inputs[turn]);
      if (row < tile.end_row && samples.gradient)
        samples.gradient(row, col) = earlier[turn] + scale * point.slope;
      sum += row < tile.end_row ? point.loss : 0;
      if (loss.has_bad_label(inputs[turn])) bad_row = smaller(bad_row, row);
    }
  }
  if (bad_row < tile.end_row) faults.raise(Fault::label_out_of_range, bad_row * samples.input.cols + col);
  return sum;
}

template <IsElementWise Loss>
WL_DEVICE float run_tile(const Samples& samples, const Loss& loss, const Tile& tile, const Context& context) {
  float sum = 0;
  WL_KEEP_LOOP
  for (int64_t first_col = tile.first_col; first_col < tile.end_col; first_col += kThreads) {
    const int64_t col = first_col + tile.own_col;
    const float weight = loss.column_weight(smaller(col, tile.end_col - 1));
    const float column_sum = run_column(samples, loss, tile, col, context.scale * weight, context.faults);
    if (loss.column_means()) put_column_sums(context, tile, first_col, column_sum);
    sum += weight * column_sum;
  }
  return sum;
}

// Two to this power of lanes share a row of logits.
WL_HD int lane_bits_per_row(int64_t classes) {
  return classes > 16 ? 5 : classes > 8 ? 4 : classes > 4 ? 3 : 2;
}

template <class Combine>
WL_DEVICE float group_reduce(float value, int lanes, const Combine& combine) {
  WL_KEEP_LOOP
  for (int mask = 1; mask < lanes; mask *= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, mask));
  return value;
}

WL_DEVICE float run_tile(const Samples& samples, const SoftmaxCrossEntropy& loss, const Tile& tile,
                         const Context& context) {
  const int64_t classes = samples.input.cols;
  const int bits = lane_bits_per_row(classes), lanes = 1 << bits, lane = threadIdx.x & (lanes - 1);
  float sum = 0;
  WL_KEEP_LOOP
  for (int64_t first = tile.first_row; first < tile.end_row; first += kThreads >> bits) {
    // Groups past the end repeat the last row, because the whole warp must shuffle.
    const int64_t wanted = first + (threadIdx.x >> bits), row = smaller(wanted, tile.end_row - 1);
    const int32_t label = loss.label_of(row);
    const float *logits = samples.input.row(row), weight = samples.weight_of(row);
    Softmax softmax{-kInfinity, 0};
    WL_KEEP_LOOP
    for (int64_t col = lane; col < classes; col += lanes)
      softmax.largest = larger(softmax.largest, logits[col]);
    softmax.largest = group_reduce(softmax.largest, lanes, Max{});
    WL_KEEP_LOOP
    for (int64_t col = lane; col < classes; col += lanes)
      softmax.sum += exp_of_negative(logits[col] - softmax.largest);
    softmax.sum = group_reduce(softmax.sum, lanes, Add{});
    if (wanted != row) continue;
    const bool counts = loss.counts(label, row, classes, context.faults);
    if (counts && lane == 0) sum += weight * softmax.loss(logits[label]);
    WL_KEEP_LOOP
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
  WL_KEEP_LOOP
  for (int64_t row = tile.first_row + threadIdx.x; row < tile.end_row; row += kThreads) {
    sum += loss.run_row(samples, row, context.scale, context.faults);
  }
  return sum;
}

}  // namespace wl::losses
