// Combines a value from every thread of a kernel, in a fixed order and without a fence.
//
// Each block sends its value to one block, the collector. A few blocks form a cluster and send to the first
// one's shared memory, which is the quickest way. More blocks post to the stream's counters, where every word
// travels with a flag, so the data is its own signal. The collector is then the last to start, as in
// partial_results.cuh.
#pragma once

#include <algorithm>

#include "cluster_exchange.cuh"
#include "collectives.cuh"
#include "launch.cuh"

namespace wl {

inline constexpr int kMaxReduceCluster = kMaxExchangeBlocks;

template <class Value>
class GridReduce {
  static constexpr int kWords = (sizeof(Value) + 3) / 4, kFirstCounter = 32;
  using Slot = unsigned long long;

 public:
  static constexpr int kMaxBlocks = (WL_COUNTERS - kFirstCounter) / (2 * kWords);

  GridReduce(const Stream& stream, bool is_cluster) : counters_(stream.counters()), is_cluster_(is_cluster) {}

  // Call from every thread, in place of previous.wait(arguments...). Returns the ticket that finish() takes.
  template <class... Arguments>
  WL_DEVICE uint32_t start(const PreviousKernel& previous, const Arguments&... arguments) const {
    uint32_t takes_ticket = threadIdx.x == 0 && gridDim.x > 1 && !is_cluster_;
    compute_now(takes_ticket);
    if (is_cluster_) ClusterExchange<Value>::prepare();
    previous.wait(*this, arguments...);
    return takes_ticket ? take_relaxed_ticket(counters_, gridDim.x) : 0;
  }

  // Call once from every thread. True in one thread of the grid, whose `value` is then the result. That
  // thread sees nothing else that other blocks wrote. combine(a, b) must equal combine(b, a).
  template <class Combine = Add>
  WL_DEVICE bool finish(Value& value, uint32_t ticket, const Combine& combine = {},
                        Value identity = {}) const {
    __shared__ Value of_warp[kWarp];
    const int warps = blockDim.x / kWarp;
    value = warp_reduce(value, combine);
    if (warps > 1) {
      if (lane_index() == 0) of_warp[warp_index()] = value;
      __syncthreads();
      if (warp_index() == 0) {
        value = lane_index() < warps ? of_warp[lane_index()] : identity;
        value = std::is_integral_v<Value> && kWords == 1 ? warp_reduce(value, combine)
                                                         : lanes_reduce(value, warps, combine);
      }
    }
    if (gridDim.x == 1) return threadIdx.x == 0;
    if (is_cluster_) {
      if (threadIdx.x == 0) ClusterExchange<Value>::send(value, 0);
      if (blockIdx.x != 0 || warp_index() != 0) return ptx::yield_to_cluster(), false;
      value =
          lanes_reduce(ClusterExchange<Value>::receive(lane_index(), identity), kMaxReduceCluster, combine);
      return threadIdx.x == 0;
    }
    if (warp_index() != 0) return false;
    Slot* slots = reinterpret_cast<Slot*>(counters_ + kFirstCounter);
    if (threadIdx.x == 0) post(slots, value);
    if (!__any_sync(kAllLanes, ticket == gridDim.x - 1)) return false;
    constexpr int kPerLane = 5;
    value = identity;
    WL_NO_UNROLL
    for (unsigned first = 0; first < gridDim.x; first += kPerLane * kWarp) {
      value = collect<kPerLane>(slots, first, value, combine);
    }
    value = warp_reduce(value, combine);
    return threadIdx.x == 0;
  }

 private:
  uint32_t* counters_;
  bool is_cluster_;

  WL_DEVICE static void post(Slot* slots, const Value& value) {
    uint32_t words[kWords] = {};
    memcpy(words, &value, sizeof value);
    WL_UNROLL
    for (int word = 0; word < kWords; ++word) {
      device_atomic(slots + blockIdx.x * kWords + word)
          .store(Slot{1} << 32 | words[word], cuda::memory_order_relaxed);
    }
  }

  // Waits for this lane's share of the blocks from `first` on, and adds their values to `total`.
  template <int items, class Combine>
  WL_DEVICE static Value collect(Slot* slots, unsigned first, Value total, const Combine& combine) {
    slots += (first + lane_index()) * kWords;
    const int left = gridDim.x - (first + lane_index());
    uint32_t words[items][kWords], arrived;
    do {
      arrived = 1;
      WL_UNROLL
      for (int at = 0; at < items * kWords; ++at) {
        const int item = at / kWords, word = at % kWords;
        Slot found = Slot{1} << 32;
        if (item * kWarp < left)
          found = device_atomic(slots + item * kWarp * kWords + word).load(cuda::memory_order_relaxed);
        words[item][word] = found;
        arrived &= found >> 32;
      }
    } while (!__all_sync(kAllLanes, arrived));
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (item * kWarp >= left) break;
      Value value;
      memcpy(&value, words[item], sizeof value);
      total = combine(total, value);
      WL_UNROLL
      for (int word = 0; word < kWords; ++word) slots[item * kWarp * kWords + word] = 0;
    }
    return total;
  }
};

// A grid for a reduction that has work for `tasks` threads: one block, then one cluster, then every
// multiprocessor with up to `resident_blocks`. Threads take further tasks in a loop.
inline Grid reduction_grid(const Stream& stream, int64_t tasks, int max_threads, int resident_blocks) {
  const auto grid_of = [&](int64_t blocks, int64_t max_blocks) {
    const int64_t threads =
        smaller<int64_t>(ceil_div(larger<int64_t>(tasks, 1), blocks * kWarp) * kWarp, max_threads);
    return Grid{.blocks = std::clamp<int64_t>(ceil_div(tasks, threads), 1, max_blocks),
                .threads = static_cast<int>(threads)};
  };
  if (tasks <= 512) return grid_of(1, 1);
  if (tasks <= 8192) return grid_of(kMaxReduceCluster, kMaxReduceCluster);
  return grid_of(smaller<int64_t>(stream.processors(), tasks / 256), stream.processors() * resident_blocks);
}

// Launches body(PreviousKernel, GridReduce<Value>, arguments...), with at most kMaxBlocks blocks.
template <auto body, class Value, int max_threads, int resident_blocks, class... Arguments>
void launch_reduction(const Stream& stream, Grid grid, const Arguments&... arguments) {
  using Reduce = GridReduce<Value>;
  require(grid.blocks <= Reduce::kMaxBlocks, "has too many blocks to reduce");
  if (grid.blocks > 1 && grid.blocks <= kMaxReduceCluster) {
    grid.cluster = grid.blocks;
    const auto entry = detail::kernel<body, max_threads, resident_blocks,
                                      detail::Packed<PreviousKernel, Reduce, Arguments...>>;
    if (!detail::entry_fits_cluster(entry, max_threads, stream, grid)) grid.cluster = 1;
  }
  launch<body, max_threads, resident_blocks>(stream, grid, PreviousKernel{}, Reduce(stream, grid.cluster > 1),
                                             arguments...);
}

}  // namespace wl
