// What follows each snapshot, at each horizon.
#pragma once

#include "series.h"

namespace trainer {

inline constexpr int kMostHorizons = 16;
inline constexpr int kLabelsPerHorizon = 5;

struct ComputeLabels {
  SeriesTable series;
  Matrix<const int32_t> quotes;
  Span<const float> sigmas;
  wl::List<int32_t, kMostHorizons> horizons;
  int32_t return_bins;
  double bins_per_unit;
  // Five groups, each with a column a horizon: direction, long and short profitable, long and short size.
  // NaN masks a label.
  Matrix<float> labels;
  Matrix<int32_t> bins;  // from 0 to 2 return_bins; -1 where the horizon leaves the series
  WL_FIELDS(series, quotes, sigmas, horizons, return_bins, bins_per_unit, labels, bins)

  void check() const {
    series.check();
    require(quotes.rows == sigmas.size && quotes.cols == 2, "needs a quote a row");
    require(labels.rows == sigmas.size && labels.cols == kLabelsPerHorizon * horizons.size,
            "labels must have five columns a horizon");
    require(bins.rows == sigmas.size && bins.cols == horizons.size, "bins must have a column a horizon");
  }

  WL_HD void operator()(int64_t row) const {
    const int64_t owner = series.series_of(row);
    for (int column = 0; column < horizons.size; ++column) {
      if (row + horizons[column] < series.ends[owner]) {
        label(row, column, series.fees[owner]);
      } else {
        for (int group = 0; group < kLabelsPerHorizon; ++group) at(row, group, column) = wl::kNaN;
        bins(row, column) = -1;
      }
    }
  }

  WL_HD float& at(int64_t row, int group, int column) const {
    return labels(row, group * horizons.size + column);
  }

  WL_HD void label(int64_t row, int column, double fee) const {
    const Quote now = quote_at(quotes, row), later = quote_at(quotes, row + horizons[column]);
    const double unit = sigmas[row] * sqrt(static_cast<double>(horizons[column]));
    const double move = later.mid() - now.mid();
    const double long_result = later.bid - now.ask - 2 * fee, short_result = now.bid - later.ask - 2 * fee;
    // An unchanged mid is masked. Calling it a fall would reward predicting activity, not direction.
    at(row, 0, column) = move == 0 ? wl::kNaN : move > 0;
    at(row, 1, column) = long_result > 0;
    at(row, 2, column) = short_result > 0;
    at(row, 3, column) = static_cast<float>(asinh(long_result / unit));
    at(row, 4, column) = static_cast<float>(asinh(short_result / unit));
    const double bin = round(bins_per_unit * move / unit), last = return_bins;
    bins(row, column) = static_cast<int32_t>(wl::smaller(wl::larger(bin, -last), last) + last);
  }
};

void compute_labels(const wl::Stream& stream, const ComputeLabels& arguments);

}  // namespace trainer
