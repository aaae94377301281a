// Computes importance weights in the kernel that draws the batch. They depend on the batch's lowest priority,
// so each draw posts its priority as a partial result, and one warp collects them all.
#pragma once

#include <warpline/partial_results.cuh>

#include "sample.h"

namespace replay {

inline constexpr int kMaxPostedPriorities = 1024;
static_assert(wl::PartialResults::kFirstWord + kMaxPostedPriorities <= WL_COUNTERS,
              "they must need no fence");

struct Min {
  WL_HD float operator()(float a, float b) const { return fminf(a, b); }
};

// As many priorities as a warp holds at once. Past the batch's end, lanes repeat its last and need no branch.
struct PriorityTile {
  static constexpr int kPerLane = 8, kSize = kPerLane * wl::kWarp;
  int indices[kPerLane];
  float priorities[kPerLane];

  WL_DEVICE PriorityTile(const wl::PartialResults& posted, int first, int count) {
    WL_UNROLL
    for (int item = 0; item < kPerLane; ++item) {
      indices[item] = wl::smaller(first + item * wl::kWarp + wl::lane_index(), count - 1);
    }
    posted.wait(indices, priorities);
  }

  WL_DEVICE float lowest() const {
    float found = priorities[0];
    WL_UNROLL
    for (const float priority : priorities) found = fminf(found, priority);
    return found;
  }

  WL_DEVICE void finish(const wl::PartialResults& posted, float* weights, float lowest, float beta) const {
    WL_UNROLL
    for (const int index : indices) posted.clear(index);
    WL_UNROLL
    for (int item = 0; item < kPerLane; ++item) {
      const float weight = weight_of(priorities[item], lowest, beta);
      weights[indices[item]] = lowest > 0 ? weight : 0;
    }
  }
};

// Call from one warp of the collector, once its own block has posted. With nothing to draw, the weights are
// 0.
WL_DEVICE void write_weights(const wl::PartialResults& posted, const wl::Span<float>& weights, float beta) {
  const int count = weights.size;
  const PriorityTile first_tile(posted, 0, count);
  float lowest = first_tile.lowest();
  for (int first = PriorityTile::kSize; first < count; first += PriorityTile::kSize) {
    lowest = fminf(lowest, PriorityTile(posted, first, count).lowest());
  }
  lowest = wl::warp_reduce(lowest, Min{});
  first_tile.finish(posted, weights.data, lowest, beta);
  for (int first = PriorityTile::kSize; first < count; first += PriorityTile::kSize) {
    PriorityTile(posted, first, count).finish(posted, weights.data, lowest, beta);
  }
}

}  // namespace replay
