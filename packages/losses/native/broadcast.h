// Index arithmetic for every row of a loss. It uses 32-bit indices and no division, or it would cost more
// than the loss itself. Only the final offset of a row has 64 bits.
#pragma once

#include <warpline/divisor.h>
#include <warpline/views.h>

namespace wl::losses {

// A row, a column or a stride. Each is below 2^31, though a tensor may have more elements than that.
using Index = uint32_t;
inline constexpr int64_t kIndexLimit = int64_t{1} << 31;

template <class T>
WL_HD T* row_of(const Matrix<T>& matrix, Index row) {
  return matrix.data + uint64_t{row} * static_cast<Index>(matrix.stride);
}

template <class T>
WL_HD T& entry_of(const Column<T>& column, Index row) {
  return column.data[uint64_t{row} * static_cast<Index>(column.stride)];
}

// Maps a sample to its entry of a broadcast tensor. Each entry serves `repeat` consecutive samples, and the
// entries then start again.
struct Broadcast {
  Divisor repeat, entries;

  static Broadcast of(int64_t repeat, int64_t entries) { return {Divisor::of(repeat), Divisor::of(entries)}; }

  WL_HD Index operator()(Index row) const { return entries.remainder(repeat.divide(row)); }
};

}  // namespace wl::losses
