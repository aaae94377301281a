// A chunk of one series' snapshots, as the order-book package delivers it.
#pragma once

#include "series.h"

namespace trainer {

inline constexpr int kLevels = 10;

// One snapshot. Prices are stored steps, best first.
struct Book {
  static constexpr double kMaxDepth = 1 << 20;

  const int32_t *bid_price, *ask_price;
  const float *bid_size, *ask_size;
  int64_t time;
  double steps_per_tick;

  WL_HD Quote quote() const { return {bid_price[0] / steps_per_tick, ask_price[0] / steps_per_tick}; }

  // How many ticks a level lies behind the best bid or ask. Stored prices are cut off at a distance that
  // later rows can change, so a stub quote is cut off sooner here.
  WL_HD double bid_depth(int level) const { return ticks_apart(bid_price[0], bid_price[level]); }
  WL_HD double ask_depth(int level) const { return ticks_apart(ask_price[0], ask_price[level]); }
  WL_HD double ticks_apart(double a, double b) const {
    return wl::smaller(fabs(a - b) / steps_per_tick, kMaxDepth);
  }

  WL_HD double best_size() const { return (double{bid_size[0]} + ask_size[0]) / 2; }
  // A locked book counts as half a tick wide, so that it has a logarithm.
  WL_HD double width() const { return wl::larger(quote().spread(), 0.5); }
};

// The last snapshot of a series' previous chunk.
struct KeptBook {
  int32_t bid_price[kLevels], ask_price[kLevels];
  float bid_size[kLevels], ask_size[kLevels];
  int64_t time;

  WL_HD Book view(double steps_per_tick) const {
    return {bid_price, ask_price, bid_size, ask_size, time, steps_per_tick};
  }

  WL_HD void keep(const Book& book) {
    for (int level = 0; level < kLevels; ++level) {
      bid_price[level] = book.bid_price[level];
      ask_price[level] = book.ask_price[level];
      bid_size[level] = book.bid_size[level];
      ask_size[level] = book.ask_size[level];
    }
    time = book.time;
  }
};

struct Chunk {
  Span<const int32_t> bid_price, ask_price;
  Span<const float> bid_size, ask_size;
  Span<const int64_t> time;
  Span<const float> trade_volume;
  Span<const uint8_t> is_trade;
  double steps_per_tick;
  WL_FIELDS(bid_price, ask_price, bid_size, ask_size, time, trade_volume, is_trade, steps_per_tick)

  WL_HD int64_t count() const { return time.size; }

  void check() const {
    require(count() > 0, "a chunk must have rows");
    for (const int64_t size : {bid_price.size, ask_price.size, bid_size.size, ask_size.size}) {
      require(size == count() * kLevels, "a chunk must have ten levels a row");
    }
    require(trade_volume.size == count() && is_trade.size == count(), "a chunk must have a trade a row");
  }

  WL_HD Book at(int64_t row) const {
    const int64_t best = row * kLevels;
    return {&bid_price[best], &ask_price[best], &bid_size[best], &ask_size[best], time[row], steps_per_tick};
  }
};

// Cont, Kukanov and Stoikov's order-flow imbalance at one level.
WL_HD double order_flow(const Book& before, const Book& now, int level) {
  double flow = 0;
  if (now.bid_price[level] >= before.bid_price[level]) flow += now.bid_size[level];
  if (now.bid_price[level] <= before.bid_price[level]) flow -= before.bid_size[level];
  if (now.ask_price[level] <= before.ask_price[level]) flow -= now.ask_size[level];
  if (now.ask_price[level] >= before.ask_price[level]) flow += before.ask_size[level];
  return flow;
}

// In log seconds.
WL_HD double log_gap(const Book& before, const Book& now) {
  return log(static_cast<double>(now.time - before.time) * 1e-9 + 1e-6);
}

}  // namespace trainer
