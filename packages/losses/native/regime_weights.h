// A weight for each sample, from its shares of three regimes.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl::losses {

struct RegimeWeights {
  Matrix<const float> regimes;
  Scalar<float> of_trending, of_ranging, of_volatile;
  Column<float> output;
  WL_FIELDS(regimes, of_trending, of_ranging, of_volatile, output)

  void check() const {
    require(regimes.cols == 3 && regimes.rows == output.size,
            "regimes must have three columns, and one row per sample");
  }

  struct Factors {
    float of_trending, of_ranging, of_volatile;
  };

  WL_HD Factors factors() const { return {of_trending.value(), of_ranging.value(), of_volatile.value()}; }

  WL_HD float weight_of(int64_t row, const Factors& factors) const {
    return regimes(row, 0) * factors.of_trending + regimes(row, 1) * factors.of_ranging +
           regimes(row, 2) * factors.of_volatile;
  }

  WL_HD void operator()(int64_t row) const { output[row] = weight_of(row, factors()); }
};

void regime_weights(const Stream& stream, const RegimeWeights& arguments);

}  // namespace wl::losses
