#include <warpline/parallel.h>

#include "health.h"

namespace wl::nn {
namespace {

struct NonFiniteValues : Findings {
  Matrix<const float> values;

  WL_HD int64_t operator()(int64_t index) const {
    return mark(index, !is_finite(values.data[values.offset(index)]));
  }
};

// On the CPU. Most units show life within a few rows.
struct DeadUnits : Findings {
  CountDead arguments;

  WL_HD int64_t operator()(int64_t col) const {
    int64_t row = 0;
    while (row < arguments.values.rows && arguments.is_small(row, col)) ++row;
    return mark(col, row == arguments.values.rows);
  }
};

#ifdef WL_CUDA_SOURCE
constexpr int kThreads = 512, kWarps = kThreads / kWarp, kRowsAtOnce = 16;

// A bit for each live unit among a strip's 32, in the rows that fall to this block.
WL_DEVICE uint32_t live_units(const CountDead& arguments, int64_t strip) {
  const int64_t col = strip * kWarp + lane_index(), step = int64_t{gridDim.y} * kWarps;
  const int64_t rows = col < arguments.values.cols ? arguments.values.rows : 0;
  bool live = false;
  for (int64_t first = blockIdx.y * kWarps + warp_index(); first < rows && !live;
       first += kRowsAtOnce * step) {
    WL_UNROLL
    for (int turn = 0; turn < kRowsAtOnce; ++turn) {
      live |= !arguments.is_small(smaller(first + turn * step, rows - 1), col);
    }
  }
  __shared__ uint32_t of_warp[kWarps];
  const uint32_t bits = __ballot_sync(kAllLanes, live);
  if (lane_index() == 0) of_warp[warp_index()] = bits;
  __syncthreads();
  uint32_t all = 0;
  for (const uint32_t some : of_warp) all |= some;
  __syncthreads();
  return all;
}

WL_DEVICE void dead_units_kernel(const CountDead& arguments, uint32_t* live, uint32_t* counter) {
  const int64_t strips = ceil_div(arguments.values.cols, kWarp);
  for (int64_t strip = blockIdx.x; strip < strips; strip += gridDim.x) {
    const uint32_t bits = live_units(arguments, strip);
    if (threadIdx.x == 0) live[strip * gridDim.y + blockIdx.y] = bits;
  }
  if (!is_last_block(counter)) return;
  int64_t dead = 0;
  for (int64_t col = threadIdx.x; col < arguments.values.cols; col += kThreads) {
    uint32_t bits = 0;
    for (unsigned part = 0; part < gridDim.y; ++part) bits |= live[col / kWarp * gridDim.y + part];
    dead += arguments.findings.mark(col, !(bits >> col % kWarp & 1));
  }
  dead = block_reduce<kThreads>(dead);
  if (threadIdx.x == 0) arguments.findings.finish(dead);
}
#endif

}  // namespace

void count_non_finite(const Stream& stream, const CountNonFinite& arguments) {
  parallel_reduce(stream, arguments.values.size(), NonFiniteValues{arguments.findings, arguments.values});
}

void count_dead(const Stream& stream, const CountDead& arguments) {
#ifdef WL_CUDA_SOURCE
  const int64_t strips = ceil_div(arguments.values.cols, kWarp);
  // With more strips than the scratch memory holds, a thread for each unit fills the card anyway.
  if (stream.is_cuda() && strips > 0 && strips <= Stream::scratch_capacity<uint32_t>()) {
    const int64_t row_groups = ceil_div(arguments.values.rows, kWarps * kRowsAtOnce);
    const int64_t parts = larger<int64_t>(1, smaller<int64_t>(row_groups, stream.processors() / strips));
    return launch<dead_units_kernel, kThreads>(stream, {smaller<int64_t>(strips, 4096), parts}, arguments,
                                               stream.scratch<uint32_t>(strips * parts), stream.counters());
  }
#endif
  parallel_reduce(stream, arguments.values.cols, DeadUnits{arguments.findings, arguments}, 256);
}

}  // namespace wl::nn
