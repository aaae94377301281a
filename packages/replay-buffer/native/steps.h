// Follows one environment from a drawn slot, for sequences and n-step returns.
#pragma once

#include <algorithm>

#include "fields.h"

namespace replay {

// A drawn slot, and how many steps from it on are written and belong to its episode, up to the number that a
// batch needs.
struct Draw {
  int32_t slot;
  int32_t steps;
  bool terminated;  // on the last of those steps
};

struct Returns {
  wl::AnyInput rewards;
  double gamma;
  wl::Span<float> returns, discounts;
  WL_FIELDS(rewards, gamma, returns, discounts)
};

struct Sequences {
  wl::Span<int32_t> lengths;
  wl::Span<float> mask;
  WL_FIELDS(lengths, mask)
};

// A field that shows where episodes are cut off.
struct Boundary {
  wl::AnyInput flags;
  bool marks_start;  // set on an episode's first row, instead of its last
  bool is_inverted;  // zero where it applies
  WL_FIELDS(flags, marks_start, is_inverted)
};

inline constexpr int kMaxBoundaries = 4;

struct StepOptions {
  int32_t n;  // 1 without n-step returns
  wl::Optional<wl::AnyInput> terminated;
  wl::List<Boundary, kMaxBoundaries> boundaries;
  wl::Optional<Returns> n_step;
  wl::Optional<Sequences> sequences;
  WL_FIELDS(n, terminated, boundaries, n_step, sequences)

  void check(const Ring& ring, int64_t draws) const {
    const auto is_column = [&](const wl::AnyInput& field) {
      return field.contiguous() && field.size() == ring.capacity;
    };
    const int64_t rows = draws * ring.length;
    wl::require(n > 0 && (!terminated || is_column(terminated)) &&
                    std::ranges::all_of(boundaries, is_column, &Boundary::flags) &&
                    (!n_step || (is_column(n_step.rewards) && n_step.returns.size == rows &&
                                 n_step.discounts.size == rows)) &&
                    (!sequences || (sequences.lengths.size == draws && sequences.mask.size == rows)),
                "needs a batch of this buffer");
  }

  WL_HD bool is_multi_step() const { return n_step || sequences; }

  static WL_HD bool is_set(const wl::AnyInput& flags, int32_t slot) {
    return wl::load_as<float>(flags.data, flags.dtype, slot) != 0;
  }

  WL_HD bool is_terminated(int32_t slot) const { return terminated && is_set(terminated, slot); }

  // Whether the episode stops at this row for any reason but a termination. At an environment's newest row
  // the answer means nothing, and is not needed: a draw stops there anyway.
  WL_HD bool is_cut_off(const Ring& ring, int32_t slot) const {
    const uint8_t own_flags = ring.slot_flags[slot];
    bool found = false;
    for (const Boundary& boundary : boundaries) {
      found |= is_set(boundary.flags, ring.steps_later(slot, boundary.marks_start)) != boundary.is_inverted;
    }
    return found | (own_flags & kCutOff);
  }

  // The most steps that a draw of this slot can use: those that it needs, up to the write cursor.
  WL_HD int32_t max_steps(const Ring& ring, const RingState& now, int32_t slot) const {
    return wl::smaller<int64_t>(int64_t{ring.length} + n - 1, now.age_of(slot) / ring.envs + 1);
  }

  // The steps of the n-step return that starts `step` steps into a draw.
  WL_HD int32_t horizon(const Draw& draw, int32_t step) const { return wl::smaller(n, draw.steps - step); }

  WL_HD int32_t slot_of(const Ring& ring, const Draw& draw, int32_t step, bool from_last_step) const {
    if (draw.slot < 0) return kSkipRow;
    if (step >= draw.steps) return kZeroRow;
    return ring.steps_later(draw.slot, from_last_step ? step + horizon(draw, step) - 1 : step);
  }

  // Writes the mask, length, return and discount of one step of draw number `index`.
  WL_HD void write_step_outputs(const Ring& ring, const Draw& draw, int64_t index, int32_t step) const {
    const int64_t row = index * ring.length + step;
    if (sequences) {
      sequences.mask[row] = step < draw.steps;
      if (step == 0) sequences.lengths[index] = wl::smaller(draw.steps, ring.length);
    }
    if (!n_step) return;
    const int32_t count = horizon(draw, step);
    double sum = 0, discount = 1;
    for (int32_t later = step; later < step + count; ++later) {
      const int32_t slot = ring.steps_later(draw.slot, later);
      const double reward = wl::load_as<double>(n_step.rewards.data, n_step.rewards.dtype, slot);
      sum += wl::rounded_product(discount, reward);
      discount *= n_step.gamma;
    }
    const bool is_over = count <= 0 || (draw.terminated && step + count == draw.steps);
    n_step.returns[row] = static_cast<float>(sum);
    n_step.discounts[row] = is_over ? 0.0f : static_cast<float>(discount);
  }
};

}  // namespace replay
