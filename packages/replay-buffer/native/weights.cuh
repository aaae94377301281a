// Computes the importance weights of a small batch in the kernel that draws it. They depend on the batch's
// lowest priority, so each draw posts its priority as a partial result, and one warp collects them all.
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

}  // namespace replay
