// Greedy and epsilon-greedy action selection.
#pragma once

#include <warpline/philox.h>
#include <warpline/stream.h>

#include "schedule.h"

namespace wl::nn {

// Values are ranked as integers, whose maximum takes one instruction. NaN ranks lowest, and both zeros are
// equal.
inline constexpr int32_t kNaNKey = INT32_MIN;

WL_HD int32_t rank_key(float value) {
  const int32_t bits = bit_cast<int32_t>(value), magnitude = bits & INT32_MAX;
  return magnitude > 0x7f800000 ? kNaNKey : bits < 0 ? -magnitude : magnitude;
}

WL_HD float value_of_key(int32_t key) {
  return key == kNaNKey ? kNaN : key < 0 ? -bit_cast<float>(-key) : bit_cast<float>(key);
}

// The keys of the two best values of some columns of a row. Ties go to the lower index.
struct Ranking {
  int32_t best, second, action;

  // Takes in a later column.
  WL_HD void add(int32_t key, int32_t col) {
    *this = {larger(best, key), larger(second, smaller(best, key)), key > best ? col : action};
  }

  WL_HD Ranking merged(const Ranking& other) const {
    const bool loses = (other.best > best) | ((other.best == best) & (other.action < action));
    return {larger(best, other.best), larger(larger(second, other.second), smaller(best, other.best)),
            loses ? other.action : action};
  }
};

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

  WL_HD const Matrix<const float>& ranked() const { return values; }

  WL_HD void write_gap(int64_t row, const Ranking& ranking) const {
    if (gaps) gaps[row] = values.cols == 1 ? 0 : value_of_key(ranking.best) - value_of_key(ranking.second);
  }

  // The best action takes no preparing.
  struct Call {};
  struct Plan {};
  WL_HD Call call() const { return {}; }
  WL_HD Plan plan(const Call&, int64_t) const { return {}; }

  WL_HD void choose(int64_t row, const Ranking& ranking, const Plan&, const Faults&) const {
    write_gap(row, ranking);
    actions[row] = ranking.action;
  }
};

struct EpsilonGreedy {
  Argmax greedy;
  Schedule epsilon;
  RandomState counter;
  WL_FIELDS(greedy, epsilon, counter)

  void check() const {
    greedy.check();
    epsilon.check(1);
  }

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

  WL_HD const Matrix<const float>& ranked() const { return greedy.values; }

  // What all rows share, and what a row can decide before its values have arrived.
  struct Call {
    Draws draws;
    float probability;
  };
  struct Plan : Call {
    bool explores;
  };

  WL_HD Call call() const {
    const Draws draws = counter.draws();
    return {draws, epsilon.at(draws.call)};
  }

  WL_HD Plan plan(const Call& call, int64_t row) const {
    return {call, call.probability <= 1 && call.draws.uniform(2 * row) < call.probability};
  }

  WL_HD void choose(int64_t row, const Ranking& ranking, const Plan& plan, const Faults& faults) const {
    if (!(plan.probability >= 0 && plan.probability <= 1)) faults.raise(Fault::value_out_of_range);
    greedy.write_gap(row, ranking);
    const bool has_valid = ranking.best > rank_key(-kInfinity);
    if (!has_valid) faults.raise(Fault::nothing_to_draw, row);
    greedy.actions[row] = has_valid && plan.explores ? random_valid_action(row, plan.draws) : ranking.action;
  }

  WL_HD void advance(const Call& call) const { counter[1] = call.draws.call + 1; }
};

void argmax(const Stream& stream, const Argmax& arguments);
void epsilon_greedy(const Stream& stream, const EpsilonGreedy& arguments);
void choose_on_cpu(const Stream& stream, const Argmax& choice);
void choose_on_cpu(const Stream& stream, const EpsilonGreedy& choice);

}  // namespace wl::nn
