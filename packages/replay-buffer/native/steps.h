// Follows one environment from a drawn slot, for sequences and n-step returns.
#pragma once

#include "frames.h"

namespace replay {

// A drawn slot, and how many steps from it on are written and belong to its episode, up to the number that a
// batch needs.
struct Draw {
  int32_t slot;
  int32_t length;  // the most steps that its sequence may have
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

struct StepOptions {
  int32_t n;  // 1 without n-step returns
  Episodes episodes;
  wl::Optional<Returns> n_step;
  wl::Optional<Sequences> sequences;
  wl::Optional<ConstFrames> frames;
  WL_FIELDS(n, episodes, n_step, sequences, frames)

  void check(const Ring& ring, int64_t draws) const {
    const int64_t rows = draws * ring.length;
    wl::require(n > 0 && (sequences || ring.length == 1) &&
                    (!n_step || (n_step.rewards.contiguous() && n_step.rewards.size() == ring.capacity &&
                                 n_step.returns.size == rows && n_step.discounts.size == rows)) &&
                    (!sequences || (sequences.lengths.size == draws && sequences.mask.size == rows)),
                "needs a batch of this buffer");
    if (frames) frames.check(ring);
  }

  // Whether a draw must find where its episode ends.
  WL_HD bool looks_ahead() const { return n_step || sequences; }

  // The most steps that a draw of this slot can use: those that it needs, up to the write cursor.
  WL_HD int32_t max_steps(const wl::Divisor& envs, const RingState& now, const Draw& draw) const {
    return wl::smaller(static_cast<uint32_t>(draw.length) + n - 1, envs.divide(now.age_of(draw.slot)) + 1);
  }

  // The steps of the n-step return that starts `step` steps into a draw.
  WL_HD int32_t horizon(const Draw& draw, int32_t step) const {
    return step < draw.length ? wl::smaller(n, draw.steps - step) : 0;
  }

  WL_HD int32_t slot_of(const Ring& ring, const Draw& draw, int32_t step, bool from_last_step) const {
    const int32_t steps = horizon(draw, step);
    const int32_t slot = ring.steps_later(draw.slot, from_last_step ? step + steps - 1 : step);
    return draw.slot < 0 ? kSkipRow : steps <= 0 ? kZeroRow : slot;
  }

  // Writes the mask, length, return and discount of one step of draw number `index`.
  WL_HD void write_step_outputs(const Ring& ring, const Draw& draw, int64_t index, int32_t step) const {
    const int64_t row = index * ring.length + step;
    const int32_t count = horizon(draw, step);
    if (sequences) {
      sequences.mask[row] = count > 0;
      if (step == 0) sequences.lengths[index] = wl::smaller(draw.steps, draw.length);
    }
    if (!n_step) return;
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
