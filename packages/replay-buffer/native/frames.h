// Stores each observation once, although it is part of several stacks and is also the row before's `next`.
//
// Such fields have a ring of frames, a little longer than the ring of rows. As there, an environment's next
// frame lies `envs` places further on. A row's observation and its next observation are consecutive frames,
// and so are the observations of an episode, which therefore takes one frame more than it has rows. Rows
// whose frames have been overwritten are dropped, whole steps at a time.
#pragma once

#include <per-tree/native/rewrite.h>

#include "episodes.h"
#include "fields.h"

namespace replay {

// Where a row's observation is.
struct alignas(8) FrameLink {
  uint32_t frame;
  uint16_t pass;     // counts the environment's passes round the ring of frames, and may wrap
  uint16_t history;  // how many of the frames before it belong to its stack
};

template <class Word>
struct FramesOf {
  wl::Span<Word> links;  // a FrameLink for each slot
  int32_t count;         // of frames, over all environments
  uint16_t max_stack;
  WL_FIELDS(links, count, max_stack)

  void check(const Ring& ring) const {
    wl::require(links.size == ring.capacity && ring.capacity / ring.envs >= 2 && ring.leaves_gaps &&
                    max_stack > 0 && count % ring.envs == 0 && count / ring.envs > max_stack + 1,
                "needs the frames of a ReplayBuffer");
  }

  // The values are clamped, so that even a forged state file cannot lead out of bounds.
  WL_HD FrameLink link(int32_t slot) const {
    const auto found = wl::bit_cast<FrameLink>(links[slot]);
    return {wl::smaller<uint32_t>(found.frame, count - 1), found.pass,
            wl::smaller<uint16_t>(found.history, max_stack - 1)};
  }

  // `steps` may be negative.
  WL_HD int32_t steps_later(const Ring& ring, uint32_t frame, int32_t steps) const {
    const uint32_t later = frame + steps * ring.envs + (steps < 0 ? count : 0);
    return wl::smaller<uint32_t>(later, later - count);
  }

  // The frame at a place in the stack of a slot's row, or kZeroRow. kSkipRow and kZeroRow stay as they are.
  WL_HD int32_t frame_in_stack(const Ring& ring, const FieldCopy& copy, int32_t slot, int place) const {
    const FrameLink own = link(wl::larger(slot, 0));
    const int back = copy.stack - 1 - place - (copy.content == Content::next_frames);
    const int32_t frame = steps_later(ring, own.frame, -wl::smaller<int>(back, own.history));
    return slot < 0 ? slot : (back > own.history) & copy.pads_with_zeros ? kZeroRow : frame;
  }
};

using ConstFrames = FramesOf<const uint64_t>;

// What is known of a new row before its frames are stored.
struct NewRow {
  int32_t slot;
  FrameLink before;  // of the environment's previous row
  bool is_gap, starts;
};

// Stores the frames of some steps whose other fields have just been added. Both back ends follow these rules.
struct AddFrames {
  Ring ring;
  FramesOf<uint64_t> frames;
  Episodes episodes;
  int32_t first_row, rows;  // fewer than the capacity, so the step before them is still in the ring
  per_tree::Tree tree;      // without leaves if there are no priorities

  // `row` counts from `first_row`.
  WL_HD NewRow new_row(const RingState& now, int32_t row) const {
    const int32_t age = rows - 1 - row, slot = now.slot_aged(age);
    const FrameLink before = frames.link(ring.step_before(slot));
    const FrameLink none{static_cast<uint32_t>(row % ring.envs), 0, 0};
    return {slot, age < now.size - ring.envs ? before : none, ring.is_gap(slot),
            episodes.is_first(ring, now, slot)};
  }

  // The frame that the row's observation must equal in order to continue the episode, or kSkipRow.
  WL_HD int32_t expected_frame(const NewRow& row) const {
    return row.is_gap || row.starts ? kSkipRow : frames.steps_later(ring, row.before.frame, 1);
  }

  // Where the row's next observation goes if it does continue. If not, the observation itself goes there. So
  // a GPU can write that frame while it compares.
  WL_HD int32_t likely_next_frame(const NewRow& row) const {
    return row.is_gap || row.starts ? kSkipRow : frames.steps_later(ring, row.before.frame, 2);
  }

  // A gap takes no frame. The first row of an episode skips the last `next` of the one before.
  WL_HD FrameLink link_of(const NewRow& row) const {
    FrameLink link = row.before;
    if (row.is_gap) return link;
    link.frame = frames.steps_later(ring, row.before.frame, row.starts ? 2 : 1);
    link.pass += link.frame < row.before.frame;
    link.history = row.starts ? 0 : wl::smaller<int>(link.history + 1, frames.max_stack - 1);
    return link;
  }

  WL_HD FrameLink write_link(const NewRow& row) const {
    const FrameLink link = link_of(row);
    frames.links[row.slot] = wl::bit_cast<uint64_t>(link);
    return link;
  }

  // The frame that a field of the row goes to, or kSkipRow.
  WL_HD int32_t target_of(const NewRow& row, const FrameLink& link, Content content) const {
    if (row.is_gap || (content == Content::frames_with_next && !row.starts)) return kSkipRow;
    return frames.steps_later(ring, link.frame, content == Content::next_frames);
  }

  // Whether a row has lost a frame, given the link of its environment's newest row.
  WL_HD bool is_stale(const FrameLink& old, const FrameLink& newest) const {
    const int64_t distance =
        int64_t{static_cast<uint16_t>(newest.pass - old.pass)} * frames.count + newest.frame - old.frame;
    return distance + (old.history + 1) * ring.envs >= frames.count;
  }

  // How many of an environment's oldest rows have.
  WL_HD uint32_t stale_steps(const RingState& now, int32_t env, const FrameLink& newest) const {
    uint32_t stale = 0;
    for (int32_t age = now.size - 1 - env; age >= ring.envs; age -= ring.envs, ++stale) {
      if (!is_stale(frames.link(now.slot_aged(age)), newest)) break;
    }
    return stale;
  }
};

// Removes the oldest rows. It is also the rule for the tree's leaves.
struct DropRows {
  const Ring& ring;
  RingState before;
  int32_t count;

  WL_HD per_tree::SlotRange slots() const { return {before.slot_aged(before.size - 1), count}; }

  // Returns 1 if the slot was a gap.
  WL_HD int clear_flags(int32_t index) const {
    const int32_t slot = before.slot_aged(before.size - 1 - index);
    const bool was_gap = ring.is_gap(slot);
    ring.slot_flags[slot] = 0;
    return was_gap;
  }

  WL_HD void shrink_ring() const { ring.counters[kSize] = before.size - count; }

  WL_HD float operator()(int32_t) const { return 0; }
};

void add_frames(const wl::Stream& stream, const AddFrames& add, const FieldCopies& copies);

}  // namespace replay
