// The policy's world: what it sees, and what an action earns. Positions and actions are numbered 0, 1 and 2
// for short, flat and long.
#pragma once

#include <warpline/philox.h>

#include "fills.h"

namespace trainer {

inline constexpr int kPositions = 3;

// A forecaster's view of some snapshots.
struct ForecastState {
  Matrix<const float> hidden, logits;
  Column<const float> quoted;
  WL_FIELDS(hidden, logits, quoted)

  // A dead market's cost can be hundreds of times its volatility, which would swamp the other inputs.
  static constexpr float kMaxQuoted = 10;

  void check(const Matrix<float>& states) const {
    require(logits.rows == hidden.rows && quoted.size == hidden.rows,
            "a forecast's parts must have equal rows");
    require(states.cols >= hidden.cols + logits.cols + 1 + kPositions, "states are too narrow");
  }

  // A state is the hidden vector, the logits, the quoted cost, a flag for each position, and zeros to pad it.
  WL_HD float state(int64_t row, int64_t column, int position) const {
    if (column < hidden.cols) return hidden(row, column);
    column -= hidden.cols;
    if (column < logits.cols) return logits(row, column);
    column -= logits.cols;
    if (column == 0) return wl::smaller(quoted[row], kMaxQuoted);
    return column - 1 == position;
  }
};

// A state for each snapshot, holding a position drawn at random.
struct Observe {
  ForecastState forecast;
  wl::RandomState counter;
  Span<int32_t> positions;
  Matrix<float> states;
  WL_FIELDS(forecast, counter, positions, states)

  void check() const {
    forecast.check(states);
    require(states.rows == forecast.hidden.rows && positions.size == states.rows, "needs a state a snapshot");
  }

  WL_HD void operator()(int64_t index) const {
    const int64_t row = index / states.cols, column = index % states.cols;
    int position = 0;
    if (column >= forecast.hidden.cols) position = static_cast<int>(counter.draws().below(row, kPositions));
    states(row, column) = forecast.state(row, column, position);
    if (column == states.cols - 1) positions[row] = position;
  }

  WL_HD void finish() const { counter.advance(); }
};

// Three states for each snapshot, one for each position, so that a backtest can look up whichever it holds.
struct ObserveAll {
  ForecastState forecast;
  Matrix<float> states;
  WL_FIELDS(forecast, states)

  void check() const {
    forecast.check(states);
    require(states.rows == forecast.hidden.rows * kPositions, "needs three states a snapshot");
  }

  WL_HD void operator()(int64_t index) const {
    const int64_t row = index / states.cols, column = index % states.cols;
    states(row, column) = forecast.state(row / kPositions, column, row % kPositions);
  }
};

// Fills each order, and writes its reward and the state at the next decision.
struct EnvironmentStep {
  Market market;
  int64_t interval;
  // These three are of the snapshots at which the orders are sent.
  Matrix<const float> terms;
  Span<const float> sigmas;
  Span<const int32_t> fills;
  Span<const int32_t> positions, actions;
  ForecastState next;
  Span<float> rewards;
  Matrix<float> next_states;
  WL_FIELDS(market, interval, terms, sigmas, fills, positions, actions, next, rewards, next_states)

  void check() const {
    market.check(market.quotes.rows);
    next.check(next_states);
    require(terms.cols == kTerms, "terms have the wrong columns");
    for (const int64_t rows : {terms.rows, sigmas.size, fills.size, positions.size, actions.size,
                               next.hidden.rows, next_states.rows}) {
      require(rows == rewards.size, "every tensor must have one row per order");
    }
  }

  // The lots that change hands: none, unless a valid book holds the whole order.
  WL_HD int traded(int64_t row) const {
    const int lots = actions[row] - positions[row];
    return lots != 0 && fills[row] >= 0 && market.holds(fills[row], lots) ? lots : 0;
  }

  WL_HD float paid(int64_t row, int lots) const {
    if (lots == 0) return 0;
    const double cost = market.cost(market.series.series_of(fills[row]), fills[row], lots);
    return fabsf(static_cast<float>(lots)) * static_cast<float>(cost / reward_unit(sigmas[row], interval));
  }

  WL_HD void operator()(int64_t index) const {
    const int64_t row = index / next_states.cols, column = index % next_states.cols;
    const int lots = column < next.hidden.cols ? 0 : traded(row), after = positions[row] + lots;
    next_states(row, column) = next.state(row, column, after);
    if (column != next_states.cols - 1) return;
    rewards[row] = static_cast<float>(after - 1) * terms(row, kGain) - paid(row, lots);
  }
};

void observe(const wl::Stream& stream, const Observe& arguments);
void observe_all(const wl::Stream& stream, const ObserveAll& arguments);
void environment_step(const wl::Stream& stream, const EnvironmentStep& arguments);

}  // namespace trainer
