// The policy's world: what it sees, and what an action earns. Positions and actions are numbered 0, 1 and 2
// for short, flat and long.
#pragma once

#include <warpline/philox.h>

#include "fills.h"

namespace trainer {

inline constexpr int kPositions = 3;

// A forecaster's view of some snapshots.
struct Outlook {
  Matrix<const float> hidden, logits;
  Column<const float> quoted;
  WL_FIELDS(hidden, logits, quoted)

  // A dead market's cost can be hundreds of times its volatility, which would swamp the other inputs.
  static constexpr float kMostQuoted = 10;

  void check(const Matrix<float>& states) const {
    require(logits.rows == hidden.rows && quoted.size == hidden.rows,
            "an outlook's parts must have equal rows");
    require(states.cols >= hidden.cols + logits.cols + 1 + kPositions, "states are too narrow");
  }

  // A state is the hidden vector, the logits, the quoted cost, a flag for each position, and zeros to pad it.
  WL_HD float state(int64_t row, int64_t column, int position) const {
    if (column < hidden.cols) return hidden(row, column);
    column -= hidden.cols;
    if (column < logits.cols) return logits(row, column);
    column -= logits.cols;
    if (column == 0) return wl::smaller(quoted[row], kMostQuoted);
    return column - 1 == position;
  }
};

// A state for each snapshot, holding a position drawn at random.
struct Observe {
  Outlook outlook;
  wl::RandomState counter;
  Span<int32_t> positions;
  Matrix<float> states;
  WL_FIELDS(outlook, counter, positions, states)

  void check() const {
    outlook.check(states);
    require(states.rows == outlook.hidden.rows && positions.size == states.rows, "needs a state a snapshot");
  }

  WL_HD void operator()(int64_t index) const {
    const int64_t row = index / states.cols, column = index % states.cols;
    int position = 0;
    if (column >= outlook.hidden.cols) position = static_cast<int>(counter.draws().below(row, kPositions));
    states(row, column) = outlook.state(row, column, position);
    if (column == states.cols - 1) positions[row] = position;
  }

  WL_HD void finish() const { counter.advance(); }
};

// Three states for each snapshot, one for each position, so that a backtest can look up whichever it holds.
struct ObserveAll {
  Outlook outlook;
  Matrix<float> states;
  WL_FIELDS(outlook, states)

  void check() const {
    outlook.check(states);
    require(states.rows == outlook.hidden.rows * kPositions, "needs three states a snapshot");
  }

  WL_HD void operator()(int64_t index) const {
    const int64_t row = index / states.cols, column = index % states.cols;
    states(row, column) = outlook.state(row / kPositions, column, row % kPositions);
  }
};

// Fills each order, and writes its reward and the state at the next decision.
struct Settle {
  Matrix<const float> terms;
  Span<const int32_t> positions, actions;
  Outlook next;
  Span<float> rewards;
  Matrix<float> next_states;
  WL_FIELDS(terms, positions, actions, next, rewards, next_states)

  void check() const {
    next.check(next_states);
    require(terms.cols == kTerms, "terms have the wrong columns");
    for (const int64_t rows :
         {terms.rows, positions.size, actions.size, next.hidden.rows, next_states.rows}) {
      require(rows == rewards.size, "every tensor must have a row an order");
    }
  }

  WL_HD void operator()(int64_t index) const {
    const int64_t row = index / next_states.cols, column = index % next_states.cols;
    const float cost = terms(row, kCost);
    const int before = positions[row], after = cost == cost ? actions[row] : before;
    next_states(row, column) = next.state(row, column, after);
    if (column != 0) return;
    const float paid = after == before ? 0 : fabsf(static_cast<float>(after - before)) * cost;
    rewards[row] = static_cast<float>(after - 1) * terms(row, kGain) - paid;
  }
};

void observe(const wl::Stream& stream, const Observe& arguments);
void observe_all(const wl::Stream& stream, const ObserveAll& arguments);
void settle(const wl::Stream& stream, const Settle& arguments);

}  // namespace trainer
