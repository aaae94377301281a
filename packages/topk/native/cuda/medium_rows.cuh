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
  uint32_t low, span;
};

// From the best key to one that at least k keys reach. If k threads hold columns, the worst of their best
// keys will do. That leaves most of the row out, and spreads the rest over the bins.
template <int threads, int items>
WL_DEVICE KeyRange first_range(const Strip<threads, items>& strip, bool k_threads_hold_columns) {
  __shared__ uint2 of_warp[threads / kWarp];
  uint32_t best = kWorstKey;
  WL_UNROLL
  for (int item = 0; item < items; ++item) best = smaller(best, strip.keys[item]);
  const uint2 own = {warp_max(~best), warp_max(strip.is_padding() ? 0 : best)};
  if (lane_index() == 0) of_warp[warp_index()] = own;
  __syncthreads();
  const uint2 other = of_warp[lane_index() % (threads / kWarp)];
  const uint32_t low = ~warp_max(other.x), high = warp_max(other.y);
  return {low, (k_threads_hold_columns ? high : kWorstKey) - low};
}

struct Bin {
  int index, before, through;
};

// The bin in which the running count reaches `needed`. Each warp finds it for itself, which saves a barrier.
WL_DEVICE Bin find_bin(const int* histogram, int needed) {
  const int4* quads = reinterpret_cast<const int4*>(histogram + lane_index() * kBinsPerLane);
  const int4 first = quads[0], second = quads[1];
  int running[kBinsPerLane] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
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

template <int threads, int items>
WL_DEVICE Cutoff find_cutoff(const Strip<threads, items>& strip, int needed, bool k_threads_hold_columns) {
  constexpr int kAllBins = 32 / kRangeBits * kRangeBins;
  __shared__ __align__(16) int histograms[kAllBins];
  for (int bin = 4 * threadIdx.x; bin < kAllBins; bin += 4 * threads) {
    *reinterpret_cast<int4*>(histograms + bin) = {};
  }
  auto [low, span] = first_range(strip, k_threads_hold_columns);
#pragma unroll 1
  for (int* histogram = histograms; span > 0; histogram += kRangeBins) {
    const int shift = larger(32 - kRangeBits - __clz(span), 0);
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const uint32_t offset = strip.keys[item] - low;
      if (offset <= span) atomicAdd(histogram + (offset >> shift), 1);
    }
    __syncthreads();
    const Bin bin = find_bin(histogram, needed);
    const uint32_t skipped = static_cast<uint32_t>(bin.index) << shift;
    low += skipped;
    span = smaller(span - skipped, (1u << shift) - 1);
    if (bin.through == needed) return {low + span, kAllTies};
    needed -= bin.before;
  }
  return {low, needed};
}

template <int threads, int items>
WL_DEVICE void medium_rows_kernel(const Selection& selection, bool k_threads_hold_columns) {
  const Strip<threads, items> strip(selection, blockIdx.x);
  Cutoff cutoff = find_cutoff(strip, selection.k, k_threads_hold_columns);
  ItemSet winners = strip.up_to(cutoff.key);
  if (cutoff.ties != kAllTies) {
    const ItemSet better = strip.below(cutoff.key);
    winners = better | strip.first_of(winners ^ better, cutoff.ties);
  }
  strip.write(winners);
}

template <int threads, int items = 16, int resident = 0>
void select_medium_rows(const Stream& stream, const Selection& selection) {
  const int64_t cols = selection.scores.cols, per_warp = kWarp * items;
  const int64_t holders = cols / per_warp * kWarp + smaller<int64_t>(ceil_div(cols % per_warp, 4), kWarp);
  launch<medium_rows_kernel<threads, items>, threads, resident>(stream, {selection.scores.rows}, selection,
                                                                selection.k <= holders);
}

}  // namespace wl
