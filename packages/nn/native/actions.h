// Greedy and epsilon-greedy action selection, with one thread per row of action values.
#pragma once

#include <warpline/philox.h>
#include <warpline/stream.h>

#include "schedule.h"

namespace wl::nn {

struct Argmax {
  Matrix<const float> values;
  Column<int32_t> actions;
  Optional<Column<float>> gaps;
  WL_FIELDS(values, actions, gaps)

  void check() const {
    require(values.cols > 0 && values.cols <= INT32_MAX, "values must have from 1 to 2^31 - 1 columns");
    require(actions.size == values.rows && (!gaps || gaps.size == values.rows),
            "actions and gaps must have one element per row");
  }

  // Ties go to the lower index, and NaN ranks lowest.
  WL_HD static bool beats(float value, float other) {
    return value > other || (other != other && value == value);
  }

  WL_HD int32_t best_of(int64_t row) const {
    int32_t action = 0;
    float best = values(row, 0), second = kNaN;
    for (int32_t col = 1; col < values.cols; ++col) {
      const float value = values(row, col);
      if (beats(value, best)) {
        second = best;
        best = value;
        action = col;
      } else if (beats(value, second)) {
        second = value;
      }
    }
    if (gaps) gaps[row] = values.cols == 1 ? 0 : best - second;
    return action;
  }

  WL_HD void operator()(int64_t row) const { actions[row] = best_of(row); }
};

struct EpsilonGreedy {
  Argmax greedy;
  Schedule epsilon;
  RandomState counter;
  WL_FIELDS(greedy, epsilon, counter)

  void check() const { greedy.check(); }

  // -Infinity masks an action. NaN ranks below it, so it is not valid either.
  WL_HD static bool is_valid(float value) { return value > -kInfinity; }

  // The row must have a valid action.
  WL_HD int32_t random_valid_action(int64_t row, const Draws& draws) const {
    const float* values = greedy.values.row(row);
    int32_t valid = 0;
    for (int32_t col = 0; col < greedy.values.cols; ++col) valid += is_valid(values[col]);
    uint64_t to_skip = draws.below(2 * row + 1, valid);
    for (int32_t col = 0;; ++col) {
      if (is_valid(values[col]) && to_skip-- == 0) return col;
    }
  }

  WL_HD void operator()(int64_t row, const Faults& faults) const {
    const Draws draws = counter.draws();
    const float probability = epsilon.at(draws.call);
    if (!(probability >= 0 && probability <= 1)) faults.raise(Fault::value_out_of_range);
    const int32_t best = greedy.best_of(row);
    const bool has_valid = is_valid(greedy.values(row, best));
    if (!has_valid) faults.raise(Fault::nothing_to_draw, row);
    const bool explores = has_valid && probability <= 1 && draws.uniform(2 * row) < probability;
    greedy.actions[row] = explores ? random_valid_action(row, draws) : best;
  }

  WL_HD void finish() const { counter.advance(); }
};

void argmax(const Stream& stream, const Argmax& arguments);
void epsilon_greedy(const Stream& stream, const EpsilonGreedy& arguments);

}  // namespace wl::nn
