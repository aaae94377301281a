// Importance weights that depend on the batch's lowest priority. In a small batch, each draw posts its
// priority as a partial result, and one warp of the same kernel collects them all. A larger one takes a
// second kernel.
#pragma once

#include <warpline/partial_results.cuh>

#include "weights.h"

namespace replay {

inline constexpr int kPostedPerLane = 8, kMaxPostedPriorities = kPostedPerLane * wl::kWarp;
static_assert(wl::PartialResults::kFirstWord + kMaxPostedPriorities <= WL_COUNTERS,
              "they must need no fence");

struct Min {
  WL_HD float operator()(float a, float b) const { return fminf(a, b); }
};

// Call from one warp of the collector, once its own block has posted.
WL_DEVICE void collect_weights(const wl::PartialResults& posted, const wl::Span<float>& weights,
                               Normalization normalize, float beta) {
  // Past the batch's end, lanes repeat its last draw and need no branch.
  const int count = weights.size;
  int indices[kPostedPerLane];
  float values[kPostedPerLane];
  WL_UNROLL
  for (int item = 0; item < kPostedPerLane; ++item)
    indices[item] = wl::smaller(item * wl::kWarp + wl::lane_index(), count - 1);
  posted.wait(indices, values);
  float lowest = values[0];
  WL_UNROLL
  for (const float priority : values) lowest = fminf(lowest, priority);
  const WeightScale scale{wl::warp_reduce(lowest, Min{}), beta};
  float sum = 0;
  WL_UNROLL
  for (int item = 0; item < kPostedPerLane; ++item) {
    posted.clear(indices[item]);
    values[item] = scale.weight_of(values[item]);
    if (item * wl::kWarp + wl::lane_index() < count) sum += values[item];
  }
  const float factor =
      normalize == Normalization::batch_mean ? factor_for_mean(wl::warp_reduce(sum), count) : 1;
  WL_UNROLL
  for (int item = 0; item < kPostedPerLane; ++item) weights[indices[item]] = values[item] * factor;
}

inline constexpr int kWeightsThreads = 512, kMaxWeightsInBlock = 8192;

// One block turns the priorities in `weights` into weights. `given` holds beta.
WL_DEVICE void weights_kernel(const wl::Span<float>& weights, Normalization normalize,
                              const WeightScale* given) {
  constexpr int kPerThread = kMaxWeightsInBlock / kWeightsThreads;
  const int count = weights.size, thread = threadIdx.x;
  const float beta = given->beta;
  float values[kPerThread], lowest = wl::kInfinity, sum = 0;
  WL_UNROLL
  for (int item = 0; item < kPerThread; ++item) {
    const int index = item * kWeightsThreads + thread;
    values[item] = index < count ? weights[index] : wl::kInfinity;
  }
  WL_UNROLL
  for (const float priority : values) lowest = fminf(lowest, priority);
  const WeightScale scale{wl::block_reduce<kWeightsThreads>(lowest, Min{}), beta};
  WL_UNROLL
  for (int item = 0; item < kPerThread; ++item) {
    if (item * kWeightsThreads + thread >= count) break;
    values[item] = scale.weight_of(values[item]);
    sum += values[item];
  }
  const float factor = normalize == Normalization::batch_mean
                           ? factor_for_mean(wl::block_reduce<kWeightsThreads>(sum), count)
                           : 1;
  WL_UNROLL
  for (int item = 0; item < kPerThread; ++item) {
    const int index = item * kWeightsThreads + thread;
    if (index < count) weights[index] = values[item] * factor;
  }
}

}  // namespace replay
