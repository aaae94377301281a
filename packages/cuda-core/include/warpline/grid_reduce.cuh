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
    __shared__ __align__(16) Value of_warp[kWarp];
    const int warps = blockDim.x / kWarp;
    value = warp_reduce(value, combine);
    // In the later steps, one thread reads all the values sooner than a warp could exchange them.
    if (warps > 1) {
      const bool pads = warp_index() == 0 && lane_index() >= warps;
      if (lane_index() == 0 || pads) of_warp[pads ? lane_index() : warp_index()] = pads ? identity : value;
      __syncthreads();
      if (threadIdx.x == 0) {
        const auto value_of = [&](int warp) { return of_warp[warp]; };
        value = combine_all<8>(value_of, combine);
        WL_NO_UNROLL
        for (int first = 8; first < warps; first += 8)
          value = combine(value, combine_all<8>(value_of, combine, first));
      }
    }
    if (gridDim.x == 1) return threadIdx.x == 0;
    if (is_cluster_) {
      using Exchange = ClusterExchange<Value>;
      if (threadIdx.x == 0) Exchange::send(value, 0);
      if (blockIdx.x != 0 || warp_index() != 0) return ptx::yield_to_cluster(), false;
      Exchange::wait();
      const auto value_of = [&](int block) { return Exchange::value_of(block, identity); };
      value = combine_all<kMaxReduceCluster>(value_of, combine);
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
      value = combine(value, collect<kPerLane>(slots, first, identity, combine));
    }
    value = warp_reduce(value, combine);
    return threadIdx.x == 0;
  }

 private:
  uint32_t* counters_;
  bool is_cluster_;

  // Combines value_of(first) and the values after it, as a balanced tree.
  template <int count, class ValueOf, class Combine>
  WL_DEVICE static Value combine_all(const ValueOf& value_of, const Combine& combine, int first = 0) {
    if constexpr (count == 1) {
      return value_of(first);
    } else {
      return combine(combine_all<count / 2>(value_of, combine, first),
                     combine_all<count - count / 2>(value_of, combine, first + count / 2));
    }
  }

  WL_DEVICE static void post(Slot* slots, const Value& value) {
    uint32_t words[kWords] = {};
    memcpy(words, &value, sizeof value);
    WL_UNROLL
    for (int word = 0; word < kWords; ++word) {
      device_atomic(slots + blockIdx.x * kWords + word)
          .store(Slot{1} << 32 | words[word], cuda::memory_order_relaxed);
    }
  }

  // Waits for this lane's share of the blocks from `first` on, and combines their values.
  template <int items, class Combine>
  WL_DEVICE static Value collect(Slot* slots, unsigned first, const Value& identity, const Combine& combine) {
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
    for (int at = 0; at < items * kWords; ++at) {
      if (at / kWords * kWarp < left) slots[at / kWords * kWarp * kWords + at % kWords] = 0;
    }
    const auto value_of = [&](int item) {
      Value value = identity;
      if (item * kWarp < left) memcpy(&value, words[item], sizeof value);
      return value;
    };
    return combine_all<items>(value_of, combine);
  }
};

// The most tasks for one block and for one cluster, and the fewest for a block beyond that. Long tasks want
// lower limits.
struct ReductionLimits {
  int64_t block = 512, cluster = 8192, spread = 256;
};

// A grid for a reduction that has work for `tasks` threads: one block, then one cluster, then every
// multiprocessor with up to `resident_blocks`. Threads take further tasks in a loop.
inline Grid reduction_grid(const Stream& stream, int64_t tasks, int max_threads, int resident_blocks,
                           const ReductionLimits& limits = {}) {
  const auto grid_of = [&](int64_t blocks, int64_t max_blocks) {
    const int64_t threads =
        smaller<int64_t>(ceil_div(larger<int64_t>(tasks, 1), blocks * kWarp) * kWarp, max_threads);
    return Grid{.blocks = std::clamp<int64_t>(ceil_div(tasks, threads), 1, max_blocks),
                .threads = static_cast<int>(threads)};
  };
  if (tasks <= limits.block) return grid_of(1, 1);
  if (tasks <= limits.cluster) return grid_of(kMaxReduceCluster, kMaxReduceCluster);
  return grid_of(smaller<int64_t>(stream.processors(), tasks / limits.spread),
                 stream.processors() * resident_blocks);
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
