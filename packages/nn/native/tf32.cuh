// What the kernels that use the TF32 mma instruction share.
#pragma once

#include <warpline/collectives.cuh>

namespace wl::nn {

struct __align__(8) Vec2 {
  float first, second;

  WL_DEVICE void operator+=(const Vec2& other) {
    first += other.first;
    second += other.second;
  }
};

WL_DEVICE Vec2 load_vec2(const float* address) {
  return *reinterpret_cast<const Vec2*>(address);
}

WL_DEVICE void store_vec2(float* address, const Vec2& vec) {
  *reinterpret_cast<float2*>(address) = make_float2(vec.first, vec.second);
}

// Tensor cores truncate the last 13 bits of an operand. Scaling it up first, by 0.36 to 0.72 units in the
// last kept place, turns that truncation into unbiased rounding and leaves exact TF32 values unchanged. This
// takes one instruction, where cvt.rna takes three.
inline constexpr float kTf32Scale = 1 + 0x17p-16f;

WL_DEVICE uint32_t tf32(float value) {
  return __float_as_uint(value * kTf32Scale);
}

// groupID and threadID_in_group in the PTX manual's fragment layouts.
WL_DEVICE int group_id() {
  return lane_index() / 4;
}

WL_DEVICE int thread_in_group() {
  return lane_index() % 4;
}

}  // namespace wl::nn
