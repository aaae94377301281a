// Exponentials and logarithms on the short domains that losses need. They have no branches or library calls,
// so that CPU loops vectorise.
#pragma once

#include <warpline/numeric.h>

namespace wl::losses {

// For x up to 0. NaN stays NaN.
WL_HD float exp_of_negative(float x) {
#ifdef WL_DEVICE_PASS
  // Like __expf, without its three instructions for results below 2^-126.
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504f));
  return power;
#else
  // Adding this constant rounds to a whole number, and leaves that number in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  constexpr float kLog2High = 0.693359375f, kLog2Low = -2.12194440e-4f;
  const float shifted = x * 1.44269504f + kRounder, power = shifted - kRounder;
  const float r = x - power * kLog2High - power * kLog2Low;
  const float high_terms = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
  const float series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * high_terms)));
  const float two_to_power = bit_cast<float>((bit_cast<uint32_t>(shifted) + 127) << 23);
  return choose(x < -87, 0.f, series * two_to_power);
#endif
}

// For a denominator from 1 to 2^126.
WL_HD float quotient(float numerator, float denominator) {
#ifdef WL_DEVICE_PASS
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(denominator));
  return numerator * inverse;
#else
  return numerator / denominator;
#endif
}

// log(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x)), which keeps its precision near 0.
WL_HD float log1p_of_unit(float x) {
  const float s = quotient(x, 2 + x), z = s * s;
  const float high_terms = 1.f / 7 + z * (1.f / 9 + z * (1.f / 11 + z * (1.f / 13)));
  return 2 * s * (1 + z * (1.f / 3 + z * (1.f / 5 + z * high_terms)));
}

// The sigmoid of a logit and its complement, each to full relative precision.
struct Sigmoid {
  float odds;  // of the less likely outcome
  float probability, complement;

  WL_HD explicit Sigmoid(float logit) : odds(exp_of_negative(-fabsf(logit))) {
    const float likelier = quotient(1, 1 + odds), other = odds * likelier;
    probability = choose(logit >= 0, likelier, other);
    complement = choose(logit >= 0, other, likelier);
  }
};

}  // namespace wl::losses
