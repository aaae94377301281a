// Which slots hold rows, and how old they are.
//
// Rows arrive in time order, one per environment in turn, and the capacity is a multiple of the number of
// environments. An environment's next step therefore always lies `envs` slots further on. To keep that true,
// a row that `keep` leaves out of a step of several environments still takes its slot, as a gap. So does one
// in a buffer with frames.
#pragma once

#include <per-tree/native/tree.h>

namespace replay {

using per_tree::kNoSlot;

enum Counter { kWritten, kCursor, kSize, kSamples, kGaps, kCounters };

// The bits of a slot's flags.
inline constexpr uint8_t kCutOff = 1;  // the environment's next row does not continue this one
inline constexpr uint8_t kGap = 2;     // the slot holds no row

// The ring at one moment.
struct RingState {
  uint64_t written;  // rows ever added; clear() does not reset it
  int32_t cursor, size, capacity;

  // 0 for the newest row. A slot holds a row if its age is below the size.
  WL_HD int32_t age_of(int32_t slot) const { return cursor - 1 - slot + (slot < cursor ? 0 : capacity); }
  WL_HD int32_t slot_aged(int32_t age) const { return age_of(age); }

  // For a number below twice the capacity.
  WL_HD int32_t wrapped(uint32_t slot) const { return wl::smaller<uint32_t>(slot, slot - capacity); }

  // The branch saves most callers a division.
  WL_HD int32_t slot_after_cursor(int32_t rows) const {
    const uint32_t end = static_cast<uint32_t>(cursor) + rows;
    if (rows > capacity) [[unlikely]]
      return end % capacity;
    return wrapped(end);
  }

  WL_HD RingState after_adding(int32_t rows) const {
    return {written + rows, slot_after_cursor(rows),
            static_cast<int32_t>(wl::smaller<int64_t>(int64_t{size} + rows, capacity)), capacity};
  }
};

template <class Word, class Byte>
struct RingOf {
  wl::Span<Word> counters;
  wl::Span<Byte> slot_flags;
  int32_t capacity, envs;
  int32_t length;  // of a sequence, in steps; 1 without sequences
  bool leaves_gaps;
  WL_FIELDS(counters, slot_flags, capacity, envs, length, leaves_gaps)

  void check() const {
    wl::require(counters.size == kCounters && slot_flags.size == capacity && capacity > 0 && envs > 0 &&
                    capacity % envs == 0 && length > 0 && length <= capacity / envs &&
                    (leaves_gaps || envs == 1),
                "needs the ring of a ReplayBuffer");
  }

  // The number of newest rows that cannot be drawn yet, because no whole sequence starts at them.
  WL_HD int32_t pending_rows() const { return (length - 1) * envs; }

  // The values are clamped, so that even a forged state file cannot lead out of bounds.
  WL_HD RingState state() const {
    return {counters[kWritten], static_cast<int32_t>(wl::smaller<uint64_t>(counters[kCursor], capacity - 1)),
            static_cast<int32_t>(wl::smaller<uint64_t>(counters[kSize], capacity)), capacity};
  }

  WL_HD uint64_t gaps() const { return leaves_gaps ? counters[kGaps] : 0; }
  WL_HD bool is_gap(int32_t slot) const { return slot_flags[slot] & kGap; }

  WL_HD void set_state(const RingState& state) const {
    counters[kWritten] = state.written;
    counters[kCursor] = state.cursor;
    counters[kSize] = state.size;
  }

  WL_HD int32_t steps_later(int32_t slot, int32_t steps) const {
    const uint32_t later = static_cast<uint32_t>(slot) + steps * envs;
    return later < static_cast<uint32_t>(capacity) ? later : later - capacity;
  }

  WL_HD int32_t step_before(int32_t slot) const { return slot - envs + (slot < envs ? capacity : 0); }
};

using Ring = RingOf<uint64_t, uint8_t>;
using ConstRing = RingOf<const uint64_t, const uint8_t>;

// The state that a prioritized buffer has in addition to its rows.
struct Priorities {
  per_tree::Storage tree;
  wl::Span<float> largest;  // the largest priority stored in this pass round the ring, then the last's
  // With sequences: minus the priority that each row was added with, kept until it can be drawn, or +0.
  wl::Optional<wl::Span<float>> deferred;
  WL_FIELDS(tree, largest, deferred)

  void check(int32_t capacity) const {
    tree.check();
    wl::require(tree.capacity == capacity && largest.size == 2 && (!deferred || deferred.size == capacity),
                "needs the priorities of a ReplayBuffer");
  }
};

}  // namespace replay
