// Index arithmetic for every row of a loss. It is all in 32 bits and has no division, or it would cost more
// than the loss itself.
#pragma once

#include <warpline/divisor.h>
#include <warpline/views.h>

namespace wl::losses {

// A row, a column or a stride. Each is below 2^31, though a tensor's elements need not be.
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

// Where a sample finds its entry, when each entry serves `repeat` samples in a row, over and over.
struct Broadcast {
  Divisor repeat, entries;

  static Broadcast of(int64_t repeat, int64_t entries) { return {Divisor::of(repeat), Divisor::of(entries)}; }

  WL_HD Index operator()(Index row) const { return entries.remainder(repeat.divide(row)); }
};

}  // namespace wl::losses
