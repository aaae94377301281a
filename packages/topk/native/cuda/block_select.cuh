// Finds the k-th best of the keys in a block's registers. Each pass builds a histogram over a range of keys,
// and narrows the range to the bin that holds the k-th key.
#pragma once

#include "key_tile.cuh"

namespace wl {

inline constexpr int kRangeBits = 8, kRangeBins = 1 << kRangeBits, kBinsPerLane = kRangeBins / kWarp;

struct KeyRange {
  uint32_t low, high;
};

// A key that at least k of the tile's `length` keys reach, once the block has taken the maximum of these. If
// the tile splits into k groups, the worst of the groups' best keys is such a key. The larger the groups, the
// more of the tile it excludes, and the better the remaining keys spread over the bins.
template <int threads, int items>
WL_DEVICE uint32_t own_bound(const KeyTile<threads, items>& tile, int length, int k, uint32_t best) {
  const int full_threads = static_cast<unsigned>(length) / (kWarp * items) * kWarp;
  const bool is_full = static_cast<int>(threadIdx.x) < full_threads;
  if (k <= full_threads) return is_full ? best : 0;
  uint32_t worst = 0;
  if (k <= full_threads * (items / 4)) {
    WL_UNROLL
    for (int item = 0; item < items; item += 4) {
      const uint32_t* vec = tile.keys + item;
      worst = larger(worst, smaller(smaller(smaller(vec[0], vec[1]), vec[2]), vec[3]));
    }
    return is_full ? worst : 0;
  }
  WL_UNROLL
  for (int item = 0; item < items; ++item) {
    if (tile.valid & 1u << item) worst = larger(worst, tile.keys[item]);
  }
  return worst;
}

template <int threads, int items>
WL_DEVICE KeyRange first_range(const KeyTile<threads, items>& tile, int length, int k) {
  __shared__ uint2 per_warp[threads / kWarp];
  const uint32_t best = tile.min_distance_from(0);
  const uint2 own = {warp_max(~best), warp_max(own_bound(tile, length, k, best))};
  if (lane_index() == 0) per_warp[warp_index()] = own;
  __syncthreads();
  const uint2 other = per_warp[lane_index() < block_warps() ? lane_index() : 0];
  return {~warp_max(other.x), warp_max(other.y)};
}

// A bin, with the number of keys before it and the number up to and including it.
struct Bin {
  int index, before, through;
};

struct alignas(16) LaneBins {
  int counts[kBinsPerLane];
};

// One warp finds the bin in which the cumulative count reaches `needed`.
WL_DEVICE Bin find_bin(LaneBins own, int needed) {
  auto& running = own.counts;
  WL_UNROLL
  for (int bin = 1; bin < kBinsPerLane; ++bin) running[bin] += running[bin - 1];
  const int in_lane = running[kBinsPerLane - 1], in_earlier_lanes = warp_inclusive_sum(in_lane) - in_lane;
  const int owner = __popc(__ballot_sync(kAllLanes, in_earlier_lanes + in_lane < needed));
  Bin found = {0, 0, running[0]};
  WL_UNROLL
  for (int bin = 1; bin < kBinsPerLane; ++bin) {
    if (running[bin - 1] < needed - in_earlier_lanes) found = {bin, running[bin - 1], running[bin]};
  }
  return {owner * kBinsPerLane + __shfl_sync(kAllLanes, found.index, owner),
          __shfl_sync(kAllLanes, in_earlier_lanes + found.before, owner),
          __shfl_sync(kAllLanes, in_earlier_lanes + found.through, owner)};
}

// Each pass has its own histogram, which the pass before it clears. Keys out of range go to a spare
// bin, so counting needs no branch.
struct alignas(16) RangeHistogram {
  int bins[kRangeBins + 4];
};

inline constexpr int kRangePasses = 32 / kRangeBits;

WL_DEVICE void clear(RangeHistogram& histogram) {
  WL_NO_UNROLL
  for (int vec = threadIdx.x; vec < kRangeBins / 4; vec += blockDim.x)
    reinterpret_cast<int4*>(histogram.bins)[vec] = {};
}

WL_DEVICE Bin find_bin_for_block(RangeHistogram& histogram, int needed) {
  LaneBins* own = reinterpret_cast<LaneBins*>(histogram.bins) + lane_index();
  __syncthreads();
  // In a small block every warp finds the bin for itself, which saves a barrier.
  const bool is_small = block_warps() <= 4;
  Bin found = {};
  if (is_small || warp_index() == 0) found = find_bin(*own, needed);
  if (is_small) return found;
  __shared__ Bin broadcast;
  if (threadIdx.x == 0) broadcast = found;
  __syncthreads();
  return broadcast;
}

// The threshold of the best `needed` keys, in a tile whose padding starts at position `length`. The search
// ends early if it finds one that admits at most `slack` more. Two calls need a barrier between them.
template <int threads, int items>
WL_DEVICE Threshold find_threshold(const KeyTile<threads, items>& tile, int length, int needed,
                                   int slack = 0) {
  __shared__ RangeHistogram histograms[kRangePasses + 1];
  clear(histograms[0]);
  const auto [low, high] = first_range(tile, length, needed);
  if (low == high) return {low, needed};

  // A bin holds the keys that differ only in their last `shift` bits.
  int shift = larger(32 - kRangeBits - __clz(high - low), 0);
  if ((high >> shift) - (low >> shift) >= kRangeBins) ++shift;
  uint32_t first_bin = low >> shift;
  WL_NO_UNROLL
  for (RangeHistogram* histogram = histograms;; ++histogram) {
    // After the first pass, few threads have a key in range.
    if (histogram == histograms ? tile.valid != 0
                                : tile.min_distance_from(first_bin << shift) >> shift < kRangeBins) {
      WL_UNROLL
      for (const uint32_t key : tile.keys) {
        atomicAdd(histogram->bins + smaller<uint32_t>((key >> shift) - first_bin, kRangeBins), 1);
      }
    }
    clear(histogram[1]);
    const Bin bin = find_bin_for_block(*histogram, needed);
    const uint32_t prefix = first_bin + bin.index;
    if (bin.through <= needed + slack) return {((prefix + 1) << shift) - 1, kAllTies};
    needed -= bin.before;
    if (shift == 0) return {prefix, needed};
    const int new_bits = smaller(shift, kRangeBits);
    first_bin = prefix << new_bits;
    shift -= new_bits;
  }
}

}  // namespace wl
