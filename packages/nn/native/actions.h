// The best action of each row of values, or now and then a random one.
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
    require(actions.size == values.rows && (!gaps || gaps.size == values.rows), "needs one output a row");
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

  WL_HD void operator()(int64_t row, const Faults& faults) const {
    const Draws draws = counter.draws();
    const float share = epsilon.at(draws.call);
    if (!(share >= 0 && share <= 1)) faults.raise(Fault::value_out_of_range);
    const int32_t best = greedy.best_of(row);
    const bool explores = share <= 1 && draws.uniform(2 * row) < share;
    greedy.actions[row] =
        explores ? static_cast<int32_t>(draws.below(2 * row + 1, greedy.values.cols)) : best;
  }

  WL_HD void finish() const { counter.advance(); }
};

void argmax(const Stream& stream, const Argmax& arguments);
void epsilon_greedy(const Stream& stream, const EpsilonGreedy& arguments);

}  // namespace wl::nn
