// Rows that fit in the registers of one block. Histograms narrow a range of keys until it ends at the k-th.
#pragma once

#include <warpline/launch.cuh>

#include "strip.cuh"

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

// From the best key to one that at least k keys reach. If k threads hold columns, the worst of their best
// keys will do. That leaves most of the row out, and spreads the rest over the bins.
template <int threads, int items>
WL_DEVICE KeyRange first_range(const Strip<threads, items>& strip, bool k_threads_hold_columns) {
  __shared__ uint2 of_warp[threads / kWarp];
  const uint32_t best = strip.gap_after(0);
  const uint2 own = {warp_max(~best), warp_max(strip.is_padding() ? 0 : best)};
  if (lane_index() == 0) of_warp[warp_index()] = own;
  __syncthreads();
  const uint2 other = of_warp[lane_index() % (threads / kWarp)];
  const uint32_t low = ~warp_max(other.x), high = warp_max(other.y);
  return {low, k_threads_hold_columns ? high : kWorstKey};
}

struct Bin {
  int index, before, through;
};

struct alignas(16) LaneBins {
  int counts[kBinsPerLane];
};

// The bin in which the running count reaches `needed`, found by one warp.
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

// Each pass has its own, so that none is cleared between barriers. Keys out of range go to a spare bin, so
// that counting needs no branch.
struct alignas(16) RangeHistogram {
  int bins[kRangeBins + 4];
};

inline constexpr int kRangePasses = 32 / kRangeBits;

template <int threads>
WL_DEVICE void clear(RangeHistogram (&histograms)[kRangePasses]) {
  constexpr int kQuads = kRangePasses * sizeof(RangeHistogram) / sizeof(int4);
  WL_UNROLL
  for (int first = 0; first < kQuads; first += threads) {
    if (first + threadIdx.x < kQuads) reinterpret_cast<int4*>(histograms)[first + threadIdx.x] = {};
  }
}

// How the blocks that share a row pool what they find. Here there is just one.
struct OneBlock {
  static WL_DEVICE void sync() { __syncthreads(); }
  static WL_DEVICE KeyRange pool(const KeyRange& range) { return range; }
  static WL_DEVICE LaneBins pool(LaneBins* bins) { return *bins; }
};

template <class Team, int threads>
WL_DEVICE Bin agree_on_bin(RangeHistogram& histogram, int needed) {
  LaneBins* own = reinterpret_cast<LaneBins*>(histogram.bins) + lane_index();
  Team::sync();
  // A few warps each find it for themselves, which saves a barrier.
  if constexpr (threads <= 128) {
    return find_bin(Team::pool(own), needed);
  } else {
    __shared__ Bin agreed;
    if (warp_index() == 0) {
      const Bin found = find_bin(Team::pool(own), needed);
      if (lane_index() == 0) agreed = found;
    }
    __syncthreads();
    return agreed;
  }
}

template <class Team, int threads, int items>
WL_DEVICE Cutoff find_cutoff(const Strip<threads, items>& strip, int needed, bool k_threads_hold_columns) {
  __shared__ RangeHistogram histograms[kRangePasses];
  clear<threads>(histograms);
  const auto [low, high] = Team::pool(first_range(strip, k_threads_hold_columns));
  if (low == high) return {low, needed};

  // A bin holds the keys that agree but for their last `shift` bits.
  int shift = larger(32 - kRangeBits - __clz(high - low), 0);
  if ((high >> shift) - (low >> shift) >= kRangeBins) ++shift;
  uint32_t first_bin = low >> shift;
#pragma unroll 1
  for (RangeHistogram* histogram = histograms;; ++histogram) {
    // After the first pass, few threads have a key in range.
    if (histogram == histograms ? !strip.is_padding()
                                : strip.gap_after(first_bin << shift) >> shift < kRangeBins) {
      WL_UNROLL
      for (const uint32_t key : strip.keys) {
        atomicAdd(histogram->bins + smaller<uint32_t>((key >> shift) - first_bin, kRangeBins), 1);
      }
    }
    const Bin bin = agree_on_bin<Team, threads>(*histogram, needed);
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
WL_DEVICE void medium_rows_kernel(const Selection& selection, bool k_threads_hold_columns) {
  const Strip<threads, items> strip(selection, blockIdx.x);
  Cutoff cutoff = find_cutoff<OneBlock>(strip, selection.k, k_threads_hold_columns);
  ItemSet winners = strip.up_to(cutoff.key);
  if (cutoff.ties != kAllTies) {
    const ItemSet better = strip.below(cutoff.key);
    winners = better | strip.first_of(winners ^ better, cutoff.ties);
  }
  strip.write(winners);
}

inline bool do_k_threads_hold_columns(const Selection& selection, int items) {
  const int64_t cols = selection.scores.cols, per_warp = kWarp * items;
  return selection.k <= cols / per_warp * kWarp + smaller<int64_t>(ceil_div(cols % per_warp, 4), kWarp);
}

template <int threads, int items = 16>
void select_medium_rows(const Stream& stream, const Selection& selection) {
  launch<medium_rows_kernel<threads, items>, threads>(stream, {selection.scores.rows}, selection,
                                                      do_k_threads_hold_columns(selection, items));
}

}  // namespace wl
