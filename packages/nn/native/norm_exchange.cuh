// Gives every block along a grid's first axis the sum of one value from each, in a fixed order. The core's
// GridReduce gives the sum to one block only.
#pragma once

#include <warpline/cluster_exchange.cuh>
#include <warpline/launch.cuh>

#include "counter.cuh"

namespace wl::nn {

// Between clusters, each value is posted to a slot that starts at zero. Its bits are inverted, so it is its
// own signal and needs no fence. Only a NaN has all bits set, and it stays a NaN.
using NormSlot = unsigned long long;

WL_DEVICE NormSlot to_slot(double value) {
  return larger<NormSlot>(~bit_cast<NormSlot>(value), 1);
}

WL_DEVICE double from_slot(NormSlot slot) {
  return bit_cast<double>(~slot);
}

WL_DEVICE NormSlot read_slot(NormSlot* slot) {
  return device_atomic(slot).load(cuda::memory_order_relaxed);
}

// For a lone block or one cluster. Call ClusterExchange<double>::prepare() first if there are several blocks,
// and this from every thread. Only the first warp's values and results count.
WL_DEVICE double cluster_total(double value) {
  if (gridDim.x == 1) return value;
  if (warp_index() != 0) return ptx::yield_to_cluster(), 0;
  if (threadIdx.x < gridDim.x) ClusterExchange<double>::send(value, threadIdx.x);
  return warp_reduce<kMaxExchangeBlocks>(
      ClusterExchange<double>::receive(lane_index() % kMaxExchangeBlocks, 0));
}

// For more blocks, through the stream's counters. Another kernel may keep some blocks from starting until
// others have ended, so no block waits for long: it computes the missing values itself.
class GridExchange {
 public:
  static bool fits(const Grid& grid) {
    return grid.blocks <= kSlotsPerLane * kWarp && (grid.blocks + 1) * grid.blocks_y <= WL_COUNTERS / 2;
  }

  WL_DEVICE GridExchange(uint32_t* counters, int row)
      : slots_(reinterpret_cast<NormSlot*>(counters) + row * (gridDim.x + 1)) {}

  // Call from one whole warp. value_of(block) must give exactly what that block would post.
  template <class ValueOf>
  WL_DEVICE double total(double value, const ValueOf& value_of) const {
    post(blockIdx.x, value);
    WL_NO_UNROLL
    for (int polls = 0;; ++polls) {
      NormSlot found[kSlotsPerLane];
      WL_UNROLL
      for (int item = 0; item < kSlotsPerLane; ++item) {
        const unsigned block = item * kWarp + lane_index();
        found[item] = block < gridDim.x ? read_slot(slots_ + block) : to_slot(0);
      }
      double sum = 0;
      int missing = -1;
      WL_UNROLL
      for (int item = 0; item < kSlotsPerLane; ++item) {
        sum += from_slot(found[item]);
        if (found[item] == 0) missing = item * kWarp + lane_index();
      }
      if (__all_sync(kAllLanes, missing < 0)) return warp_reduce(sum);
      if (polls < kPatience) continue;
      missing = warp_reduce(missing, Max{});
      post(missing, value_of(missing));
    }
  }

  // Call from one whole warp, after a barrier that follows total(). True in the last block, which clears the
  // slots.
  WL_DEVICE bool leave() const {
    const ReadTickets tickets{reinterpret_cast<uint32_t*>(slots_ + gridDim.x), gridDim.x};
    if (!__any_sync(kAllLanes, lane_index() == 0 && tickets.is_last(tickets.take()))) return false;
    for (unsigned block = lane_index(); block < gridDim.x; block += kWarp) {
      device_atomic(slots_ + block).store(0, cuda::memory_order_relaxed);
    }
    return true;
  }

 private:
  static constexpr int kSlotsPerLane = 5, kPatience = 64;

  // The lane that posts to a slot also reads it afterwards, so the post has landed before its block leaves.
  WL_DEVICE void post(int block, double value) const {
    if (lane_index() == block % kWarp)
      device_atomic(slots_ + block).store(to_slot(value), cuda::memory_order_relaxed);
  }

  NormSlot* slots_;
};

}  // namespace wl::nn
