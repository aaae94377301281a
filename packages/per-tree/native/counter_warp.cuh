// The layout of a block that advances a counter in device memory, which may happen only once every block has
// read it. A spare warp calls wl::arrives_last while the workers go on, so the kernel takes no longer for it.
#pragma once

#include <warpline/collectives.cuh>

namespace per_tree {

inline constexpr int kWorkerWarps = 8;
inline constexpr int kWorkers = kWorkerWarps * wl::kWarp;
inline constexpr int kBlockThreads = kWorkers + wl::kWarp;

WL_DEVICE bool is_counter_warp() {
  return threadIdx.x >= kWorkers;
}

// That warp's first lane. A test of threadIdx.x tells the compiler that one thread runs the atomic.
WL_DEVICE bool is_counter_thread() {
  return threadIdx.x == kWorkers;
}

}  // namespace per_tree
