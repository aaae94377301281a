// One block's threads, and the order in which they run. A thread runs until it has to wait. One that never
// waits hands its stack to the next, so a kernel without barriers is a plain loop.
#pragma once

#include <cstring>
#include <functional>
#include <vector>

#include "fiber.h"
#include "settings.h"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace emulator {

struct Launch {
  const void* kernel;
  std::function<void()> thread;
  dim3 grid;
  dim3 block;
  dim3 cluster;
  size_t shared_bytes;
  bool dependent;
};

struct AsyncCopy {
  void* to;
  const void* from;
  size_t bytes;
  size_t read;
  unsigned group;
};

struct Thread {
  uint3 index;
  unsigned id;
  void** stack = nullptr;  // null until it starts
  void* saved = nullptr;
  SourceLocation location;  // where it waits
  unsigned mask = 0;
  Resolver resolve = nullptr;
  unsigned cluster_arrivals = 0;
  unsigned copy_groups = 0;
  std::vector<AsyncCopy> copies;
};

/** The sets are masks of lanes. A live lane is in exactly one of the other four, unless it is running. */
struct Warp {
  unsigned live, ready, at_warp, at_block, at_cluster;
  void* operands[32];
};

struct Block {
  uint3 index;
  unsigned rank;
  Thread threads[1024];
  Warp warps[32];
  unsigned warp_count;
  unsigned ready_warps;
  int live;
  BarrierCount arrived;  // at the block barrier
  BarrierCount released;
  SourceLocation barrier;
  int cluster_arrived;
  char* dynamic_shared;
  char* static_shared;  // any fixed address among its host thread's thread-local variables
  void* scheduler;

  void wake(unsigned warp, unsigned lanes) {
    warps[warp].ready |= lanes;
    if (lanes != 0) ready_warps |= 1u << warp;
  }

  void wake_all(unsigned Warp::*waiting) {
    for (unsigned warp = 0; warp < warp_count; ++warp) wake(warp, std::exchange(warps[warp].*waiting, 0));
  }
};

/** What this addon is running now. Guarded by the mutex in grid.h. */
inline struct ExecutionState {
  const Launch* launch = nullptr;
  Block* block = nullptr;
  Thread* thread = nullptr;
  bool waited_for_dependency = false;
  OrderPolicy order;
  StackPool* stacks = new StackPool;  // never freed: a kernel may be running at exit
} running;

inline size_t volume(dim3 size) {
  return size_t{size.x} * size.y * size.z;
}

inline uint3 coordinates(size_t index, dim3 size) {
  return {unsigned(index % size.x), unsigned(index / size.x % size.y), unsigned(index / size.x / size.y)};
}

inline void prepare_block(Block& block, uint3 index) {
  block.index = index;
  block.live = static_cast<int>(volume(blockDim));
  block.warp_count = (block.live + 31) / 32;
  block.arrived = {};
  block.cluster_arrived = 0;
  for (unsigned warp = 0; warp < block.warp_count; ++warp) {
    const int lanes = min(32, block.live - 32 * static_cast<int>(warp));
    block.warps[warp].live = ~0u >> (32 - lanes);
    block.wake(warp, block.warps[warp].live);
  }
  std::memset(block.dynamic_shared, kPoison, running.launch->shared_bytes);
}

/** Makes a ready thread the running one; null if there is none. */
inline Thread* take_ready(Block& block) {
  if (block.ready_warps == 0) return running.thread = nullptr;
  const int warp = running.order.bit_of(block.ready_warps);
  unsigned& ready = block.warps[warp].ready;
  const int lane = running.order.bit_of(ready);
  ready &= ~(1u << lane);
  if (ready == 0) block.ready_warps &= ~(1u << warp);
  running.thread = &block.threads[32 * warp + lane];
  threadIdx = running.thread->index;
  return running.thread;
}

/** Completes the warp operation that `lane` waits in, if all its partners have come. */
inline void try_release_warp(Block& block, unsigned warp_id, unsigned lane) {
  Warp& warp = block.warps[warp_id];
  const Thread* lanes = &block.threads[32 * warp_id];
  const unsigned partners = lanes[lane].mask & warp.live;
  if ((partners & ~warp.at_warp) != 0) return;
  for (unsigned rest = partners; rest != 0; rest &= rest - 1) {
    const Thread& partner = lanes[std::countr_zero(rest)];
    if (partner.mask != lanes[lane].mask || partner.resolve != lanes[lane].resolve) return;
  }
  lanes[lane].resolve(partners, warp.operands);
  warp.at_warp &= ~partners;
  block.wake(warp_id, partners);
}

inline void try_release_block(Block& block) {
  if (block.arrived.threads == 0 || block.arrived.threads < block.live) return;
  block.released = std::exchange(block.arrived, {});
  block.wake_all(&Warp::at_block);
}

/** The number of cluster barriers completed in the running cluster. */
inline unsigned cluster_phase = 0;

/** As on a GPU, nobody waits for a thread that has returned. */
inline void retire(Block& block, Thread& thread) {
  thread.stack = nullptr;
  thread.copies.clear();
  if (std::exchange(thread.cluster_arrivals, 0) > cluster_phase) --block.cluster_arrived;
  --block.live;
  Warp& warp = block.warps[thread.id / 32];
  warp.live &= ~(1u << thread.id % 32);
  for (unsigned rest = warp.at_warp; rest != 0; rest &= (rest - 1) & warp.at_warp) {
    try_release_warp(block, thread.id / 32, std::countr_zero(rest));
  }
  try_release_block(block);
}

inline void run_threads() {
  Block& block = *running.block;
  void** const stack = running.thread->stack;
  Thread* thread = running.thread;
  do {
    thread->stack = stack;
    running.launch->thread();
    retire(block, *thread);
    thread = take_ready(block);
  } while (thread && !thread->stack);
  running.stacks->give(stack);
  void* finished;
  wl_switch_fiber(&finished, thread ? thread->saved : block.scheduler);
}

inline void switch_to(Thread& thread, void** from) {
  if (!thread.stack) {
    thread.stack = running.stacks->take();
    thread.saved = prepare_fiber(thread.stack, run_threads);
  }
  wl_switch_fiber(from, thread.saved);
}

/** Runs other threads until the calling one has been woken and chosen. */
inline void suspend() {
  Thread* self = running.thread;
  Thread* next = take_ready(*running.block);
  if (!next) {
    wl_switch_fiber(&self->saved, running.block->scheduler);
  } else if (next != self) {
    switch_to(*next, &self->saved);
  }
}

inline thread_local char thread_local_anchor;

/** Whether this host thread is inside a kernel, and so the one that a fault is about. */
inline thread_local bool inside_kernel = false;

/** Runs the block on the calling host thread until all its threads have returned or wait. */
inline void advance_block(Block& block) {
  running.block = &block;
  blockIdx = block.index;
  inside_kernel = true;
  if (Thread* first = take_ready(block)) switch_to(*first, &block.scheduler);
  inside_kernel = false;
}

}  // namespace emulator
