// Runs a launch, one cluster after another. A plain block is a cluster of one.
#pragma once

#include <condition_variable>
#include <mutex>
#include <numeric>
#include <thread>

#include "block.h"
#include "guarded.h"

namespace emulator {

inline constexpr size_t kMaxClusterBlocks = 16;
inline constexpr size_t kMaxSharedBytes = 227 * 1024;

/** Where one rank of a cluster runs. Ranks above 0 have a host thread, and so their own __shared__ variables.
 */
class Seat {
 public:
  explicit Seat(unsigned rank) : shared_(kMaxSharedBytes) {
    block.rank = rank;
    if (rank == 0) return;
    std::thread([this] { serve(); }).detach();
    await_turn(false);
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
    give_turn(true);
    await_turn(false);
  }

  Block block{};

 private:
  void serve() {
    block.static_shared = &thread_local_anchor;
    for (;;) {
      give_turn(false);
      await_turn(true);
      advance_block(block);
    }
  }

  void give_turn(bool busy) {
    std::unique_lock lock(mutex_);
    busy_ = busy;
    lock.unlock();
    changed_.notify_one();
  }

  void await_turn(bool busy) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return busy_ == busy; });
  }

  Guarded shared_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool busy_ = true;
};

/** Made when first needed and never freed, since their threads never end. */
inline Seat* seats[kMaxClusterBlocks];
inline std::mutex running_mutex;

[[noreturn]] void report_deadlock(const Block& block);
void watch_for_bad_addresses();

inline bool try_release_cluster(size_t blocks) {
  for (size_t rank = 0; rank < blocks; ++rank) {
    if (seats[rank]->block.cluster_arrived < seats[rank]->block.live) return false;
  }
  ++cluster_phase;
  for (size_t rank = 0; rank < blocks; ++rank) {
    seats[rank]->block.cluster_arrived = 0;
    seats[rank]->block.wake_all(&Warp::at_cluster);
  }
  return true;
}

inline void run_cluster(uint3 cluster) {
  const dim3 size = running.launch->cluster;
  const size_t blocks = volume(size);
  cluster_phase = 0;
  for (size_t rank = 0; rank < blocks; ++rank) {
    const uint3 offset = coordinates(rank, size);
    prepare_block(seats[rank]->block, {cluster.x * size.x + offset.x, cluster.y * size.y + offset.y,
                                       cluster.z * size.z + offset.z});
  }
  for (bool released = false;;) {
    unsigned ready = 0;
    const Block* unfinished = nullptr;
    for (size_t rank = 0; rank < blocks; ++rank) {
      const Block& block = seats[rank]->block;
      if (block.ready_warps != 0) ready |= 1u << rank;
      if (block.live > 0) unfinished = &block;
    }
    if (!unfinished) return;
    if (ready != 0) {
      seats[running.chooser.bit_of(ready)]->advance();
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
  watch_for_bad_addresses();
  running.launch = &launch;
  running.waited_for_dependency = false;
  gridDim = launch.grid;
  blockDim = launch.block;
  for (unsigned rank = 0; rank < volume(launch.cluster); ++rank) {
    if (!seats[rank]) seats[rank] = new Seat(rank);
    seats[rank]->begin_launch(launch);
  }

  // Any stride that shares no factor with the count visits every cluster once.
  const dim3 clusters(gridDim.x / launch.cluster.x, gridDim.y / launch.cluster.y,
                      gridDim.z / launch.cluster.z);
  const size_t count = volume(clusters);
  size_t next = running.chooser.index_below(count);
  size_t stride = running.chooser.index_below(count);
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
