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

// For a whole clerk: true in the last of `blocks` to get here. The counter is back at zero afterwards.
WL_DEVICE bool takes_last_ticket(uint32_t* counter, unsigned blocks) {
  const unsigned ticket = wl::lane_index() == 0 ? atomicInc(counter, blocks - 1) : 0;
  return __shfl_sync(wl::kAllLanes, ticket, 0) == blocks - 1;
}

// The same after a barrier. The last clerk may then overwrite whatever any block read before its barrier.
WL_DEVICE bool is_last_clerk(uint32_t* counter, unsigned blocks) {
  if (wl::lane_index() == 0) __threadfence();
  return takes_last_ticket(counter, blocks);
}

}  // namespace per_tree
