// Importance weights.
#pragma once

#include <warpline/numeric.h>

#include <array>

namespace replay {

// What the weights are divided by.
enum class Normalization { batch_max, batch_mean, buffer_max };

constexpr auto names_of(Normalization) {
  return std::array{"batch-max", "batch-mean", "buffer-max"};
}

// What turns priorities into weights.
struct WeightScale {
  float lowest, beta;  // with nothing to draw, the lowest priority is 0 and so are the weights
  float factor = 1;

  // (size × P)^-beta, divided by that of the lowest priority. The size and the total cancel out.
  WL_HD float weight_of(float priority) const {
#ifdef WL_DEVICE_PASS
    const float weight = exp2f(beta * (__log2f(lowest) - __log2f(priority)));
#else
    const float weight = exp2f(beta * (log2f(lowest) - log2f(priority)));
#endif
    return lowest > 0 ? weight : 0;
  }
};

// What brings the mean of `count` weights to 1.
WL_HD float factor_for_mean(float sum, int64_t count) {
  return sum > 0 ? static_cast<float>(count) / sum : 0;
}

}  // namespace replay
