// base^exponent in plain f64 arithmetic. Each library's pow rounds in its own way, and priorities that
// differed in their last bit would sooner or later draw different slots on the CPU and on a GPU.
#pragma once

#include <per-tree/native/tree.h>

namespace replay {

WL_HD double linear(double x, double constant, double slope) {
  return constant + per_tree::rounded_product(x, slope);
}

// In Estrin's order, whose steps wait for each other less than Horner's.
WL_HD double cubic(double x, double c0, double c1, double c2, double c3) {
  return linear(per_tree::rounded_product(x, x), linear(x, c0, c1), linear(x, c2, c3));
}

// For a base from 0 to 2^100 and an exponent from 0 to 1. The error is about 1e-11 before the rounding to
// f32.
WL_HD float power(double base, double exponent) {
  using per_tree::rounded_product;
  constexpr double kLn2 = 0.6931471805599453, kRounder = 0x1.8p52;
  constexpr int64_t kRootHalfBits = 0x3fe6a09e667f3bcd;

  // base = 2^whole × m, with m between the roots of 1/2 and 2, and ln m = 2 atanh((m - 1) / (m + 1)).
  const int64_t whole = (wl::bit_cast<int64_t>(base) - kRootHalfBits) >> 52;
  const double m = wl::bit_cast<double>(wl::bit_cast<int64_t>(base) - whole * (int64_t{1} << 52));
  const double s = (m - 1) / (m + 1), s2 = rounded_product(s, s), s4 = rounded_product(s2, s2);
  const double series = linear(rounded_product(s4, s4), cubic(s2, 1, 1.0 / 3, 1.0 / 5, 1.0 / 7),
                               cubic(s2, 1.0 / 9, 1.0 / 11, 1.0 / 13, 1.0 / 15));
  const double log2 = linear(rounded_product(s, 2 / kLn2), static_cast<int32_t>(whole), series);

  // The result is 2^nearest × e^r, with r at most half of ln 2.
  const double scaled = rounded_product(exponent, log2), rounded = scaled + kRounder;
  const int32_t nearest = static_cast<int32_t>(wl::bit_cast<int64_t>(rounded));
  const double r = rounded_product(scaled - (rounded - kRounder), kLn2);
  const double r2 = rounded_product(r, r), r4 = rounded_product(r2, r2);
  const double tail =
      linear(r4, cubic(r, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040), linear(r, 1.0 / 40320, 1.0 / 362880));
  const double exponential = linear(r4, cubic(r, 1, 1, 1.0 / 2, 1.0 / 6), tail);
  const double result =
      rounded_product(exponential, wl::bit_cast<double>(static_cast<uint64_t>(nearest + 1023) << 52));
  return base > 0 || exponent == 0 ? static_cast<float>(result) : 0.0f;
}

}  // namespace replay
