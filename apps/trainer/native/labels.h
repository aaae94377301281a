// What follows each snapshot, at each horizon.
#pragma once

#include "market.h"

namespace trainer {

inline constexpr int kMaxHorizons = 16;
inline constexpr int kLabelsPerHorizon = 5;

struct ComputeLabels {
  Market market;
  Span<const float> sigmas;
  wl::List<int32_t, kMaxHorizons> horizons;
  int32_t return_bins;
  double bins_per_unit;
  // Five groups, each with a column a horizon: direction, long and short profitable, long and short size.
  // NaN masks a label.
  Matrix<float> labels;
  Matrix<int32_t> bins;  // from 0 to 2 return_bins; -1 where the horizon leaves the series
  WL_FIELDS(market, sigmas, horizons, return_bins, bins_per_unit, labels, bins)

  void check() const {
    market.check(sigmas.size);
    require(labels.rows == sigmas.size && labels.cols == kLabelsPerHorizon * horizons.size,
            "labels must have five columns a horizon");
    require(bins.rows == sigmas.size && bins.cols == horizons.size, "bins must have a column a horizon");
  }

  WL_HD void operator()(int64_t row) const {
    const int64_t owner = market.series.series_of(row);
    for (int column = 0; column < horizons.size; ++column) {
      if (row + horizons[column] < market.series.ends[owner]) {
        label(owner, row, column);
      } else {
        for (int group = 0; group < kLabelsPerHorizon; ++group) at(row, group, column) = wl::kNaN;
        bins(row, column) = -1;
      }
    }
  }

  WL_HD float& at(int64_t row, int group, int column) const {
    return labels(row, group * horizons.size + column);
  }

  // The result of buying (1) or selling (-1) one lot, and closing it at a later row. Fees come off last, so
  // that a move which only just covers them is exactly no profit.
  WL_HD double round_trip(int64_t owner, int64_t row, int64_t later, int lots) const {
    const double move = market.mid(owner, later) - market.mid(owner, row);
    const double before_fees = lots * move - market.distance(row, lots) - market.distance(later, -lots);
    return before_fees - (market.fee(owner, row, lots) + market.fee(owner, later, -lots));
  }

  WL_HD void label(int64_t owner, int64_t row, int column) const {
    const int64_t later = row + horizons[column];
    const double unit = sigmas[row] * sqrt(static_cast<double>(horizons[column]));
    const double move = market.mid(owner, later) - market.mid(owner, row);
    const double long_result = round_trip(owner, row, later, 1);
    const double short_result = round_trip(owner, row, later, -1);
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
