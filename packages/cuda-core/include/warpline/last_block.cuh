// Lets the last block of a kernel finish the job, such as adding up partial sums or advancing a counter, so
// that no second kernel is needed.
//
// One thread of each block takes a ticket from one of the stream's counters, which starts at zero. The ticket
// releases all that the block did before its last barrier, and acquires the same from the earlier tickets. So
// the block with the last ticket sees what the others wrote, and may overwrite what they read. It resets the
// counter.
#pragma once

#include <cuda/atomic>

#include "config.h"

namespace wl {

template <class T>
WL_DEVICE cuda::atomic_ref<T, cuda::thread_scope_device> device_atomic(T* address) {
  return cuda::atomic_ref<T, cuda::thread_scope_device>(*address);
}

WL_DEVICE unsigned grid_blocks() {
  return gridDim.x * gridDim.y;
}

namespace detail {

// Whether a ticket is the last. Nobody needs the counter after that, so it is reset.
WL_DEVICE bool redeem_ticket(uint32_t* counter, uint32_t ticket, unsigned blocks) {
  if (ticket != blocks - 1) return false;
  device_atomic(counter).store(0, cuda::memory_order_relaxed);
  return true;
}

}  // namespace detail

// A ticket with no fence, from 0 to blocks - 1. The last one resets the counter. ptxas would merge a warp's
// fetch_add calls, and so wait for the answer at once, where this lets the thread go on.
WL_DEVICE uint32_t take_relaxed_ticket(uint32_t* counter, unsigned blocks = grid_blocks()) {
  return atomicInc(counter, blocks - 1);
}

// Call from one thread of each block, after a barrier. True in the last of `blocks` blocks to get here.
WL_DEVICE bool arrives_last(uint32_t* counter, unsigned blocks = grid_blocks()) {
  const uint32_t ticket = device_atomic(counter).fetch_add(1, cuda::memory_order_acq_rel);
  return detail::redeem_ticket(counter, ticket, blocks);
}

// The same for every thread of a block, with the barriers included.
WL_DEVICE bool is_last_block(uint32_t* counter, unsigned blocks = grid_blocks()) {
  __syncthreads();
  if (blocks == 1) return true;
  return __syncthreads_or(threadIdx.x == 0 && arrives_last(counter, blocks));
}

}  // namespace wl
