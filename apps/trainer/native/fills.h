// Where an order sent at each snapshot would fill, and what holding its position would earn.
#pragma once

#include "market.h"

namespace trainer {

struct LocateFills {
  SeriesTable series;
  Span<const uint8_t> fills_in_force;  // for each series: 1 to fill on the book in force, 0 on the next row
  Span<const int64_t> times, untils, exchange_times, exchange_untils;
  int64_t latency;
  Span<int32_t> fills;
  WL_FIELDS(series, fills_in_force, times, untils, exchange_times, exchange_untils, latency, fills)

  void check() const {
    series.check();
    require(fills_in_force.size == series.ends.size, "needs one rule of fills per series");
    for (const int64_t rows : {untils.size, exchange_times.size, exchange_untils.size, fills.size}) {
      require(rows == times.size, "every tensor must have one row per snapshot");
    }
    require(latency >= 0, "latency must not be negative");
  }

  // The first row from `row` on whose exchange time is after `time`, or `end`.
  WL_HD int64_t first_after(int64_t row, int64_t end, int64_t time) const {
    // Most fills are a few rows on, so widen the search from here.
    int64_t reach = 1;
    while (row + reach < end && exchange_times[row + reach] <= time) reach *= 2;
    return first_above(exchange_times, row, wl::smaller(row + reach, end), time);
  }

  WL_HD void operator()(int64_t row) const {
    const int64_t owner = series.series_of(row), end = series.ends[owner];
    const int64_t arrival = times[row] + wl::smaller(latency, INT64_MAX - times[row]);
    const int64_t next = first_after(row, end, fills_in_force[owner] ? arrival : arrival - 1);
    // The book in force is the last snapshot, unless the exchange had moved on to a state that is not one.
    if (fills_in_force[owner] && arrival < exchange_untils[next - 1]) {
      fills[row] = static_cast<int32_t>(next - 1);
      return;
    }
    // A snapshot that ends before the next one starts was followed by a one-sided or crossed book.
    const bool valid = next < end && (next == row || untils[next - 1] == times[next]);
    fills[row] = static_cast<int32_t>(valid ? next : ~(next - 1));
  }
};

// What rewards are measured in: the volatility over one interval between decisions.
WL_HD double reward_unit(float sigma, int64_t interval) {
  return sigma * sqrt(static_cast<double>(interval));
}

// Columns of `terms`, in units of reward.
enum Term : int {
  kGain,        // the mid's change from this fill to the next
  kQuoted,      // the cost of a round trip, as it looks when the order is sent
  kNextQuoted,  // the same at the next decision
  kTerms,
};

struct ComputeTerms {
  Market market;
  Span<const float> sigmas;
  Span<const int32_t> fills;
  int64_t interval;
  Matrix<float> terms;
  WL_FIELDS(market, sigmas, fills, interval, terms)

  void check() const {
    market.check(fills.size);
    require(sigmas.size == fills.size && terms.rows == fills.size && terms.cols == kTerms,
            "sigmas or terms have the wrong shape");
    require(interval > 0, "interval must be positive");
  }

  WL_HD float quoted(int64_t owner, int64_t row) const {
    const double round_trip = market.cost(owner, row, 1) + market.cost(owner, row, -1);
    return static_cast<float>(round_trip / reward_unit(sigmas[row], interval));
  }

  WL_HD void operator()(int64_t row) const {
    const int64_t owner = market.series.series_of(row);
    const int64_t next = wl::smaller<int64_t>(row + interval, market.series.ends[owner] - 1);
    const double gain = market.mid(owner, fill_row(fills[next])) - market.mid(owner, fill_row(fills[row]));
    terms(row, kGain) = static_cast<float>(gain / reward_unit(sigmas[row], interval));
    terms(row, kQuoted) = quoted(owner, row);
    terms(row, kNextQuoted) = quoted(owner, next);
  }
};

void locate_fills(const wl::Stream& stream, const LocateFills& arguments);
void compute_terms(const wl::Stream& stream, const ComputeTerms& arguments);

}  // namespace trainer
