// How blocks hand their partial sums to the one that adds them up.
#pragma once

#include <warpline/collectives.cuh>

#include "samples.h"

namespace wl::losses {

// A fence makes a block wait for all its gradient stores, which is a good part of a small launch. So where
// they fit, partial sums travel in the stream's counters, which start at zero: a word that is not zero has
// arrived, and needs no fence. Then the block that collects can even be chosen as the launch starts, while
// the others work: it is the last to start, so all that it waits for are running. Sums that do not fit travel
// in scratch memory, behind a fence.
struct Partials {
  uint32_t* ticket;
  volatile uint32_t* words;
  bool fenced;

  // The first `reserved` counters are the caller's.
  static Partials in(const Stream& stream, int64_t count, int64_t reserved = 0) {
    uint32_t* ticket = stream.counters() + reserved;
    const bool fits = reserved + 1 + count <= WL_COUNTERS;
    return {ticket, fits ? ticket + 1 : stream.scratch<uint32_t>(count), !fits};
  }

  // Only a NaN has all its bits set.
  WL_DEVICE void put(int64_t index, float value) const {
    words[index] = larger(~bit_cast<uint32_t>(value), 1u);
  }

  // For every thread, as the kernel starts. The result goes to collects().
  WL_DEVICE uint32_t enter() const {
    return threadIdx.x == 0 && !fenced ? atomicInc(ticket, gridDim.x * gridDim.y - 1) : ~0u;
  }

  // For every thread of a block, once it has put all that it has. True in one block.
  WL_DEVICE bool collects(uint32_t entered) const {
    if (fenced) return is_last_block(ticket);
    return __syncthreads_or(entered == gridDim.x * gridDim.y - 1);
  }

  // For every lane of one warp of that block, and only once for each word.
  WL_DEVICE float take_sum(int64_t first, int count) const {
    constexpr int kInFlight = 4;
    float sum = 0;
    WL_KEEP_LOOP
    for (int start = lane_index(); start < count; start += kInFlight * kWarp) {
      uint32_t taken[kInFlight];
      WL_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        const int at = start + turn * kWarp;
        taken[turn] = at < count ? words[first + at] : ~0u;
      }
      WL_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        const int at = start + turn * kWarp;
        while (taken[turn] == 0) taken[turn] = words[first + at];
        if (at < count && !fenced) words[first + at] = 0;
        sum += bit_cast<float>(~taken[turn]);
      }
    }
    return warp_reduce(sum);
  }
};

}  // namespace wl::losses
