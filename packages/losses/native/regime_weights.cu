#include <warpline/parallel.h>

#include "regime_weights.h"

namespace wl::losses {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kRegimeThreads = 1024, kRegimeRows = 4;

// A thread loads up to kRegimeRows rows, a block apart, before it stores any.
WL_DEVICE void regime_kernel(const PreviousKernel& previous, const RegimeWeights& arguments, int block_rows) {
  // This helps only a kernel that is shorter than its launch.
  if (block_rows <= 640) ptx::schedule_next_kernel();
  const int64_t first_of_block = int64_t{blockIdx.x} * block_rows, first = first_of_block + threadIdx.x;
  const int left = smaller<int64_t>(arguments.output.size - first_of_block, block_rows) - threadIdx.x;
  const float* shares[kRegimeRows];
  float* outputs[kRegimeRows];
  WL_UNROLL
  for (int item = 0; item < kRegimeRows; ++item) {
    shares[item] = arguments.regimes.row(first + item * blockDim.x);
    outputs[item] = arguments.output.data + (first + item * blockDim.x) * arguments.output.stride;
    compute_now(shares[item], outputs[item]);
  }
  previous.wait(arguments);
  const auto exists = [&](int item) { return static_cast<int>(item * blockDim.x) < left; };
  float loaded[kRegimeRows][3] = {};
  WL_UNROLL
  for (int item = 0; item < kRegimeRows; ++item) {
    WL_UNROLL
    for (int col = 0; col < 3; ++col) {
      if (exists(item)) loaded[item][col] = shares[item][col];
    }
  }
  const RegimeWeights::Factors factors = arguments.factors();
  WL_UNROLL
  for (int item = 0; item < kRegimeRows; ++item) {
    if (exists(item)) *outputs[item] = factors.weight_of(loaded[item]);
  }
}

}  // namespace
#endif

void regime_weights(const Stream& stream, const RegimeWeights& arguments) {
  const int64_t rows = arguments.output.size;
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    // Up to a block for each multiprocessor, larger blocks are quicker than more of them.
    const int64_t spread = larger<int64_t>(ceil_div(rows, stream.processors() * kWarp) * kWarp, 128);
    const int64_t fewest = ceil_div(spread, kRegimeRows * kWarp) * kWarp;
    const int threads = fewest > kRegimeThreads ? 256 : larger(fewest, smaller<int64_t>(spread, 256));
    const int block_rows = smaller<int64_t>(spread, threads * kRegimeRows);
    return launch<regime_kernel, kRegimeThreads>(stream,
                                                 {.blocks = ceil_div(rows, block_rows), .threads = threads},
                                                 PreviousKernel{}, arguments, block_rows);
  }
#endif
  parallel_for(stream, rows, arguments);
}

}  // namespace wl::losses
