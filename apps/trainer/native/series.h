// All series lie end to end in one run of rows. These find the way around it.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace trainer {

using wl::Column;
using wl::Matrix;
using wl::require;
using wl::Span;

// The first index in [from, to) whose value is above `bound`, or `to`. The values ascend.
template <class T>
WL_HD int64_t first_above(const Span<const T>& values, int64_t from, int64_t to, T bound) {
  while (from < to) {
    const int64_t middle = (from + to) / 2;
    if (values[middle] > bound) {
      to = middle;
    } else {
      from = middle + 1;
    }
  }
  return from;
}

struct SeriesTable {
  Span<const int32_t> ends;  // one past each series' last row
  Span<const double> fees;   // in ticks of each series
  WL_FIELDS(ends, fees)

  void check() const { require(ends.size > 0 && fees.size == ends.size, "needs an end and a fee a series"); }

  WL_HD int64_t series_of(int64_t row) const {
    return first_above(ends, 0, ends.size - 1, static_cast<int32_t>(row));
  }
  WL_HD int64_t start(int64_t series) const { return series == 0 ? 0 : ends[series - 1]; }
};

// A row of the `quotes` matrix, in ticks.
struct Quote {
  double bid, ask;

  WL_HD double mid() const { return (bid + ask) / 2; }
  WL_HD double spread() const { return ask - bid; }
};

WL_HD Quote quote_at(const Matrix<const int32_t>& quotes, int64_t row) {
  return {static_cast<double>(quotes(row, 0)), static_cast<double>(quotes(row, 1))};
}

// For each series: its first row in a range of time, one past its last, and one past the last whose order
// would fill before that last row.
struct FindSpans {
  SeriesTable series;
  Span<const int64_t> times;
  uint64_t from, to;
  int64_t latency, warmup;
  Matrix<int32_t> spans;
  WL_FIELDS(series, times, from, to, latency, warmup, spans)

  void check() const {
    series.check();
    require(spans.rows == series.ends.size && spans.cols == 3, "spans must have three columns a series");
  }

  WL_HD void operator()(int64_t index) const {
    const int64_t end = series.ends[index];
    const int64_t warm = wl::smaller(series.start(index) + warmup, end);
    const int64_t first = first_above(times, warm, end, static_cast<int64_t>(from - 1));
    const int64_t last = first_above(times, first, end, static_cast<int64_t>(to - 1));
    spans(index, 0) = first;
    spans(index, 1) = last;
    spans(index, 2) = first == last ? first : first_above(times, first, last, times[last - 1] - latency - 1);
  }
};

void find_spans(const wl::Stream& stream, const FindSpans& arguments);

}  // namespace trainer
