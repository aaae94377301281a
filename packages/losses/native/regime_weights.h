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

    WL_HD float weight_of(const float* shares) const {
      return shares[0] * of_trending + shares[1] * of_ranging + shares[2] * of_volatile;
    }
  };

  WL_HD Factors factors() const { return {of_trending.value(), of_ranging.value(), of_volatile.value()}; }

  WL_HD void operator()(int64_t row) const { output[row] = factors().weight_of(regimes.row(row)); }
};

void regime_weights(const Stream& stream, const RegimeWeights& arguments);

}  // namespace wl::losses
