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

  const uint8_t* values;
  int32_t bytes;
  uint64_t nonzero_bits;  // all of an element's, but for the sign of a float

  // A bit for each of the slots at which it applies. Their loads overlap.
  template <int count>
  WL_HD uint32_t applies(const int32_t (&slots)[count]) const {
    const auto read = [&]<class T>(T) {
      uint32_t found = 0;
      WL_UNROLL
      for (int item = 0; item < count; ++item) {
        const bool is_set = reinterpret_cast<const T*>(values)[slots[item]] & static_cast<T>(nonzero_bits);
        found |= (is_set != is_inverted) << item;
      }
      return found;
    };
    if (bytes == 1) return read(uint8_t{});
    if (bytes == 4) return read(uint32_t{});
    return bytes == 2 ? read(uint16_t{}) : read(uint64_t{});
  }
};

// A bit for each of some rows. At an environment's newest row `cut_off` means nothing, and is not needed: a
// draw stops there anyway.
struct Endings {
  uint32_t terminated;
  uint32_t cut_off;  // the episode stops there for any other reason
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
      const wl_dtype dtype = fields[flag.field].ring.dtype;
      const bool is_float = dtype == WL_F32 || dtype == WL_F64 || dtype == WL_BF16 || dtype == WL_F16;
      flag.bytes = wl::dtype_bytes(dtype);
      flag.nonzero_bits = UINT64_MAX >> (64 - 8 * flag.bytes + is_float);
      flag.values = fields[flag.field].ring.data;
    };
    if (terminated) bind_flag(terminated);
    std::for_each_n(boundaries.items, boundaries.size, bind_flag);
  }

  // A row is cut off by any of `stops` among its slot's flags, too.
  template <int count>
  WL_HD Endings endings(const Ring& ring, const int32_t (&slots)[count], uint8_t stops = kCutOff) const {
    uint8_t own_flags[count];
    WL_UNROLL
    for (int item = 0; item < count; ++item) own_flags[item] = ring.slot_flags[slots[item]];
    Endings found{terminated ? terminated.applies(slots) : 0, 0};
    WL_NO_UNROLL
    for (const Flag& flag : boundaries) {
      int32_t marked[count];
      WL_UNROLL
      for (int item = 0; item < count; ++item) marked[item] = ring.steps_later(slots[item], flag.marks_start);
      found.cut_off |= flag.applies(marked);
    }
    WL_UNROLL
    for (int item = 0; item < count; ++item) found.cut_off |= ((own_flags[item] & stops) != 0) << item;
    return found;
  }

  // Whether the ring holds no earlier row of this row's episode.
  WL_HD bool is_first(const Ring& ring, const RingState& now, int32_t slot) const {
    const Endings before = endings<1>(ring, {ring.step_before(slot)}, kCutOff | kGap);
    return (now.age_of(slot) >= now.size - ring.envs) | before.terminated | before.cut_off;
  }
};

}  // namespace replay
