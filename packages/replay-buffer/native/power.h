// base^exponent in plain f64 arithmetic. Each library's pow rounds in its own way, and priorities that differ
// in their last bit would sooner or later draw different slots on the CPU and on a GPU.
#pragma once

#include <warpline/portable_math.h>

namespace replay {

// For a base from 0 to 2^100 and an exponent from 0 to 1. The error is about 1e-11 before the rounding to
// f32.
WL_HD float power(double base, double exponent) {
  using wl::cubic, wl::kLn2, wl::linear, wl::rounded_product;
  constexpr int64_t kRootHalfBits = 0x3fe6a09e667f3bcd;

  // base = 2^whole × m, with m between the roots of 1/2 and 2, and ln m = 2 atanh((m - 1) / (m + 1)).
  const int64_t whole = (wl::bit_cast<int64_t>(base) - kRootHalfBits) >> 52;
  const double m = wl::bit_cast<double>(wl::bit_cast<int64_t>(base) - whole * (int64_t{1} << 52));
  const double s = (m - 1) / (m + 1), s2 = rounded_product(s, s), s4 = rounded_product(s2, s2);
  const double series = linear(rounded_product(s4, s4), cubic(s2, 1, 1.0 / 3, 1.0 / 5, 1.0 / 7),
                               cubic(s2, 1.0 / 9, 1.0 / 11, 1.0 / 13, 1.0 / 15));
  const double log2 = linear(rounded_product(s, 2 / kLn2), static_cast<int32_t>(whole), series);

  const double result = wl::portable_exp2(rounded_product(exponent, log2));
  return base > 0 || exponent == 0 ? static_cast<float>(result) : 0.0f;
}

// Turns TD errors into priorities.
struct PriorityFormula {
  double alpha, epsilon;
  WL_FIELDS(alpha, epsilon)

  // An error that is not finite gets the priority of an error of 0, but never 0 itself.
  WL_HD float operator()(float error) const {
    constexpr double kLargestError = 1e6;
    constexpr float kSmallestPriority = 0x1p-126f;
    const bool failed = !wl::is_finite(error);
    const float priority =
        power(wl::smaller((failed ? 0 : fabs(double{error})) + epsilon, kLargestError), alpha);
    return failed ? wl::larger(priority, kSmallestPriority) : priority;
  }
};

}  // namespace replay
