// Runs a launch, one cluster after another. A plain block is a cluster of one.
#pragma once

#include <condition_variable>
#include <mutex>
#include <numeric>
#include <thread>

#include "block.h"
#include "guarded_pages.h"

namespace emulator {

inline constexpr size_t kMaxClusterBlocks = 16;
inline constexpr size_t kMaxSharedBytes = 227 * 1024;

/** Runs one block of a cluster. Ranks above 0 have a host thread, to get their own __shared__ variables. */
class BlockRunner {
 public:
  explicit BlockRunner(unsigned rank) : shared_(kMaxSharedBytes) {
    block.rank = rank;
    if (rank == 0) return;
    std::thread([this] { run_loop(); }).detach();
    wait_until_busy_is(false);
  }

  void begin_launch(const Launch& launch) {
    for (unsigned id = 0; id < volume(launch.block); ++id) {
      block.threads[id].id = id;
      block.threads[id].index = coordinates(id, launch.block);
    }
    block.dynamic_shared = shared_.end() - (launch.shared_bytes + 15) / 16 * 16;
    if (block.rank == 0) block.static_shared = &thread_local_anchor;
  }

  void advance() {
    if (block.rank == 0) return advance_block(block);
    set_busy(true);
    wait_until_busy_is(false);
  }

  Block block{};

 private:
  void run_loop() {
    block.static_shared = &thread_local_anchor;
    for (;;) {
      set_busy(false);
      wait_until_busy_is(true);
      advance_block(block);
    }
  }

  void set_busy(bool busy) {
    std::unique_lock lock(mutex_);
    busy_ = busy;
    lock.unlock();
    changed_.notify_one();
  }

  void wait_until_busy_is(bool busy) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return busy_ == busy; });
  }

  GuardedPages shared_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool busy_ = true;
};

/** Made when first needed and never freed, since their threads never end. */
inline BlockRunner* block_runners[kMaxClusterBlocks];
inline std::mutex running_mutex;

[[noreturn]] void report_deadlock(const Block& block);
void install_segfault_handler();

inline bool try_release_cluster(size_t blocks) {
  for (size_t rank = 0; rank < blocks; ++rank) {
    if (block_runners[rank]->block.cluster_arrived < block_runners[rank]->block.live) return false;
  }
  ++cluster_phase;
  for (size_t rank = 0; rank < blocks; ++rank) {
    block_runners[rank]->block.cluster_arrived = 0;
    block_runners[rank]->block.wake_all(&Warp::at_cluster);
  }
  return true;
}

inline void run_cluster(uint3 cluster) {
  const dim3 size = running.launch->cluster;
  const size_t blocks = volume(size);
  cluster_phase = 0;
  for (size_t rank = 0; rank < blocks; ++rank) {
    const uint3 offset = coordinates(rank, size);
    prepare_block(block_runners[rank]->block, {cluster.x * size.x + offset.x, cluster.y * size.y + offset.y,
                                               cluster.z * size.z + offset.z});
  }
  for (bool released = false;;) {
    unsigned ready = 0;
    const Block* unfinished = nullptr;
    for (size_t rank = 0; rank < blocks; ++rank) {
      const Block& block = block_runners[rank]->block;
      if (block.ready_warps != 0) ready |= 1u << rank;
      if (block.live > 0) unfinished = &block;
    }
    if (!unfinished) return;
    if (ready != 0) {
      block_runners[running.order.bit_of(ready)]->advance();
      released = false;
    } else if (released || !try_release_cluster(blocks)) {
      report_deadlock(*unfinished);
    } else {
      released = true;
    }
  }
}

inline void run_grid(const Launch& launch) {
  const std::lock_guard lock(running_mutex);
  install_segfault_handler();
  running.launch = &launch;
  running.waited_for_dependency = false;
  gridDim = launch.grid;
  blockDim = launch.block;
  for (unsigned rank = 0; rank < volume(launch.cluster); ++rank) {
    if (!block_runners[rank]) block_runners[rank] = new BlockRunner(rank);
    block_runners[rank]->begin_launch(launch);
  }

  // Any stride that shares no factor with the count visits every cluster once.
  const dim3 clusters(gridDim.x / launch.cluster.x, gridDim.y / launch.cluster.y,
                      gridDim.z / launch.cluster.z);
  const size_t count = volume(clusters);
  size_t next = running.order.index_below(count);
  size_t stride = running.order.index_below(count);
  while (std::gcd(stride, count) != 1) ++stride;
  for (size_t done = 0; done < count; ++done, next = (next + stride) % count) {
    run_cluster(coordinates(next, clusters));
  }

  if (launch.dependent && !running.waited_for_dependency) {
    fail("a dependent launch never waited for the kernel before it, so on a GPU the two would overlap");
  }
  running.launch = nullptr;
}

}  // namespace emulator
