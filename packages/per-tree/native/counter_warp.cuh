// The layout of a block that advances a counter in device memory, which may happen only once every block has
// read it. A spare warp takes a ticket while the workers go on, so the kernel takes no longer for it.
#pragma once

#include <warpline/partial_results.cuh>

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

// Cheaper than wl::arrives_last, since it has no fence. Call it from the counter warp, once every read of the
// counter has gone into shared memory or into the condition of a barrier that has been passed.
WL_DEVICE uint32_t take_ticket(const wl::PartialResults& tickets) {
  if (!is_counter_thread()) return wl::PartialResults::kNoTicket;
  return wl::grid_blocks() == 1 ? 0 : tickets.take_ticket();
}

}  // namespace per_tree
