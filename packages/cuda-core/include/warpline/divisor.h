// Division by a number that is known before the launch. A GPU has no instruction for integer division.
#pragma once

#include <bit>

#include "config.h"

namespace wl {

// Takes the high bits of a product with the reciprocal, rounded up: exact for all numbers below 2^31
// (Granlund and Montgomery, 1994).
struct Divisor {
  uint32_t value, multiplier, shift;

  // From 1 to 2^31. Zero counts as 1, so that an empty shape needs no case of its own.
  static Divisor of(int64_t given) {
    const uint32_t value = larger<int64_t>(given, 1), shift = 31 + std::bit_width(value - 1);
    return {value, static_cast<uint32_t>(((uint64_t{1} << shift) - 1) / value + 1), shift};
  }

  WL_HD uint32_t divide(uint32_t number) const { return uint64_t{number} * multiplier >> shift; }
  WL_HD uint32_t remainder(uint32_t number) const { return number - divide(number) * value; }
};

}  // namespace wl
