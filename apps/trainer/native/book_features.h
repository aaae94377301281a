// The 64 features of each snapshot, its volatility and its regime, from that snapshot and earlier ones alone.
#pragma once

#include "averages.h"
#include "book.h"

namespace trainer {

inline constexpr int kFeatures = 64, kRegimes = 3;
inline constexpr int kMidSpans = 5, kQuoteSpans = 3, kFlowSpans = 4, kFlows = 3;

// What is averaged. The flows come last, because they are measured in the average depth.
enum Signal : int {
  kDepth,
  kWide,
  kFastWidth,
  kSlowSquare,
  kFastSquare,
  kDrift,
  kTravel,
  kFastGap,
  kSlowGap,
  kMid,
  kBid = kMid + kMidSpans,
  kAsk = kBid + kQuoteSpans,
  kFlow = kAsk + kQuoteSpans,
  kSignals = kFlow + kFlows * kFlowSpans,
};
static_assert(kSignals <= kMaxSignals);

// What a series carries from one chunk to the next. It starts as zeros.
struct Carry {
  double averages[2 * kSignals];
  KeptBook book;
};

struct FeatureSettings {
  double slow_span, fast_span, trend_span, sigma_floor;
  wl::List<double, kMidSpans> mid_spans;
  wl::List<double, kQuoteSpans> quote_spans;
  wl::List<double, kFlowSpans> flow_spans;
  WL_FIELDS(slow_span, fast_span, trend_span, sigma_floor, mid_spans, quote_spans, flow_spans)

  WL_HD double span_of(int signal) const {
    if (signal >= kFlow) return flow_spans[(signal - kFlow) % kFlowSpans];
    if (signal >= kBid) return quote_spans[(signal - kBid) % kQuoteSpans];
    if (signal >= kMid) return mid_spans[signal - kMid];
    if (signal == kDrift || signal == kTravel) return trend_span;
    return signal == kFastWidth || signal == kFastSquare || signal == kFastGap ? fast_span : slow_span;
  }
};

// A ratio to nothing is 0, and none overflows a float.
WL_HD float ratio(double value, double unit) {
  return unit > 0 ? static_cast<float>(wl::smaller(wl::larger(value / unit, -1e30), 1e30)) : 0.0f;
}

WL_HD float log_ratio(double value, double unit) {
  const float quotient = ratio(value, unit);
  return quotient > 0 ? logf(quotient) : 0.0f;
}

struct ComputeFeatures {
  Chunk chunk;
  FeatureSettings settings;
  bool starts_series;
  Span<double> carry;
  Matrix<double> signals;  // working memory: a row a signal, a column a snapshot
  Matrix<float> features, regimes;
  Matrix<int32_t> quotes;
  Span<float> sigmas;
  WL_FIELDS(chunk, settings, starts_series, carry, signals, features, regimes, quotes, sigmas)

  void check() const {
    chunk.check();
    const int64_t count = chunk.count();
    require(carry.size * sizeof(double) == sizeof(Carry), "carry has the wrong size");
    require(signals.rows == kSignals && signals.cols >= count, "signals is too small");
    require(features.rows == count && features.cols == kFeatures, "features must have 64 columns a row");
    require(regimes.rows == count && regimes.cols == kRegimes, "regimes must have three columns a row");
    require(quotes.rows == count && quotes.cols == 2 && sigmas.size == count,
            "needs a quote and sigma a row");
  }

  WL_HD Carry& carried() const { return *reinterpret_cast<Carry*>(carry.data); }

  // A series' first snapshot follows itself: nothing has flowed or moved.
  WL_HD Book before(int64_t row) const {
    if (row > 0) return chunk.at(row - 1);
    return starts_series ? chunk.at(0) : carried().book.view(chunk.steps_per_tick);
  }
};

// Writes the signals that need no average themselves.
struct MeasureSignals : ComputeFeatures {
  WL_HD void operator()(int64_t row) const {
    const Book earlier = before(row), now = chunk.at(row);
    const Quote quote = now.quote();
    const double change = quote.mid() - earlier.quote().mid();
    signals(kDepth, row) = now.best_size();
    signals(kWide, row) = signals(kFastWidth, row) = now.width();
    signals(kSlowSquare, row) = signals(kFastSquare, row) = change * change;
    signals(kDrift, row) = change;
    signals(kTravel, row) = fabs(change);
    signals(kFastGap, row) = signals(kSlowGap, row) = log_gap(earlier, now);
    for (int signal = kMid; signal < kBid; ++signal) signals(signal, row) = quote.mid();
    for (int signal = kBid; signal < kAsk; ++signal) signals(signal, row) = quote.bid;
    for (int signal = kAsk; signal < kFlow; ++signal) signals(signal, row) = quote.ask;
    quotes(row, 0) = now.bid_price[0];
    quotes(row, 1) = now.ask_price[0];
  }
};

// Where each group of features starts.
enum FeatureColumn : int {
  kFlowColumns = 0,
  kImbalanceColumns = 10,
  kSizeColumns = 15,
  kDistanceColumns = 21,
  kMomentumColumns = 29,
  kAverageFlowColumns = 40,
  kEventColumns = 52,
  kRegimeColumns = 58,
};

// Writes every feature but the averaged flows, whose signals it writes instead.
struct DescribeBook : ComputeFeatures {
  WL_HD void operator()(int64_t row) const {
    const Book earlier = before(row), now = chunk.at(row);
    const double sigma = settings.sigma_floor + sqrt(signals(kSlowSquare, row));
    sigmas[row] = static_cast<float>(sigma);
    describe_flow(row, earlier, now);
    describe_shape(row, now);
    describe_momentum(row, now.quote(), sigma);
    describe_event(row, earlier, now);
    describe_regime(row, now, sigma);
  }

