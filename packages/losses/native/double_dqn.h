// The TD loss of double DQN (van Hasselt, Guez and Silver, 2016).
#pragma once

#include "huber.h"

namespace wl::losses {

struct DoubleDqn {
  Matrix<const float> next_q, next_target_q;
  Column<const int32_t> actions;
  Column<const float> rewards;
  Optional<Column<const float>> discounts;
  Optional<Column<float>> td_errors;
  float discount, delta;
  WL_FIELDS(next_q, next_target_q, actions, rewards, discounts, td_errors, discount, delta)

  void check(const Samples& samples) const {
    require(all_fit_indices(next_q, next_target_q, actions, rewards, discounts, td_errors), kTooLarge);
    const int64_t rows = samples.input.rows;
    require(same_shape(next_q, samples.input) && same_shape(next_target_q, samples.input) && next_q.cols > 0,
            "nextQ and nextTargetQ must have the shape of q");
    require(actions.size == rows && rewards.size == rows && (!discounts || discounts.size == rows) &&
                (!td_errors || td_errors.size == rows),
            "actions, rewards, discounts and tdErrors must have one element per row of q");
  }

  struct Choice {
    float value;
    Index action;
  };

  // NaN wins, so that it is not hidden. Of equal values, the lower action wins.
  struct Better {
    WL_HD Choice operator()(Choice a, Choice b) const {
      return (a.value > b.value) | (a.value != a.value) | ((a.value == b.value) & (a.action < b.action)) ? a
                                                                                                         : b;
    }
  };

  // A thread takes the actions first, first + step and so on. It writes nothing unless it `writes`.
  struct Share {
    Index first, step;
    bool writes;
  };

  static constexpr int kLoads = 4;

  WL_HD Choice best_of(const float* values, const Share& share) const {
    const Index actions = next_q.cols;
    Choice best{-kInfinity, ~0u};
    WL_NO_UNROLL
    for (Index first = share.first; first < actions; first += kLoads * share.step) {
      Choice loaded[kLoads];
      WL_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const Index action = first + load * share.step;
        loaded[load] = {action < actions ? values[action] : -kInfinity, action};
      }
      WL_UNROLL
      for (const Choice& choice : loaded) best = Better{}(best, choice);
    }
    return best;
  }

  // The share that writes stores the gradient of the action taken and the TD error, and returns the weighted
  // loss. The rest of the gradient is the caller's. best_of_all(choice) gives the best of all the shares'
  // choices.
  template <class BestOfAll>
  WL_HD float run_row(const Samples& samples, Index row, const Share& share, const BestOfAll& best_of_all,
                      float scale, const Faults& faults) const {
    const Index action = entry_of(actions, row), choices = samples.input.cols;
    const float reward = entry_of(rewards, row), weight = samples.weight_of(row);
    const float row_discount = discounts ? entry_of(discounts, row) : discount;
    const Choice own = best_of(row_of(next_q, row), share);
    const bool is_action = action < choices;
    const float taken = row_of(samples.input, row)[is_action ? action : 0];
    // The target network evaluates the action that the online network chooses.
    const Choice best = best_of_all(own);
    const float future = best.value == best.value ? row_of(next_target_q, row)[best.action] : kNaN;
    // A terminal step has no future reward, whatever the networks give for its next state.
    const float target = row_discount == 0 ? reward : reward + row_discount * future;
    const float td_error = is_action ? target - taken : 0;
    if (!share.writes) return 0;
    const LossAndGradient result = huber_of(-td_error, delta);
    if (is_action) samples.store_gradient(row, action, scale * weight * result.derivative);
    if (!is_action) faults.raise(Fault::index_out_of_range, row);
    if (td_errors) entry_of(td_errors, row) = td_error;
    return weight * result.loss;
  }
};

}  // namespace wl::losses
