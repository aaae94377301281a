// How far from the mid an order fills, once it has walked through the book's levels.
#pragma once

#include "book.h"

namespace trainer {

// A position is -1, 0 or 1 lots, so an order buys or sells one lot or two. `slippage` has a column for each.
inline constexpr int kOrders = 4;

WL_HD int order_column(int lots) {
  return lots < 0 ? lots + 2 : lots + 1;
}

struct MeasureSlippage {
  Chunk chunk;
  double lot_size;
  // The distance from the mid to the order's mean price, in ticks. Its sign bit is set if the book holds less
  // than the order, and what is missing is then priced at the deepest level.
  Matrix<float> slippage;
  WL_FIELDS(chunk, lot_size, slippage)

  void check() const {
    chunk.check();
    require(lot_size > 0, "the size of a lot must be positive");
    require(slippage.rows == chunk.count() && slippage.cols == kOrders, "slippage has the wrong shape");
  }

  WL_HD void operator()(int64_t row) const {
    for (int lots = -2; lots <= 2; ++lots) {
      if (lots != 0) slippage(row, order_column(lots)) = walk(chunk.at(row), lots);
    }
  }

  WL_HD float walk(const Book& book, int lots) const {
    // Sizes are rounded to floats, and a level of 0.7 must still fill an order of 0.7.
    constexpr double kRounding = 1e-6;
    const bool buys = lots > 0;
    const float* sizes = buys ? book.ask_size : book.bid_size;
    const double size = lot_size * (buys ? lots : -lots);
    double distance = book.quote().spread() / 2, unfilled = size - sizes[0];
    for (int level = 1; level < kLevels && unfilled > kRounding * size; ++level) {
      const double step = buys ? book.ask_depth(level) - book.ask_depth(level - 1)
                               : book.bid_depth(level) - book.bid_depth(level - 1);
      distance += unfilled / size * step;
      unfilled -= sizes[level];
    }
    return static_cast<float>(unfilled > kRounding * size ? -distance : distance);
  }
};

void measure_slippage(const wl::Stream& stream, const MeasureSlippage& arguments);

}  // namespace trainer