  WL_HD float traded(int64_t row) const {
    return asinhf(ratio(chunk.trade_volume[row], signals(kDepth, row)));
  }

  WL_HD void describe_flow(int64_t row, const Book& earlier, const Book& now) const {
    float* flows = features.row(row) + kFlowColumns;
    double total = 0;
    for (int level = 0; level < kLevels; ++level) {
      flows[level] = asinhf(ratio(order_flow(earlier, now, level), signals(kDepth, row)));
      total += flows[level];
    }
    const double averaged[kFlows] = {flows[0], total / kLevels, traded(row)};
    for (int index = 0; index < kFlows * kFlowSpans; ++index) {
      signals(kFlow + index, row) = averaged[index / kFlowSpans];
    }
  }

  WL_HD void describe_shape(int64_t row, const Book& now) const {
    float* imbalances = features.row(row) + kImbalanceColumns;
    float* sizes = features.row(row) + kSizeColumns;
    float* distances = features.row(row) + kDistanceColumns;
    const double depth = signals(kDepth, row), wide = signals(kWide, row);
    double bids = 0, asks = 0;
    for (int level = 0; level < kLevels; ++level) {
      bids += now.bid_size[level];
      asks += now.ask_size[level];
      if (level < 3) {
        *sizes++ = log1pf(ratio(now.bid_size[level], depth));
        *sizes++ = log1pf(ratio(now.ask_size[level], depth));
      }
      if (level >= 3 && level != 4 && level != 9) continue;
      *imbalances++ = ratio(bids - asks, bids + asks);
      if (level == 0) continue;
      *distances++ = log1pf(ratio(now.bid_depth(level), wide));
      *distances++ = log1pf(ratio(now.ask_depth(level), wide));
    }
  }

  WL_HD void describe_momentum(int64_t row, const Quote& quote, double sigma) const {
    for (int signal = kMid; signal < kFlow; ++signal) {
      const double price = signal < kBid ? quote.mid() : signal < kAsk ? quote.bid : quote.ask;
      const double unit = sigma * sqrt(settings.span_of(signal));
      features(row, kMomentumColumns + signal - kMid) = asinhf(ratio(price - signals(signal, row), unit));
    }
  }

  WL_HD void describe_event(int64_t row, const Book& earlier, const Book& now) const {
    float* event = features.row(row) + kEventColumns;
    event[0] = traded(row);
    event[1] = chunk.is_trade[row];
    event[2] = static_cast<float>(log_gap(earlier, now));
    event[3] = log_ratio(now.width(), 1);
    event[4] = log_ratio(now.width(), signals(kFastWidth, row));
    event[5] = now.quote().mid() != earlier.quote().mid();
  }

  WL_HD void describe_regime(int64_t row, const Book& now, double sigma) const {
    float* regime = features.row(row) + kRegimeColumns;
    const float agitation = ratio(sqrt(signals(kFastSquare, row)), sigma);
    const float efficiency = wl::smaller(ratio(fabs(signals(kDrift, row)), signals(kTravel, row)), 1.0f);
    regime[0] = agitation;
    regime[1] = log_ratio(sigma, signals(kWide, row));
    regime[2] = efficiency;
    regime[3] = log_ratio(now.width(), signals(kWide, row));
    regime[4] = log_ratio(now.best_size(), signals(kDepth, row));
    regime[5] = static_cast<float>(signals(kFastGap, row) - signals(kSlowGap, row));

    const float volatile_share = wl::smaller(wl::larger(agitation - 1, 0.0f), 1.0f);
    regimes(row, 0) = (1 - volatile_share) * efficiency;
    regimes(row, 1) = (1 - volatile_share) * (1 - efficiency);
    regimes(row, 2) = volatile_share;
  }
};

struct CollectFlows : ComputeFeatures {
  WL_HD void operator()(int64_t row) const {
    for (int signal = kFlow; signal < kSignals; ++signal) {
      features(row, kAverageFlowColumns + signal - kFlow) = static_cast<float>(signals(signal, row));
    }
  }

  WL_HD void finish() const { carried().book.keep(chunk.at(chunk.count() - 1)); }
};

void compute_features(const wl::Stream& stream, const ComputeFeatures& arguments);

}  // namespace trainer
