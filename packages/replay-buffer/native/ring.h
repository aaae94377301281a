// Which slots hold rows, and how old they are.
//
// Rows arrive in time order, one for each environment in turn, and the capacity is a multiple of the number
// of environments. So an environment's next step always lies `envs` slots further round the ring.
// To keep it so, a row that `keep` leaves out of a step of several environments still takes its slot, as a
// gap.
#pragma once

#include <per-tree/native/tree.h>

namespace replay {

using per_tree::kNoSlot;

enum Counter { kWritten, kCursor, kSize, kSamples, kGaps, kCounters };

// The bits of a slot's flags.
inline constexpr uint8_t kCutOff = 1;  // the environment's next row does not continue this one
inline constexpr uint8_t kGap = 2;     // the slot holds no row

// The ring at one moment.
struct Position {
  uint64_t written;  // rows ever added; clear() leaves it be
  int32_t cursor, size, capacity;

  // 0 for the newest row. A slot holds a row if its age is below the size.
  WL_HD int32_t age_of(int32_t slot) const { return cursor - 1 - slot + (slot < cursor ? 0 : capacity); }
  WL_HD int32_t slot_aged(int32_t age) const { return age_of(age); }

  WL_HD Position after_adding(int32_t rows) const {
    const uint32_t end = static_cast<uint32_t>(cursor) + rows;
    return {written + rows, static_cast<int32_t>(end % capacity),
            static_cast<int32_t>(wl::smaller<int64_t>(int64_t{size} + rows, capacity)), capacity};
  }
};

template <class Word, class Byte>
struct RingOf {
  wl::Span<Word> counters;
  wl::Span<Byte> slot_flags;
  int32_t capacity, envs;
  int32_t length;  // of a sequence, in steps; 1 without sequences
  WL_FIELDS(counters, slot_flags, capacity, envs, length)

  void check() const {
    wl::require(counters.size == kCounters && slot_flags.size == capacity && capacity > 0 && envs > 0 &&
                    capacity % envs == 0 && length > 0 && length <= capacity / envs,
                "needs the ring of a ReplayBuffer");
  }

  // The newest rows start no whole sequence yet, so they cannot be drawn.
  WL_HD int32_t unripe_rows() const { return (length - 1) * envs; }

  // Clamped, so that not even a made-up state file leads out of bounds.
  WL_HD Position position() const {
    return {counters[kWritten], static_cast<int32_t>(wl::smaller<uint64_t>(counters[kCursor], capacity - 1)),
            static_cast<int32_t>(wl::smaller<uint64_t>(counters[kSize], capacity)), capacity};
  }

  WL_HD uint64_t gaps() const { return envs > 1 ? counters[kGaps] : 0; }
  WL_HD bool is_gap(int32_t slot) const { return slot_flags[slot] & kGap; }

  WL_HD void move_to(const Position& position) const {
    counters[kWritten] = position.written;
    counters[kCursor] = position.cursor;
    counters[kSize] = position.size;
  }

  WL_HD int32_t steps_later(int32_t slot, int32_t steps) const {
    const uint32_t later = static_cast<uint32_t>(slot) + steps * envs;
    return later < static_cast<uint32_t>(capacity) ? later : later - capacity;
  }
};

using Ring = RingOf<uint64_t, uint8_t>;
using ConstRing = RingOf<const uint64_t, const uint8_t>;

// What a prioritized buffer has beside its rows.
struct Priorities {
  per_tree::Storage tree;
  wl::Span<float> largest;  // that updates stored in this pass of the cursor round the ring, and in the last
  WL_FIELDS(tree, largest)

  void check(int32_t capacity) const {
    tree.check();
    wl::require(tree.capacity == capacity && largest.size == 2, "needs the priorities of a ReplayBuffer");
  }
};

}  // namespace replay
