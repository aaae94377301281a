// The operations that change which rows the ring holds.
#pragma once

#include "frames.h"
#include "power.h"

namespace replay {

// The TD error of each new row.
struct Errors {
  wl::Column<const float> values;
  PriorityFormula formula;
  WL_FIELDS(values, formula)
};

struct Add {
  Ring ring;
  std::vector<Field<wl::AnyOutput, wl::AnyInput>> fields;
  int32_t rows;
  wl::Optional<wl::Column<const uint8_t>> keep;
  wl::Optional<Priorities> priorities;
  wl::Optional<Errors> errors;
  wl::Optional<FramesOf<uint64_t>> frames;
  Episodes episodes;
  WL_FIELDS(ring, fields, rows, keep, priorities, errors, frames, episodes)

  void check() const {
    ring.check();
    if (frames) frames.check(ring);
    check_fields(fields, ring, frames.count, rows);
    episodes.check(fields, ring);
    wl::require(rows % ring.envs == 0, "needs a row for each environment");
    wl::require(!keep || keep.size == rows, "needs one keep flag per row");
    wl::require(!errors || errors.values.size == rows, "needs one error per row");
    if (priorities) priorities.check(ring.capacity);
  }
};

// Cuts off every environment's episode at its newest row.
struct EndEpisodes {
  Ring ring;
  WL_FIELDS(ring)

  void check() const { ring.check(); }

  WL_HD void operator()(int64_t age) const {
    const RingState now = ring.state();
    if (age < now.size) ring.slot_flags[now.slot_aged(age)] |= kCutOff;
  }
};

struct Clear {
  Ring ring;
  wl::Optional<Priorities> priorities;
  WL_FIELDS(ring, priorities)

  void check() const {
    ring.check();
    if (priorities) priorities.check(ring.capacity);
  }

  WL_HD void operator()(int64_t index) const {
    if (index < priorities.tree.leaves.size) priorities.tree.leaves[index] = 0;
    if (index < priorities.tree.sums.size) priorities.tree.sums[index] = 0;
    if (index < priorities.tree.minima.size) priorities.tree.minima[index] = 0;
    if (index < ring.capacity) ring.slot_flags[index] = 0;
  }

  WL_HD void finish() const {
    ring.counters[kCursor] = ring.counters[kSize] = ring.counters[kSamples] = ring.counters[kGaps] = 0;
    if (!priorities) return;
    priorities.largest[0] = 1;
    priorities.largest[1] = 0;
  }
};

void add(const wl::Stream& stream, const Add& arguments);
void end_episodes(const wl::Stream& stream, const EndEpisodes& arguments);
void clear(const wl::Stream& stream, const Clear& arguments);

}  // namespace replay
