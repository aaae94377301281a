// Adds rows to the ring, and empties it.
#pragma once

#include "fields.h"

namespace replay {

struct Add {
  Ring ring;
  std::vector<Field<wl::AnyOutput, wl::AnyInput>> fields;
  int32_t rows;
  wl::Optional<wl::Column<const uint8_t>> keep;
  wl::Optional<Priorities> priorities;
  WL_FIELDS(ring, fields, rows, keep, priorities)

  void check() const {
    ring.check();
    check_fields(fields, ring, rows);
    wl::require(rows % ring.envs == 0, "needs a row for each environment");
    wl::require(!keep || (keep.size == rows && ring.envs == 1),
                "needs one keep flag a row, and one environment");
    if (priorities) priorities.check(ring.capacity);
  }
};

// The arrival of `kept` rows.
struct Arrival {
  Position before;
  int32_t kept;

  // Where the kept row of this rank goes, unless later ones would overwrite it.
  WL_HD int32_t slot_of(int32_t rank) const {
    if (rank < kept - before.capacity) return kSkipRow;
    return (static_cast<uint32_t>(before.cursor) + rank) % before.capacity;
  }
};

// The rule for the tree's leaves after an arrival. A row gets the largest priority once it can be drawn.
struct Welcome {
  Position after;
  int32_t unripe, changed;
  float largest;

  WL_HD Welcome(const Arrival& arrival, int32_t unripe, float largest)
      : after(arrival.before.after_adding(arrival.kept)),
        unripe(unripe),
        changed(wl::smaller<int64_t>(int64_t{arrival.kept} + unripe, after.size)),
        largest(largest) {}

  WL_HD int32_t first_slot() const { return after.slot_aged(wl::larger(changed, 1) - 1); }

  WL_HD float operator()(int32_t slot, float held) const {
    const int32_t age = after.age_of(slot);
    return age >= changed ? held : age >= unripe ? largest : 0.0f;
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
  }

  WL_HD void finish() const {
    ring.counters[kCursor] = ring.counters[kSize] = ring.counters[kSamples] = 0;
    if (priorities) priorities.largest[0] = 1;
  }
};

void add(const wl::Stream& stream, const Add& arguments);
void clear(const wl::Stream& stream, const Clear& arguments);

}  // namespace replay
