// Adds up the blocks' partial sums, in the same order on both back ends, and advances the random counter.
#include <warpline/parallel.h>

#include "block_sum.h"

namespace wl::kernel {
namespace {

// Two at a time, so that a GPU waits for both loads at once.
WL_HD double sum_for_lane(const Total& total, const uint8_t* scratch, int64_t element, int lane) {
  const auto partial = [&](int64_t index) -> double {
    const void* partials = scratch + total.offset;
    const int64_t at = index * total.target.size() + element;
    if (index >= total.count) return 0;
    return total.is_double ? static_cast<const double*>(partials)[at]
                           : static_cast<const float*>(partials)[at];
  };
  double sum = 0;
  for (int64_t index = lane; index < total.count; index += 2 * kBlockLanes)
    sum += partial(index) + partial(index + kBlockLanes);
  return sum;
}

WL_HD void store_total(const Total& total, int64_t element, double sum) {
  store_as(total.target.data, total.target.dtype, total.target.offset(element), sum * total.scale);
}

#ifdef WL_CUDA_SOURCE
// One block for each element of each total.
WL_DEVICE void finish_kernel(const Finish& work, const uint8_t* scratch) {
  const int lane = threadIdx.x;
  if (work.counter && blockIdx.x == 0 && blockIdx.y == 0 && lane == 0) work.counter.advance();
  const Total& total = work.totals[blockIdx.y];
  if (blockIdx.x >= total.target.size()) return;

  const double sum = sum_threads(sum_for_lane(total, scratch, blockIdx.x, lane));
  if (lane == 0) store_total(total, blockIdx.x, sum);
}
#endif

void finish_element(const Total& total, const uint8_t* scratch, int64_t element) {
  double sums[kBlockLanes];
  for (int lane = 0; lane < kBlockLanes; ++lane) sums[lane] = sum_for_lane(total, scratch, element, lane);
  store_total(total, element, sum_lanes(sums));
}

}  // namespace

void finish(const Stream& stream, const Finish& work) {
  if (work.totals.size == 0 && !work.counter) return;
  const uint8_t* scratch = stream.scratch<uint8_t>(0);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    Grid grid = {1, larger(work.totals.size, 1)};
    for (const Total& total : work.totals) grid.blocks = larger(grid.blocks, total.target.size());
    return launch<finish_kernel, kBlockLanes>(stream, grid, work, scratch);
  }
#endif
  for (const Total& total : work.totals) {
    stream.on_ranges(total.target.size(), 256, [&](int64_t begin, int64_t end) {
      for (int64_t element = begin; element < end; ++element) finish_element(total, scratch, element);
    });
  }
  if (work.counter) work.counter.advance();
}

}  // namespace wl::kernel
