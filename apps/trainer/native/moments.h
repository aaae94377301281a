// The mean of each column over spans of rows, and its squared deviations: what a fold's scaling and base
// rates are made of.
#pragma once

#include "series.h"

namespace trainer {

struct MeasureMoments {
  Matrix<const float> values;
  Matrix<const int32_t> spans;  // a first row, and one past the last
  Matrix<double> means, squares;
  WL_FIELDS(values, spans, means, squares)

  void check() const {
    require(spans.cols == 2, "spans must have two columns");
    for (const auto& result : {means, squares}) {
      require(result.rows == spans.rows && result.cols == values.cols, "needs a result a span and column");
    }
  }

  WL_HD void operator()(int64_t index, const wl::Faults& faults) const {
    const int64_t span = index / values.cols, column = index % values.cols;
    const int64_t from = spans(span, 0), to = spans(span, 1);
    if (from < 0 || to <= from || to > values.rows) return faults.raise(wl::Fault::index_out_of_range, span);
    // Measured from the first value, so that a constant column has no deviation at all.
    const double origin = values(from, column);
    double total = 0, total_square = 0;
    for (int64_t row = from; row < to; ++row) {
      const double offset = values(row, column) - origin;
      total += offset;
      total_square += offset * offset;
    }
    const double mean = total / static_cast<double>(to - from);
    means(span, column) = origin + mean;
    squares(span, column) = wl::larger(total_square - total * mean, 0.0);
  }
};

void measure_moments(const wl::Stream& stream, const MeasureMoments& arguments);

}  // namespace trainer
