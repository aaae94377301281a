// Warp-, block- and grid-wide steps, each in a fixed order. Every thread of the warp or block must take part.
#pragma once

#include <warpline/ptx.cuh>

#include "last_block.cuh"
#include "numeric.h"

namespace wl {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffffu;

WL_DEVICE int lane_index() {
  return threadIdx.x % kWarp;
}

WL_DEVICE int warp_index() {
  return threadIdx.x / kWarp;
}

struct Add {
  template <class T>
  WL_HD T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

struct Max {
  template <class T>
  WL_HD T operator()(const T& a, const T& b) const {
    return larger(a, b);
  }
};

// Any plain value, from the lane whose index differs from this one's by `mask`.
template <class T>
WL_DEVICE T shuffle_xor(const T& value, int mask) {
  constexpr int kWords = (sizeof(T) + 3) / 4;
  uint32_t words[kWords] = {};
  memcpy(words, &value, sizeof(T));
  WL_UNROLL
  for (int word = 0; word < kWords; ++word) words[word] = __shfl_xor_sync(kAllLanes, words[word], mask);
  T result;
  memcpy(&result, words, sizeof(T));
  return result;
}

// Every lane gets the result of its group of `width` lanes. combine(a, b) must equal combine(b, a).
template <int width = kWarp, class T, class Combine = Add>
WL_DEVICE T warp_reduce(T value, const Combine& combine = {}) {
#if __CUDA_ARCH__ >= 800
  constexpr bool kIsWord = width == kWarp && std::is_integral_v<T> && sizeof(T) == 4;
  if constexpr (kIsWord && std::is_same_v<Combine, Add>) {
    value = __reduce_add_sync(kAllLanes, value);
  } else if constexpr (kIsWord && std::is_same_v<Combine, Max>) {
    value = __reduce_max_sync(kAllLanes, value);
  } else
#endif
  {
    WL_UNROLL
    for (int mask = 1; mask < width; mask *= 2) value = combine(value, shuffle_xor(value, mask));
  }
  return value;
}

// The same for a width that is known only at run time. It is rounded up to a power of two.
template <class T, class Combine = Add>
WL_DEVICE T lanes_reduce(T value, int width, const Combine& combine = {}) {
  WL_UNROLL
  for (int mask = 1; mask < kWarp; mask *= 2) {
    if (mask >= width) break;
    value = combine(value, shuffle_xor(value, mask));
  }
  return value;
}

template <class T>
WL_DEVICE T warp_inclusive_sum(T value) {
  WL_UNROLL
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const T earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

// Every thread gets the result. `threads` is a power of two, from 32.
template <int threads, class T, class Combine = Add>
WL_DEVICE T block_reduce(T value, const Combine& combine = {}) {
  constexpr int kWarps = threads / kWarp;
  static_assert(kWarps > 0 && (kWarps & (kWarps - 1)) == 0);
  value = warp_reduce(value, combine);
  if constexpr (kWarps > 1) {
    __shared__ T of_warp[kWarps];
    if (lane_index() == 0) of_warp[warp_index()] = value;
    __syncthreads();
    value = warp_reduce<kWarps>(of_warp[lane_index() % kWarps], combine);
    __syncthreads();
  }
  return value;
}

// The sum of the values of the threads before this one, and the block's total.
template <int threads, class T>
WL_DEVICE T block_exclusive_sum(T value, T& total) {
  static_assert(std::is_integral_v<T>);
  constexpr int kWarps = threads / kWarp;
  __shared__ T of_warp[kWarps];
  const T inclusive = warp_inclusive_sum(value);
  if (lane_index() == kWarp - 1) of_warp[warp_index()] = inclusive;
  __syncthreads();
  const T mine = lane_index() < kWarps ? of_warp[lane_index()] : T{};
  const T through = warp_inclusive_sum(mine);
  total = __shfl_sync(kAllLanes, through, kWarps - 1);
  const T before = __shfl_sync(kAllLanes, through - mine, warp_index());
  __syncthreads();
  return before + inclusive - value;
}

}  // namespace wl
