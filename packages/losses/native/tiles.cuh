// What one block does with its tile of a term, when several terms share a launch. Each run_tile returns this
// thread's part of the loss's sum.
#pragma once

#include <warpline/partial_results.cuh>

#include "rows.cuh"

namespace wl::losses {

inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / kWarp;

// How a term's input is split into tiles, one per block.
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

  // As a Scale.
  WL_DEVICE void request() const {}
  WL_DEVICE float value() const { return scale; }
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

template <int items, IsElementWise Loss>
WL_DEVICE float run_tile(const Samples& samples, const Loss& loss, const Tile& tile,
                         const TermContext& context) {
  float sum = 0;
  WL_NO_UNROLL
  for (Index first_col = tile.first_col; first_col < tile.end_col; first_col += kThreads) {
    const Index col = first_col + tile.own_col;
    const float weight = loss.column_weight(smaller(col, tile.end_col - 1));
    const RowRange rows{tile.start_in(col), tile.end_row, tile.row_step};
    const float column_sum =
        run_column<items>(samples, loss, rows, col, context.scale * weight, context.faults);
    sum += weight * column_sum;
    if (!loss.column_means()) continue;
    sum_columns<kThreads>(
        column_sum, tile.row_step, tile.band_cols, tile.end_col - first_col, [&](Index at, float total) {
          const Index index =
              context.first_column_partial + (first_col + at) * tile.row_tiles + tile.row_tile;
          context.partials.post(index, total * context.inverse_count);
        });
  }
  return sum;
}

// For a loss from rows.cuh.
template <class Rows>
WL_DEVICE float run_tile(const Samples& samples, const Rows& rows, const Tile& tile,
                         const TermContext& context) {
  const RowRange range{tile.first_row, tile.end_row, Index{kThreads} >> rows.group_bits};
  return rows.run(samples, range, context, context.faults);
}

}  // namespace wl::losses
