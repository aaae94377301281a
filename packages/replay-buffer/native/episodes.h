// Where episodes start and end.
#pragma once

#include <algorithm>
#include <vector>

#include "ring.h"

namespace replay {

inline constexpr int kMaxBoundaries = 4;

// A scalar field that marks episodes. It comes as its place among the operation's fields, since an operation
// that writes a tensor cannot take it a second time.
struct Flag {
  int32_t field;
  bool marks_start;  // set on an episode's first row, instead of its last
  bool is_inverted;  // zero where it applies
  WL_FIELDS(field, marks_start, is_inverted)

  wl_dtype dtype;
  const uint8_t* values;

  WL_HD bool applies(int32_t slot) const {
    return (wl::load_as<float>(values, dtype, slot) != 0) != is_inverted;
  }
};

struct Episodes {
  wl::Optional<Flag> terminated;
  wl::List<Flag, kMaxBoundaries> boundaries;  // where episodes are cut off
  WL_FIELDS(terminated, boundaries)

  template <class Field>
  void check(const std::vector<Field>& fields, const Ring& ring) const {
    const auto is_column = [&](const Flag& flag) {
      return static_cast<size_t>(flag.field) < fields.size() &&
             fields[flag.field].ring.size() == ring.capacity;
    };
    wl::require((!terminated || is_column(terminated)) && std::ranges::all_of(boundaries, is_column),
                "needs scalar fields as flags");
  }

  // Gives the flags their fields' memory.
  template <class Field>
  void bind(const std::vector<Field>& fields) {
    const auto bind_flag = [&](Flag& flag) {
      flag.dtype = fields[flag.field].ring.dtype;
      flag.values = fields[flag.field].ring.data;
    };
    if (terminated) bind_flag(terminated);
    std::for_each_n(boundaries.items, boundaries.size, bind_flag);
  }

  WL_HD bool is_terminated(int32_t slot) const { return terminated && terminated.applies(slot); }

  // Whether the episode stops at this row for any reason but a termination. At an environment's newest row
  // the answer means nothing, and is not needed: a draw stops there anyway.
  WL_HD bool is_cut_off(const Ring& ring, int32_t slot) const {
    const uint8_t own_flags = ring.slot_flags[slot];
    bool found = false;
    for (const Flag& flag : boundaries) found |= flag.applies(ring.steps_later(slot, flag.marks_start));
    return found | (own_flags & kCutOff);
  }

  // Whether the ring holds no earlier row of this row's episode.
  WL_HD bool is_first(const Ring& ring, const RingState& now, int32_t slot) const {
    const int32_t before = ring.step_before(slot);
    return (now.age_of(slot) >= now.size - ring.envs) | ring.is_gap(before) | is_terminated(before) |
           is_cut_off(ring, before);
  }
};

}  // namespace replay
