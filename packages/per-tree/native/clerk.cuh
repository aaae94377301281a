// Counters may advance only once every block has read them. A spare warp in each block, its clerk, waits for
// that while the other warps work, so the fence and the atomic add nothing to the kernel's length.
#pragma once

#include <warpline/collectives.cuh>

namespace per_tree {

inline constexpr int kWorkerWarps = 8;
inline constexpr int kWorkers = kWorkerWarps * wl::kWarp;
inline constexpr int kWorkersAndClerk = kWorkers + wl::kWarp;

WL_DEVICE bool is_clerk() {
  return threadIdx.x >= kWorkers;
}

// For a whole clerk, after a barrier. True in the last of `blocks`, which sees all that came before theirs.
WL_DEVICE bool is_last_clerk(uint32_t* counter, unsigned blocks) {
  if (blocks == 1) return true;
  unsigned arrived = 0;
  if (wl::lane_index() == 0) {
    __threadfence();
    arrived = atomicInc(counter, blocks - 1);
    if (arrived == blocks - 1) __threadfence();
  }
  __syncwarp();
  return __shfl_sync(wl::kAllLanes, arrived, 0) == blocks - 1;
}

}  // namespace per_tree
