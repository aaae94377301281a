// Selection with one block per row, for rows that fit in the block's registers.
#pragma once

#include <warpline/launch.cuh>

#include "block_select.cuh"
#include "row_tile.cuh"

namespace wl {

inline constexpr int kMaxSortedInBlock = 2048;

template <int threads, int items>
WL_DEVICE void medium_rows_kernel(const PreviousKernel& previous, const Selection& selection) {
  previous.wait(selection);
  const RowTile<threads, items> tile(selection, blockIdx.x, 0, blockDim.x * items);
  const ItemMask winners = tile.winners_of(find_threshold(tile, tile.length, selection.k));
  if (selection.sorted) {
    tile.write_sorted(winners, ptx::dynamic_shared<uint64_t>());
  } else {
    tile.write(winners);
  }
}

// A kernel with `items` scores per thread. A block has as many warps as its row needs.
template <int most_threads, int items, int resident_blocks>
struct MediumKernel {
  static constexpr int kMaxLength = most_threads * items;

  static int warps(int64_t length) { return ceil_div(length, kWarp * items); }

  // Besides its items, a warp has work worth about eight more.
  static int cost(int64_t length) { return length <= kMaxLength ? warps(length) * (items + 8) : INT32_MAX; }

  static void select(const Stream& stream, const Selection& selection, int64_t length) {
    const auto select_rows = [&](const Selection& rows) {
      const Grid grid = {.blocks = rows.scores.rows,
                         .shared_bytes = rows.sorted ? 2 * rows.k * sizeof(uint64_t) : 0,
                         .threads = warps(length) * kWarp};
      launch<medium_rows_kernel<most_threads, items>, most_threads, resident_blocks>(stream, grid,
                                                                                     PreviousKernel{}, rows);
    };
    if (selection.k <= smaller<int64_t>(length / 4, kMaxSortedInBlock)) return select_rows(selection);
    select_then_sort(stream, selection, select_rows);
  }
};

using Medium16 = MediumKernel<1024, 16, 1>;
using Medium24 = MediumKernel<576, 24, 2>;
using Medium32 = MediumKernel<896, 32, 1>;

inline void select_medium_rows(const Stream& stream, const Selection& selection) {
  const int64_t length = aligned_length(selection.scores);
  // Too few rows to fill the GPU finish soonest with the most threads.
  const bool are_few = selection.scores.rows * Medium16::warps(length) <= 32 * stream.processors();
  if (are_few && length <= Medium16::kMaxLength) return Medium16::select(stream, selection, length);
  if (Medium24::cost(length) < Medium32::cost(length)) return Medium24::select(stream, selection, length);
  Medium32::select(stream, selection, length);
}

}  // namespace wl
