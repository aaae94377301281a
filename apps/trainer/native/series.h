// All series lie end to end in one run of rows. These find the way around it.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace trainer {

using wl::Column;
using wl::Matrix;
using wl::require;
using wl::Span;

// The first index in [from, to) that passes `test`, or `to`. Every index after one that passes must pass too.
template <class Test>
WL_HD int64_t first_where(int64_t from, int64_t to, Test test) {
  while (from < to) {
    const int64_t middle = (from + to) / 2;
    if (test(middle)) {
      to = middle;
    } else {
      from = middle + 1;
    }
  }
  return from;
}

// The first index in [from, to) whose value is above `bound`, or `to`. The values ascend.
template <class T>
WL_HD int64_t first_above(const Span<const T>& values, int64_t from, int64_t to, T bound) {
  return first_where(from, to, [&](int64_t index) { return values[index] > bound; });
}

// Prices are stored as whole steps, whose size any row of the data may set. Kernels measure them in ticks,
// whose size is set by a series' opening rows alone, so that no result depends on a later row.
struct SeriesTable {
  Span<const int32_t> ends;  // one past each series' last row
  Span<const double> steps_per_tick;
  Span<const double> origins;  // the price that is stored as 0, in ticks
  Span<const double> fees;     // per unit traded, in ticks
  double fee_rate;             // a share of the value traded
  WL_FIELDS(ends, steps_per_tick, origins, fees, fee_rate)

  void check() const {
    for (const int64_t size : {steps_per_tick.size, origins.size, fees.size}) {
      require(size > 0 && size == ends.size, "every tensor must have one row per series");
    }
  }

  WL_HD int64_t series_of(int64_t row) const {
    return first_above(ends, 0, ends.size - 1, static_cast<int32_t>(row));
  }
  WL_HD int64_t start(int64_t series) const { return series == 0 ? 0 : ends[series - 1]; }
};

// The best bid and ask, in ticks.
struct Quote {
  double bid, ask;

  WL_HD double mid() const { return (bid + ask) / 2; }
  WL_HD double spread() const { return ask - bid; }
};

// An entry of `fills` is the row at which an order fills, with its bits inverted if no valid book is there.
WL_HD int32_t fill_row(int32_t fill) {
  return fill < 0 ? ~fill : fill;
}

// For each series: its first row in a range of time, one past its last, and one past the last whose order
// would fill before that last row.
struct FindSpans {
  SeriesTable series;
  Span<const int64_t> times;
  Span<const int32_t> fills;
  uint64_t from, to;
  int64_t warmup;
  Matrix<int32_t> spans;
  WL_FIELDS(series, times, fills, from, to, warmup, spans)

  void check() const {
    series.check();
    require(fills.size == times.size, "needs one fill per snapshot");
    require(spans.rows == series.ends.size && spans.cols == 3, "spans must have three columns per series");
  }

  WL_HD void operator()(int64_t index) const {
    const int64_t end = series.ends[index];
    const int64_t warm = wl::smaller(series.start(index) + warmup, end);
    const int64_t first = first_above(times, warm, end, static_cast<int64_t>(from - 1));
    const int64_t last = first_above(times, first, end, static_cast<int64_t>(to - 1));
    spans(index, 0) = first;
    spans(index, 1) = last;
    spans(index, 2) = first_where(first, last, [&](int64_t row) { return fill_row(fills[row]) >= last - 1; });
  }
};

void find_spans(const wl::Stream& stream, const FindSpans& arguments);

}  // namespace trainer
