// Where an order sent at each snapshot would fill, and on what terms.
#pragma once

#include "series.h"

namespace trainer {

// Columns of `terms`, in units of the volatility over one interval.
enum Term : int {
  kGain,        // the mid's change from this fill to the next
  kCost,        // half the spread at the fill, plus the fee; NaN if the order cannot fill
  kQuoted,      // the cost of a round trip, as it looks when the order is sent
  kNextQuoted,  // the same at the next decision
  kTerms,
};

struct ComputeFills {
  SeriesTable series;
  Span<const int64_t> times, untils;
  Matrix<const int32_t> quotes;
  Span<const float> sigmas;
  int64_t latency, interval;
  // The last valid snapshot at the time of the fill. Its bits are inverted if a one-sided or crossed book, or
  // the series' end, has come since.
  Span<int32_t> fills;
  Matrix<float> terms;
  WL_FIELDS(series, times, untils, quotes, sigmas, latency, interval, fills, terms)

  void check() const {
    series.check();
    for (const int64_t rows : {untils.size, quotes.rows, sigmas.size, fills.size, terms.rows}) {
      require(rows == times.size, "every tensor must have a row a snapshot");
    }
    require(quotes.cols == 2 && terms.cols == kTerms, "quotes or terms have the wrong columns");
    require(latency >= 0 && interval > 0, "latency and interval must not be negative");
  }
};

struct LocateFill : ComputeFills {
  WL_HD void operator()(int64_t row) const {
    const int64_t end = series.ends[series.series_of(row)];
    const int64_t arrival = times[row] + wl::smaller(latency, INT64_MAX - times[row]);
    // Most fills are a few rows on, so widen the search from here.
    int64_t reach = 1;
    while (row + reach < end && times[row + reach] <= arrival) reach *= 2;
    const auto fill =
        static_cast<int32_t>(first_above(times, row, wl::smaller(row + reach, end), arrival) - 1);
    fills[row] = arrival < untils[fill] ? fill : ~fill;
  }
};

struct PriceFill : ComputeFills {
  WL_HD Quote filled(int64_t row) const {
    return quote_at(quotes, fills[row] < 0 ? ~fills[row] : fills[row]);
  }
  WL_HD double unit(int64_t row) const { return sigmas[row] * sqrt(static_cast<double>(interval)); }

  WL_HD float quoted(int64_t row, double fee) const {
    return static_cast<float>((quote_at(quotes, row).spread() + 2 * fee) / unit(row));
  }

  WL_HD void operator()(int64_t row) const {
    const int64_t owner = series.series_of(row);
    const int64_t next = wl::smaller<int64_t>(row + interval, series.ends[owner] - 1);
    const double fee = series.fees[owner];
    const Quote fill = filled(row);
    terms(row, kGain) = static_cast<float>((filled(next).mid() - fill.mid()) / unit(row));
    terms(row, kCost) = fills[row] < 0 ? wl::kNaN : static_cast<float>((fill.spread() / 2 + fee) / unit(row));
    terms(row, kQuoted) = quoted(row, fee);
    terms(row, kNextQuoted) = quoted(next, fee);
  }
};

void compute_fills(const wl::Stream& stream, const ComputeFills& arguments);

}  // namespace trainer
