// What adding rows does to slots, flags, priorities and counters. Both back ends follow these rules.
#pragma once

#include "add.h"

namespace replay {

// Every block counts the keep flags for itself, so an add that compacts its rows goes in chunks.
inline constexpr int kMaxCompactedRows = 4096;

// All that an add reads before it changes anything.
struct InsertRange {
  RingState before;
  int32_t count;  // the new rows go in this many slots from the cursor on
  bool has_gaps;
  float entry_priority;

  WL_HD RingState after() const { return before.after_adding(count); }

  // The slot of the new row of this rank, unless later ones would overwrite it.
  WL_HD int32_t slot_of(int32_t rank) const {
    return rank < count - before.capacity ? kSkipRow : before.slot_after_cursor(rank);
  }
};

// Some consecutive rows of an add. Row numbers count from `first_row`. In a chunk that compacts, ranks[row]
// is the number of rows kept before that one.
struct AddChunk {
  Ring ring;
  int32_t first_row, rows;
  wl::Optional<wl::Column<const uint8_t>> keep;

  // Whether the kept rows go in consecutive slots.
  WL_HD bool compacts() const { return keep && !ring.leaves_gaps; }
  WL_HD bool is_left_out(int64_t row) const { return keep && row < rows && keep[first_row + row] == 0; }

  WL_HD InsertRange range() const { return {ring.state(), rows, ring.gaps() != 0, 0}; }

  // The slot that a row takes, even if only as a gap.
  WL_HD int32_t slot_of(const InsertRange& range, const uint16_t* ranks, int32_t row) const {
    if (!compacts()) return range.slot_of(row);
    return is_left_out(row) ? kSkipRow : range.slot_of(ranks[row]);
  }

  WL_HD int32_t row_of_rank(const uint16_t* ranks, int32_t rank) const {
    if (!compacts()) return rank;
    int32_t row = 0;
    WL_NO_UNROLL
    for (int32_t step = kMaxCompactedRows / 2; step > 0; step /= 2) {
      if (row + step < rows && ranks[row + step] <= rank) row += step;
    }
    return row;
  }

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
    const bool was_gap = range.has_gaps && ring.is_gap(slot);
    ring.slot_flags[slot] = left_out ? kGap : is_left_out(int64_t{row} + ring.envs) ? kCutOff : 0;
    return left_out - was_gap;
  }
};

// The part of an add that only a prioritized buffer has.
struct AddPriorities {
  float* largest = nullptr;  // as in Priorities, and null without them
  float* deferred = nullptr;
  wl::Optional<Errors> errors;
  per_tree::Tree tree;

  // The largest priority of the last two passes round the ring, or 1 if neither stored any.
  WL_HD float entry_priority() const {
    const float recent = wl::larger(largest[0], largest[1]);
    return recent > 0 ? recent : 1;
  }

  // Call from one thread, once every other has read the entry priority.
  WL_HD void advance(const InsertRange& range) const {
    const int64_t end = int64_t{range.before.cursor} + range.count;
    if (end < range.before.capacity) return;
    largest[1] = end < 2 * int64_t{range.before.capacity} ? largest[0] : 0;
    largest[0] = 0;
  }
};

// The rule for the tree's leaves after an add. A row gets its priority once it can be drawn.
struct NewRowPriority {
  const AddChunk& chunk;
  const AddPriorities& priorities;
  const uint16_t* ranks;
  const wl::Faults& faults;
  InsertRange range;
  RingState after = range.after();
  int32_t pending = chunk.ring.pending_rows();
  int32_t changed = wl::smaller<int64_t>(int64_t{range.count} + pending, after.size);

  WL_HD per_tree::SlotRange slots() const { return {after.slot_aged(wl::larger(changed, 1) - 1), changed}; }

  WL_HD float operator()(int32_t slot) const {
    const int32_t age = after.age_of(slot);
    if (is_gap(slot, age)) return 0;
    const float negated = negated_priority(slot, age);
    if (age < pending) return 0;
    return wl::bit_cast<uint32_t>(negated) != 0 ? -negated : range.entry_priority;
  }

 private:
  // Other blocks are still writing the flags of the new rows.
  WL_HD bool is_gap(int32_t slot, int32_t age) const {
    if (!chunk.ring.leaves_gaps) return false;
    return age < range.count ? chunk.is_left_out(range.count - 1 - age) : chunk.ring.is_gap(slot);
  }

  // Minus the priority that a row was added with, or +0.
  WL_HD float negated_priority(int32_t slot, int32_t age) const {
    if (age >= range.count) return priorities.deferred ? priorities.deferred[slot] : 0.0f;
    float negated = 0;
    if (priorities.errors) {
      const int32_t row = chunk.row_of_rank(ranks, range.count - 1 - age);
      const float error = priorities.errors.values[int64_t{chunk.first_row} + row];
      if (!wl::is_finite(error)) faults.raise(wl::Fault::td_error_not_finite, slot);
      negated = wl::bit_cast<float>(wl::bit_cast<uint32_t>(priorities.errors.formula(error)) | 1u << 31);
    }
    if (age < pending && priorities.deferred) priorities.deferred[slot] = negated;
    return negated;
  }
};

}  // namespace replay
