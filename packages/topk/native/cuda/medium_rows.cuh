// Selection with one block per row, for rows that fit in the block's registers. Each pass builds a histogram
// over a range of keys and narrows the range to the bin that holds the k-th key.
#pragma once

#include <warpline/launch.cuh>

#include "register_tile.cuh"

namespace wl {

inline constexpr int kRangeBits = 8, kRangeBins = 1 << kRangeBits, kBinsPerLane = kRangeBins / kWarp;

WL_DEVICE uint32_t warp_max(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  return warp_reduce(value, Max{});
#endif
}

struct KeyRange {
  uint32_t low, high;
};

// The initial range, from the best key to a key that at least k keys reach. If at least k threads hold
// scores, the worst of the threads' best keys is such a key. That bound excludes most of the row, and spreads
// the remaining keys over the bins.
template <int threads, int items>
WL_DEVICE KeyRange first_range(const RegisterTile<threads, items>& tile, bool k_threads_active) {
  __shared__ uint2 per_warp[threads / kWarp];
  const uint32_t best = tile.min_distance_from(0);
  const uint2 own = {warp_max(~best), warp_max(tile.is_padding() ? 0 : best)};
  if (lane_index() == 0) per_warp[warp_index()] = own;
  __syncthreads();
  const uint2 other = per_warp[lane_index() % (threads / kWarp)];
  const uint32_t low = ~warp_max(other.x), high = warp_max(other.y);
  return {low, k_threads_active ? high : kWorstKey};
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

// Each pass has its own histogram, so none needs clearing between barriers. Keys out of range go to a spare
// bin, so counting needs no branch.
struct alignas(16) RangeHistogram {
  int bins[kRangeBins + 4];
};

inline constexpr int kRangePasses = 32 / kRangeBits;

template <int threads>
WL_DEVICE void clear(RangeHistogram (&histograms)[kRangePasses]) {
  constexpr int kVectors = kRangePasses * sizeof(RangeHistogram) / sizeof(int4);
  WL_UNROLL
  for (int first = 0; first < kVectors; first += threads) {
    if (first + threadIdx.x < kVectors) reinterpret_cast<int4*>(histograms)[first + threadIdx.x] = {};
  }
}

// How the blocks that share a row synchronize and combine their results, when there is only one block.
struct OneBlock {
  static WL_DEVICE void sync() { __syncthreads(); }
  static WL_DEVICE KeyRange all_reduce(const KeyRange& range) { return range; }
  static WL_DEVICE LaneBins all_reduce(LaneBins* bins) { return *bins; }
};

template <class Scope, int threads>
WL_DEVICE Bin find_bin_for_block(RangeHistogram& histogram, int needed) {
  LaneBins* own = reinterpret_cast<LaneBins*>(histogram.bins) + lane_index();
  Scope::sync();
  // In a small block every warp finds the bin for itself, which saves a barrier.
  if constexpr (threads <= 128) {
    return find_bin(Scope::all_reduce(own), needed);
  } else {
    __shared__ Bin broadcast;
    if (warp_index() == 0) {
      const Bin found = find_bin(Scope::all_reduce(own), needed);
      if (lane_index() == 0) broadcast = found;
    }
    __syncthreads();
    return broadcast;
  }
}

template <class Scope, int threads, int items>
WL_DEVICE Threshold find_threshold(const RegisterTile<threads, items>& tile, int needed,
                                   bool k_threads_active) {
  __shared__ RangeHistogram histograms[kRangePasses];
  clear<threads>(histograms);
  const auto [low, high] = Scope::all_reduce(first_range(tile, k_threads_active));
  if (low == high) return {low, needed};

  // A bin holds the keys that differ only in their last `shift` bits.
  int shift = larger(32 - kRangeBits - __clz(high - low), 0);
  if ((high >> shift) - (low >> shift) >= kRangeBins) ++shift;
  uint32_t first_bin = low >> shift;
  WL_NO_UNROLL
  for (RangeHistogram* histogram = histograms;; ++histogram) {
    // After the first pass, few threads have a key in range.
    if (histogram == histograms ? !tile.is_padding()
                                : tile.min_distance_from(first_bin << shift) >> shift < kRangeBins) {
      WL_UNROLL
      for (const uint32_t key : tile.keys) {
        atomicAdd(histogram->bins + smaller<uint32_t>((key >> shift) - first_bin, kRangeBins), 1);
      }
    }
    const Bin bin = find_bin_for_block<Scope, threads>(*histogram, needed);
    const uint32_t prefix = first_bin + bin.index;
    if (bin.through == needed) return {((prefix + 1) << shift) - 1, kAllTies};
    needed -= bin.before;
    if (shift == 0) return {prefix, needed};
    const int new_bits = smaller(shift, kRangeBits);
    first_bin = prefix << new_bits;
    shift -= new_bits;
  }
}

template <int threads, int items>
WL_DEVICE void medium_rows_kernel(const Selection& selection, bool k_threads_active) {
  const RegisterTile<threads, items> tile(selection, blockIdx.x);
  Threshold threshold = find_threshold<OneBlock>(tile, selection.k, k_threads_active);
  ItemMask winners = tile.at_most(threshold.key);
  if (threshold.ties != kAllTies) {
    const ItemMask better = tile.below(threshold.key);
    winners = better | tile.first_n(winners ^ better, threshold.ties);
  }
  tile.write(winners);
}

inline bool has_k_active_threads(const Selection& selection, int items) {
  const int64_t cols = selection.scores.cols, per_warp = kWarp * items;
  return selection.k <= cols / per_warp * kWarp + smaller<int64_t>(ceil_div(cols % per_warp, 4), kWarp);
}

template <int threads, int items = 16>
void select_medium_rows(const Stream& stream, const Selection& selection) {
  launch<medium_rows_kernel<threads, items>, threads>(stream, {selection.scores.rows}, selection,
                                                      has_k_active_threads(selection, items));
}

}  // namespace wl
