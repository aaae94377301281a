// The order in which a block's lanes are added up: a tree within each warp, and then warp after warp.
// src/backends/ptx-protocols.ts has the same in PTX.
#pragma once

#include "launch.h"

namespace wl::kernel {

inline constexpr int kWarpLanes = 32;

// Overwrites the values.
template <class T>
T sum_lanes(T (&values)[kBlockLanes]) {
  T sum = 0;
  for (T* warp = values; warp < values + kBlockLanes; warp += kWarpLanes) {
    for (int half = kWarpLanes / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane) warp[lane] += warp[lane + half];
    }
    sum += warp[0];
  }
  return sum;
}

#ifdef WL_CUDA_SOURCE
// Only the first thread gets the sum.
template <class T>
WL_DEVICE T sum_threads(T value) {
  __shared__ T of_warp[kBlockLanes / kWarpLanes];
  for (int half = kWarpLanes / 2; half > 0; half /= 2) value += __shfl_down_sync(~0u, value, half);
  if (threadIdx.x % kWarpLanes == 0) of_warp[threadIdx.x / kWarpLanes] = value;
  __syncthreads();
  for (int warp = 1; warp < kBlockLanes / kWarpLanes; ++warp) value += of_warp[warp];
  return value;
}
#endif

}  // namespace wl::kernel
