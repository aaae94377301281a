// Bias-corrected moving averages of many signals at once. Each is a plain recurrence that goes on from where
// the last chunk left it, so no bit depends on how a series was cut into chunks, or on any later row.
#pragma once

#include "series.h"

namespace trainer {

inline constexpr int kMaxSignals = 32;

struct Smooth {
  Matrix<double> signals;  // a row a signal; replaced by its average
  Span<double> carried;    // for each signal, its average and the weight that it has gathered
  double spans[kMaxSignals];
  int64_t count;
  int first_signal;

  WL_HD void operator()(int64_t index) const {
    // Values are fetched in batches, so that the recurrence waits for memory once in each.
    constexpr int kBatch = 32;
    constexpr double kFullWeight = 1 - 1e-9;
    const int64_t signal = first_signal + index;
    const double rate = 1 / spans[signal];
    double* values = signals.row(signal);
    double average = carried[2 * signal], weight = carried[2 * signal + 1];
    for (int64_t start = 0; start < count; start += kBatch) {
      double batch[kBatch];
      WL_UNROLL
      for (int row = 0; row < kBatch; ++row) batch[row] = start + row < count ? values[start + row] : 0;
      WL_UNROLL
      for (int row = 0; row < kBatch; ++row) {
        if (start + row >= count) break;
        double step = rate;
        if (weight < kFullWeight) {
          weight += rate * (1 - weight);
          step = rate / weight;
        }
        // In this form a constant signal has exactly that constant as its average.
        average += step * (batch[row] - average);
        values[start + row] = average;
      }
    }
    carried[2 * signal] = average;
    carried[2 * signal + 1] = weight;
  }
};

}  // namespace trainer
