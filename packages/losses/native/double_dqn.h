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

  // The target network's value of the action that the online network chooses. It is NaN if any of the online
  // values is.
  WL_HD float next_value(Index row) const {
    float best = row_of(next_q, row)[0], value = row_of(next_target_q, row)[0];
    WL_NO_UNROLL
    for (Index action = 1; action < static_cast<Index>(next_q.cols); ++action) {
      const float candidate = row_of(next_q, row)[action], its_value = row_of(next_target_q, row)[action];
      const bool wins = candidate > best || candidate != candidate;
      best = wins ? candidate : best;
      value = wins ? its_value : value;
    }
    return best == best ? value : kNaN;
  }

  // Stores one row's gradient and TD error, and returns its weighted loss.
  WL_HD float run_row(const Samples& samples, Index row, float scale, const Faults& faults) const {
    const Index action = entry_of(actions, row), choices = samples.input.cols;
    const float reward = entry_of(rewards, row), weight = samples.weight_of(row);
    const float row_discount = discounts ? entry_of(discounts, row) : discount;
    const bool is_action = action < choices;
    const float taken = row_of(samples.input, row)[is_action ? action : 0], future = next_value(row);
    // A terminal step has no future reward, whatever the networks give for its next state.
    const float target = row_discount == 0 ? reward : reward + row_discount * future;
    const float td_error = is_action ? target - taken : 0;
    if (!is_action) faults.raise(Fault::index_out_of_range, row);
    if (td_errors) entry_of(td_errors, row) = td_error;
    const LossAndGradient result = huber_of(-td_error, delta);
    WL_NO_UNROLL
    for (Index col = 0; col < choices; ++col) {
      samples.store_gradient(row, col, col == action ? scale * weight * result.derivative : 0);
    }
    return weight * result.loss;
  }
};

}  // namespace wl::losses
