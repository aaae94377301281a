// Picks the selection kernel for a row length and k.
#pragma once

#include "long_rows.cuh"
#include "medium_rows.cuh"
#include "radix_rows.cuh"
#include "short_rows.cuh"
#include "tile_filter.cuh"

namespace wl {

inline void select_on_gpu(const Stream& stream, const Selection& selection) {
  const int64_t cols = selection.scores.cols, length = aligned_length(selection.scores);
  // A sort is quicker with more lanes, if the GPU has some to spare.
  const bool has_spare_lanes = selection.scores.rows <= 32 * stream.processors();
  const int64_t width = selection.sorted && has_spare_lanes ? larger<int64_t>(cols, 256) : cols;
  if (width <= 32) return select_short_rows<1>(stream, selection);
  if (width <= 64) return select_short_rows<2>(stream, selection);
  if (width <= 128) return select_short_rows<4>(stream, selection);
  if (width <= 256) return select_short_rows<8>(stream, selection);
  if (width <= 512) return select_short_rows<16>(stream, selection);
  if (length <= Medium32::kMaxLength) return select_medium_rows(stream, selection);
  const bool is_layer = selection.kept.data;
  if (suits_long_rows(selection) && !is_layer) return select_long_rows(stream, selection);
  select_then_sort(stream, selection, [&](const Selection& unsorted) {
    if (is_layer || !try_tile_filter(stream, unsorted)) select_radix_rows(stream, unsorted);
  });
}

}  // namespace wl
