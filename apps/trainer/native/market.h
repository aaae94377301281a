// The prices and costs that every snapshot offers, in ticks.
#pragma once

#include <math.h>

#include "slippage.h"

namespace trainer {

struct Market {
  SeriesTable series;
  Matrix<const int32_t> quotes;
  Matrix<const float> slippage;
  WL_FIELDS(series, quotes, slippage)

  void check(int64_t rows) const {
    series.check();
    require(quotes.rows == rows && slippage.rows == rows, "needs quotes and slippage for every snapshot");
    require(quotes.cols == 2 && slippage.cols == kOrders, "quotes or slippage have the wrong columns");
  }

  // `owner` is the row's series.
  WL_HD double mid(int64_t owner, int64_t row) const {
    return (static_cast<double>(quotes(row, 0)) + quotes(row, 1)) / 2 / series.steps_per_tick[owner];
  }

  WL_HD bool holds(int64_t row, int lots) const { return !signbit(slippage(row, order_column(lots))); }

  // These three are per unit traded.
  WL_HD double distance(int64_t row, int lots) const { return fabsf(slippage(row, order_column(lots))); }

  WL_HD double fee(int64_t owner, int64_t row, int lots) const {
    const double price = series.origins[owner] + mid(owner, row) + (lots > 0 ? 1 : -1) * distance(row, lots);
    return series.fees[owner] + series.fee_rate * fabs(price);
  }

  WL_HD double cost(int64_t owner, int64_t row, int lots) const {
    return distance(row, lots) + fee(owner, row, lots);
  }
};

}  // namespace trainer
