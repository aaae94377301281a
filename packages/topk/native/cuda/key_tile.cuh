// Keys held in registers, and the scans over them that every selection kernel uses.
#pragma once

#include <warpline/collectives.cuh>

#include "../selection.h"

namespace wl {

// A bit mask over one thread's items: bit i stands for item i.
using ItemMask = uint32_t;

WL_DEVICE uint32_t warp_max(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  return warp_reduce(value, Max{});
#endif
}

WL_DEVICE int warp_sum(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  return warp_reduce(value);
#endif
}

WL_DEVICE int block_warps() {
  return blockDim.x / kWarp;
}

// A sequence of keys in the registers of `threads` lanes of a warp, or of a whole block of up to that many.
// Neighbouring lanes hold neighbouring vectors of four positions, so that loads and stores coalesce. All
// threads must make every call together.
template <int threads, int items>
struct KeyTile {
  static constexpr int kLanes = smaller(threads, kWarp), kVectors = items / 4, kLength = threads * items;
  static constexpr ItemMask kAllItems = ~0u >> (32 - items);

  uint32_t keys[items];
  ItemMask valid;  // the other items are padding, and hold the worst key

  static WL_DEVICE int lane() { return threadIdx.x % kLanes; }
  static WL_DEVICE int offset_of(unsigned item) { return item / 4 * kLanes * 4 + item % 4; }
  static WL_DEVICE int position_of(unsigned item) {
    return (threads > kWarp ? warp_index() * kWarp * items : 0) + lane() * 4 + offset_of(item);
  }

  // This thread's items at the positions before `end`.
  static WL_DEVICE ItemMask items_before(int end) {
    const unsigned ahead = larger(end - position_of(0), 0);
    const unsigned count = ahead / (4 * kLanes) * 4 + smaller(ahead % (4 * kLanes), 4u);
    return count >= items ? kAllItems : (1u << count) - 1;
  }

  // The smallest unsigned difference between one of this thread's keys and `key`. Smaller keys wrap around to
  // large differences.
  WL_DEVICE uint32_t min_distance_from(uint32_t key) const {
    uint32_t gap = kWorstKey;
    WL_UNROLL
    for (const uint32_t own : keys) gap = smaller(gap, own - key);
    return gap;
  }

  WL_DEVICE ItemMask below(uint32_t key) const {
    ItemMask found = 0;
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (keys[item] < key) found |= 1u << item;
    }
    return found;
  }

  WL_DEVICE ItemMask at_most(uint32_t key) const { return key == kWorstKey ? valid : below(key + 1); }

  WL_DEVICE ItemMask winners_of(Threshold threshold) const {
    const ItemMask reached = at_most(threshold.key);
    if (threshold.ties == kAllTies) return reached;
    const ItemMask better = below(threshold.key);
    return better | first_n(reached ^ better, threshold.ties);
  }

  // Keeps the first `quota` items of `set` across the whole tile, in order. Subtracts the size of the
  // set from `quota`.
  static WL_DEVICE ItemMask first_n(ItemMask set, int& quota) {
    int before[kVectors];
    const int total = count_before(set, before);
    // Finds this thread's last vector that starts within the quota, and how much of the quota is left there.
    int last = -1, room = 0;
    WL_UNROLL
    for (int vec = 0; vec < kVectors; ++vec) {
      if (before[vec] >= quota) continue;
      last = vec;
      room = quota - before[vec];
    }
    ItemMask late = last < 0 ? set : set & ~0u << 4 * last;
    const ItemMask in_last = 0xfu << 4 * larger(last, 0);
    WL_UNROLL
    for (int place = 0; place < 4; ++place) {
      if (place < room) late &= (late - 1) | ~in_last;
    }
    quota -= total;
    return set ^ late;
  }

  // Calls visit(item, place) for this thread's items of `set`, where `place` counts the set's items at
  // earlier positions. The calls are unrolled, so `item` may index registers. Returns the size of the set.
  template <class Visit>
  static WL_DEVICE int enumerate(ItemMask set, const Visit& visit) {
    int before[kVectors];
    const int total = count_before(set, before);
    if (set == 0) return total;
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (set & 1u << item) visit(item, before[item / 4]++);
    }
    return total;
  }

  // An inclusive prefix sum over the lanes of one warp that share the tile.
  static WL_DEVICE uint32_t scan_lanes(uint32_t value) {
    WL_UNROLL
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const uint32_t earlier = __shfl_up_sync(kAllLanes, value, distance, kLanes);
      if (lane() >= distance) value += earlier;
    }
    return value;
  }

  // Takes this warp's total and replaces it with the block's. Returns the sum over the earlier warps.
  static WL_DEVICE int sum_over_warps(int& total) {
    __shared__ int totals[threads / kWarp];
    if (lane() == 0) totals[warp_index()] = total;
    __syncthreads();
    const int other = lane() < block_warps() ? totals[lane()] : 0;
    __syncthreads();
    total = warp_sum(other);
    return warp_sum(lane() < warp_index() ? other : 0);
  }

  // The sum of `own` over the tile's earlier threads, and over all of them.
  static WL_DEVICE int exclusive_sum(int own, int& total) {
    const int through = scan_lanes(own);
    total = __shfl_sync(kAllLanes, through, kLanes - 1, kLanes);
    if constexpr (threads > kWarp) return sum_over_warps(total) + through - own;
    return through - own;
  }

  // An exclusive prefix sum: counts the items of `set` at the positions before each of this thread's vectors.
  // Returns the tile's total.
  static WL_DEVICE int count_before(ItemMask set, int (&before)[kVectors]) {
    int total = 0;
    // A warp's count at one vector position is at most 128, so one scan of four packed bytes serves four
    // vectors.
    WL_UNROLL
    for (int first = 0; first < kVectors; first += 4) {
      uint32_t own = 0;
      WL_UNROLL
      for (int byte = 0; byte < 4; ++byte) own += __popc(set & 0xfu << 4 * (first + byte)) << 8 * byte;
      const uint32_t through = scan_lanes(own);
      const uint32_t totals = __shfl_sync(kAllLanes, through, kLanes - 1, kLanes);
      WL_UNROLL
      for (int byte = 0; byte < smaller(4, kVectors - first); ++byte) {
        before[first + byte] = total + ((through - own) >> 8 * byte & 0xff);
        total += totals >> 8 * byte & 0xff;
      }
    }
    if constexpr (threads > kWarp) {
      const int in_earlier_warps = sum_over_warps(total);
      WL_UNROLL
      for (int vec = 0; vec < kVectors; ++vec) before[vec] += in_earlier_warps;
    }
    return total;
  }
};

}  // namespace wl
