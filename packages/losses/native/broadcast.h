// Index arithmetic for every row of a loss, where a true division would cost more than the loss itself.
#pragma once

#include <warpline/philox.h>

namespace wl::losses {

// Divides numbers below 2^63 with a multiplication (Granlund and Montgomery, 1994).
struct Divisor {
  uint64_t multiplier;
  int64_t value : 56, shift : 8;

  static Divisor of(int64_t value) {
    value = larger<int64_t>(value, 1);
    int shift = 0;
    while (uint64_t{1} << shift < static_cast<uint64_t>(value)) ++shift;
    const unsigned __int128 excess = (uint64_t{1} << shift) - value;
    return {static_cast<uint64_t>((excess << 64) / value + 1), value, shift};
  }

  WL_HD int64_t divide(int64_t number) const { return (multiply_high(number, multiplier) + number) >> shift; }
  WL_HD int64_t remainder(int64_t number) const { return number - divide(number) * value; }
};

// Where a sample finds its entry, when each entry serves `repeat` samples in a row, over and over.
struct Broadcast {
  Divisor repeat, entries;
  bool is_identity;

  static Broadcast of(int64_t repeat, int64_t entries, int64_t rows) {
    return {Divisor::of(repeat), Divisor::of(entries), entries == rows};
  }

  WL_HD int64_t operator()(int64_t row) const {
    return is_identity ? row : entries.remainder(repeat.divide(row));
  }
};

}  // namespace wl::losses
