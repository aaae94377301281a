// Picks the selection kernel for a row length.
#pragma once

#include "cluster_rows.cuh"
#include "long_rows.cuh"
#include "medium_rows.cuh"
#include "short_rows.cuh"

namespace wl {

inline constexpr int64_t kMaxMediumRow = 16384;

inline void select_by_length(const Stream& stream, const Selection& selection) {
  const int64_t cols = selection.scores.cols;
  if (cols <= 32) return select_short_rows<1>(stream, selection);
  if (cols <= 128) return select_short_rows<4>(stream, selection);
  if (cols <= 256) return select_short_rows<8>(stream, selection);
  if (cols <= 512) return select_short_rows<16>(stream, selection);
  if (cols <= 1024) return select_medium_rows<64>(stream, selection);
  if (cols <= 2048) return select_medium_rows<128>(stream, selection);
  if (cols <= 4096) return select_medium_rows<256>(stream, selection);
  if (cols <= 8192) return select_medium_rows<512>(stream, selection);
  if (cols <= kMaxMediumRow) return select_medium_rows<1024>(stream, selection);
  if (!try_cluster_rows(stream, selection)) select_long_rows(stream, selection);
}

}  // namespace wl
