// Weighs a batch within the kernel that draws it, although that needs the lowest priority of all its blocks.
//
// Each draw posts its priority to a word that is zero until then, so the word is its own signal and no fence
// is needed. One warp collects them. It belongs to the last block to start, so all that it waits for is
// running.
#pragma once

#include <warpline/collectives.cuh>

#include "sample.h"

namespace replay {

inline constexpr int kMostPostedPriorities = 1024;
static_assert(wl::kWarp + kMostPostedPriorities <= WL_COUNTERS);

struct Lower {
  WL_HD float operator()(float a, float b) const { return fminf(a, b); }
};

struct PriorityPost {
  volatile uint32_t* words;  // a stream's counters, which are zero before and after

  // With the sign bit, so that not even a priority of 0 is missed.
  WL_DEVICE void post(int64_t index, float priority) const {
    words[index] = wl::bit_cast<uint32_t>(priority) | 1u << 31;
  }

  // By one warp, once its own block has posted. With nothing to draw, the weights are 0.
  WL_DEVICE void weigh(const wl::Span<float>& weights, float beta) const {
    const int count = weights.size;
    const Turn first_turn(words, 0, count);
    float lowest = first_turn.lowest();
    for (int first = Turn::kSize; first < count; first += Turn::kSize) {
      lowest = fminf(lowest, Turn(words, first, count).lowest());
    }
    lowest = wl::warp_reduce(lowest, Lower{});
    first_turn.finish(words, weights.data, lowest, beta);
    for (int first = Turn::kSize; first < count; first += Turn::kSize) {
      Turn(words, first, count).finish(words, weights.data, lowest, beta);
    }
  }

 private:
  // As many priorities as a warp holds at once. Past the batch's end, lanes repeat its last and need no
  // branch.
  struct Turn {
    static constexpr int kPerLane = 8, kSize = kPerLane * wl::kWarp;
    int indices[kPerLane];
    float priorities[kPerLane];

    WL_DEVICE Turn(const volatile uint32_t* words, int first, int count) {
      uint32_t all;
      do {
        all = ~0u;
        WL_UNROLL
        for (int item = 0; item < kPerLane; ++item) {
          indices[item] = wl::smaller(first + item * wl::kWarp + wl::lane_index(), count - 1);
          const uint32_t word = words[indices[item]];
          priorities[item] = fabsf(wl::bit_cast<float>(word));
          all &= word;
        }
      } while (!__all_sync(wl::kAllLanes, all >> 31));
    }

    WL_DEVICE float lowest() const {
      float found = priorities[0];
      WL_UNROLL
      for (const float priority : priorities) found = fminf(found, priority);
      return found;
    }

    WL_DEVICE void finish(volatile uint32_t* words, float* weights, float lowest, float beta) const {
      WL_UNROLL
      for (const int index : indices) const_cast<uint32_t*>(words)[index] = 0;
      WL_UNROLL
      for (int item = 0; item < kPerLane; ++item) {
        const float weight = weight_of(priorities[item], lowest, beta);
        weights[indices[item]] = lowest > 0 ? weight : 0;
      }
    }
  };
};

}  // namespace replay
