#include <warpline/parallel.h>

#include "regime_weights.h"

namespace wl::losses {
namespace {

// An index takes several rows, `step` apart, and loads them all before it stores any.
struct SpacedRegimeRows {
  static constexpr int kRows = 4;

  RegimeWeights arguments;
  int64_t step;

  WL_HD void operator()(int64_t first) const {
    const int64_t rows = arguments.output.size;
    const RegimeWeights::Factors factors = arguments.factors();
    float weights[kRows];
    WL_UNROLL
    for (int item = 0; item < kRows; ++item)
      weights[item] = arguments.weight_of(smaller(first + item * step, rows - 1), factors);
    WL_UNROLL
    for (int item = 0; item < kRows; ++item) {
      if (first + item * step < rows) arguments.output[first + item * step] = weights[item];
    }
  }
};

}  // namespace

void regime_weights(const Stream& stream, const RegimeWeights& arguments) {
  // With a thread for each of many rows, starting the blocks would take longer than their work.
  if (stream.is_cuda() && arguments.output.size > stream.processors() * 1024) {
    const int64_t step = ceil_div(arguments.output.size, SpacedRegimeRows::kRows);
    return parallel_for(stream, step, SpacedRegimeRows{arguments, step});
  }
  parallel_for(stream, arguments.output.size, arguments);
}

}  // namespace wl::losses
