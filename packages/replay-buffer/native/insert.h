// What adding rows does to slots, flags, priorities and counters. Both back ends follow these rules.
#pragma once

#include "fields.h"

namespace replay {

// Where new rows go: the `count` slots from the cursor on.
struct InsertRange {
  RingState before;
  int32_t count;

  WL_HD RingState after() const { return before.after_adding(count); }

  // The slot of the new row of this rank, unless later ones would overwrite it.
  WL_HD int32_t slot_of(int32_t rank) const {
    if (rank < 0 || rank < count - before.capacity) return kSkipRow;
    return (static_cast<uint32_t>(before.cursor) + rank) % before.capacity;
  }
};

// Some consecutive rows of an add. Row numbers count from `first_row`.
struct AddChunk {
  Ring ring;
  int32_t first_row, rows;
  wl::Optional<wl::Column<const uint8_t>> keep;
  float* largest;  // Priorities::largest, or null without priorities
  per_tree::Tree tree;

  // With one environment, the kept rows go in consecutive slots. With several, the others leave gaps.
  WL_HD bool compacts() const { return keep && ring.envs == 1; }
  WL_HD bool is_left_out(int64_t row) const { return keep && row < rows && keep[first_row + row] == 0; }

  // Writes the flags of a row's slot, and returns the change in the number of gaps. A row that is left out
  // cuts off the episode at the row before it, which may belong to an earlier add.
  WL_HD int write_flags(const InsertRange& range, int32_t row, int32_t slot) const {
    const bool left_out = is_left_out(row);
    if (left_out && row < ring.envs) {
      const int32_t age = ring.envs - 1 - row;
      const bool survives = age < range.before.size && age < ring.capacity - range.count;
      if (survives) ring.slot_flags[range.before.slot_aged(age)] |= kCutOff;
    }
    if (slot < 0) return 0;
    const bool was_gap = ring.envs > 1 && ring.is_gap(slot);
    ring.slot_flags[slot] = left_out ? kGap : is_left_out(int64_t{row} + ring.envs) ? kCutOff : 0;
    return left_out - was_gap;
  }

  // Call from one thread, once every other has read the counters and the largest priorities.
  WL_HD void advance(const InsertRange& range) const {
    ring.set_state(range.after());
    const int64_t end = int64_t{range.before.cursor} + range.count;
    if (!largest || end < ring.capacity) return;
    largest[1] = end < 2 * int64_t{ring.capacity} ? largest[0] : 0;
    largest[0] = 0;
  }

  // The largest priority of the last two passes round the ring, or 1 if neither stored any.
  WL_HD float entry_priority() const {
    const float recent = largest ? wl::larger(largest[0], largest[1]) : 0;
    return recent > 0 ? recent : 1;
  }
};

// The rule for the tree's leaves after an add. A row gets the entry priority once it can be drawn.
template <bool may_have_gaps>
struct NewRowPriority {
  const AddChunk& chunk;
  RingState after;
  int32_t added, pending, changed;
  float priority;

  WL_HD NewRowPriority(const AddChunk& chunk, const InsertRange& range, float priority)
      : chunk(chunk),
        after(range.after()),
        added(range.count),
        pending(chunk.ring.pending_rows()),
        changed(wl::smaller<int64_t>(int64_t{added} + pending, after.size)),
        priority(priority) {}

  WL_HD int32_t first_slot() const { return after.slot_aged(wl::larger(changed, 1) - 1); }

  WL_HD float operator()(int32_t slot, float current) const {
    const int32_t age = after.age_of(slot);
    if (age >= changed) return current;
    return age < pending || (may_have_gaps && is_gap(slot, age)) ? 0.0f : priority;
  }

 private:
  // Other blocks are still writing the flags of the new rows.
  WL_HD bool is_gap(int32_t slot, int32_t age) const {
    return age < added ? chunk.is_left_out(added - 1 - age) : chunk.ring.is_gap(slot);
  }
};

// Calls visit(rule). One environment never has gaps, and gets a rule whose code is half as long.
template <class Visit>
WL_HD void visit_priority_rule(const AddChunk& chunk, const InsertRange& range, float priority,
                               const Visit& visit) {
  if (chunk.ring.envs == 1) return visit(NewRowPriority<false>(chunk, range, priority));
  visit(NewRowPriority<true>(chunk, range, priority));
}

}  // namespace replay
