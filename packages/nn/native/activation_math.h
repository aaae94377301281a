// The functions behind the activations. A GPU uses its library's. The C library's cannot be vectorized and
// would take longer than a small layer's product, so the CPU uses short formulas, accurate to about 3e-7.
#pragma once

#include <warpline/numeric.h>

#include <cmath>

namespace wl::nn::math {

inline constexpr float kHalfRootTwo = 0.70710678f;

#ifdef WL_DEVICE_PASS
WL_HD float exp(float x) {
  return expf(x);
}

WL_HD float tanh(float x) {
  return tanhf(x);
}

WL_HD float sigmoid(float x) {
  return __fdividef(1, 1 + expf(-x));
}

WL_HD float normal_cdf(float x) {
  return 0.5f + 0.5f * erff(x * kHalfRootTwo);
}
#else
// e^x = power × (1 + rest), where power is the nearest power of two. x is from -87 to 88, or NaN.
struct Exponential {
  float power, rest;

  WL_HD explicit Exponential(float x) {
    // Adding this constant leaves the nearest integer in the low bits.
    constexpr float kRounder = 0x1.8p23f;
    const float rounded = x * 1.44269504f + kRounder, nearest = rounded - kRounder;
    // The first part of ln 2 has so few bits that its product is exact.
    const float r = (x - nearest * 0.693359375f) + nearest * 2.12194440e-4f;
    const float tail = 1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f + r * (1 / 5040.0f)));
    power = bit_cast<float>((bit_cast<uint32_t>(rounded) + 127) << 23);
    rest = r + r * r * (0.5f + r * (1 / 6.0f + r * tail));
  }
};

WL_HD float exp(float x) {
  const Exponential parts(x);
  return x < -87 ? 0 : x > 87 ? kInfinity : parts.power + parts.power * parts.rest;
}

// From e^2x - 1, which keeps its relative accuracy near zero.
WL_HD float tanh(float x) {
  const Exponential parts(2 * (fabsf(x) > 10 ? 10 : fabsf(x)));
  const float less_one = (parts.power - 1) + parts.power * parts.rest;
  return copysignf(less_one / (less_one + 2), x);
}

WL_HD float sigmoid(float x) {
  return 1 / (1 + exp(-x));
}

// Abramowitz and Stegun, formula 7.1.26.
WL_HD float normal_cdf(float x) {
  const float z = fabsf(x) * kHalfRootTwo, t = 1 / (1 + 0.3275911f * z);
  const float series =
      0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
  const float tail = 0.5f * t * series * exp(-z * z);
  return x < 0 ? tail : 1 - tail;
}
#endif

}  // namespace wl::nn::math
