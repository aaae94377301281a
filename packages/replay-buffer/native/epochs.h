// Shuffled epochs. The draws run through one permutation of the slots after another, and the random generator
// counts the epochs.
#pragma once

#include <warpline/permutation.h>

#include "ring.h"

namespace replay {

enum EpochCounter { kWrittenAtStart, kPosition, kEpochCounters };

struct Epochs {
  wl::Span<uint64_t> counters;
  WL_FIELDS(counters)

  struct State {
    uint64_t written_at_start;
    uint32_t position;
  };

  WL_HD State state() const {
    return {counters[kWrittenAtStart], static_cast<uint32_t>(counters[kPosition])};
  }

  void check() const { wl::require(counters.size == kEpochCounters, "needs the epochs of a ReplayBuffer"); }
};

// The slots in the order in which they come from now on, gaps included.
struct EpochOrder {
  RingState now;
  int32_t youngest;
  uint32_t size;  // of an epoch
  wl::Draws draws;
  uint32_t position;

  // An epoch that rows have been added to is abandoned.
  WL_HD EpochOrder(const Epochs::State& epoch, const Ring& ring, const RingState& now, const wl::Draws& draws)
      : now(now),
        youngest(ring.pending_rows()),
        size(wl::larger(now.size - youngest, 0)),
        draws(draws),
        position(epoch.position) {
    if (epoch.written_at_start == now.written) return;
    this->draws.call += position > 0;
    position = 0;
  }

  struct Place {
    uint64_t epoch;
    uint32_t position;
  };

  // The size must not be 0.
  WL_HD Place after(uint64_t taken) const {
    const uint64_t end = position + taken;
    if (end < size) return {draws.call, static_cast<uint32_t>(end)};
    if (end == size) return {draws.call + 1, 0};
    return {draws.call + end / size, static_cast<uint32_t>(end % size)};
  }

  WL_HD int32_t slot(uint64_t index) const {
    const Place place = after(index);
    const wl::Bits128 key = wl::Draws{draws.seed, place.epoch}.bits(0);
    return now.slot_aged(youngest + wl::Permutation(size)(key, place.position));
  }

  // Whether this many slots include a whole epoch, so that there is nothing to draw if all were gaps.
  WL_HD bool proves_empty(uint64_t taken) const { return taken >= 2 * uint64_t{size}; }

  WL_HD void advance(const Epochs& epochs, const wl::RandomState& counter, uint64_t taken) const {
    const Place place = after(taken);
    counter[1] = place.epoch;
    epochs.counters[kWrittenAtStart] = now.written;
    epochs.counters[kPosition] = place.position;
  }
};

}  // namespace replay
