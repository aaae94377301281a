#include <warpline/parallel.h>

#include "health.h"

#ifdef WL_CUDA_SOURCE
#include "strided_rows.cuh"
#endif

namespace wl::nn {
namespace {

struct NonFiniteValues : CountOutputs {
  Matrix<const float> values;

  WL_HD int64_t operator()(int64_t index) const {
    return mark(index, !is_finite(values.data[values.offset(index)]));
  }
};

// One thread per unit. The loop ends early, since most units are active within the first few rows.
struct DeadUnits : CountOutputs {
  CountDead arguments;

  WL_HD int64_t operator()(int64_t col) const {
    int64_t row = 0;
    while (row < arguments.values.rows && arguments.is_small(row, col)) ++row;
    return mark(col, row == arguments.values.rows);
  }
};

#ifdef WL_CUDA_SOURCE
constexpr int kHealthThreads = 1024, kWarps = kHealthThreads / kWarp;

// A stream's counters, as 64-bit words. Each holds a result together with the number of blocks that have
// added to it, so a relaxed atomic is enough to tell the last block that it is last, and to give it the
// result.
using Word = unsigned long long;
constexpr int kArrivalBits = 16, kWords = WL_COUNTERS / 2;

// Call from one thread of each of `blocks` blocks. In the last to arrive, it clears the word, sets `total` to
// the sum of all values, and returns true.
WL_DEVICE bool add_and_arrive(Word* word, Word value, unsigned blocks, Word& total) {
  const Word found = atomicAdd(word, value << kArrivalBits | 1);
  total = (found >> kArrivalBits) + value;
  if ((found & ((1 << kArrivalBits) - 1)) != blocks - 1) return false;
  device_atomic(word).store(0, cuda::memory_order_relaxed);
  return true;
}

WL_DEVICE void add_to_count(const CountOutputs& outputs, Word* word, Word count, unsigned blocks) {
  if (blocks == 1 || add_and_arrive(word, count, blocks, count)) outputs.finish(count);
}

// A thread loads `width` neighbouring values at a time, and has several such loads in flight.
template <int width>
WL_DEVICE void non_finite_kernel(const PreviousKernel& previous, const Matrix<const float>& values,
                                 const CountOutputs& outputs, const StridedRows& loads, Word* word) {
  constexpr int kLoads = width == 4 ? 4 : 8;
  StridedRows::Position at = loads.start(blockIdx.x * kHealthThreads + threadIdx.x);
  previous.wait(outputs, word);
  uint32_t found = 0;
  WL_NO_UNROLL
  while (at.row < values.rows) {
    float loaded[kLoads][4] = {};
    WL_UNROLL
    for (float(&four)[4] : loaded) {
      if (at.row < values.rows) load_four<width == 4>(&values(at.row, width * at.col), width, four);
      loads.advance(at);
    }
    WL_UNROLL
    for (int item = 0; item < kLoads * width; ++item) found += !is_finite(loaded[item / width][item % width]);
  }
  const Word total = block_reduce<kHealthThreads>(Word{found});
  if (threadIdx.x == 0) add_to_count(outputs, word, total, gridDim.x);
}

template <int width>
void count_non_finite_on_gpu(const Stream& stream, const Matrix<const float>& values,
                             const CountOutputs& outputs) {
  const int64_t wanted = ceil_div(values.size(), kHealthThreads * 8);
  const int64_t blocks =
      smaller<int64_t>(wanted, stream.processors() * (wanted > 8 * stream.processors() ? 2 : 1));
  launch<non_finite_kernel<width>, kHealthThreads, 2>(
      stream, {blocks}, PreviousKernel{}, values, outputs,
      StridedRows::of(values.cols / width, blocks * kHealthThreads),
      reinterpret_cast<Word*>(stream.counters()));
}

constexpr int kFirstRows = 2, kUnrolledRows = 16;

// Whether a unit is active in any of `count` rows, `step` apart.
template <int count>
WL_DEVICE bool is_live(const CountDead& arguments, int64_t first, int64_t step, int64_t col) {
  bool live = false;
  WL_UNROLL
  for (int item = 0; item < count; ++item) {
    live |= !arguments.is_small(smaller(first + item * step, arguments.values.rows - 1), col);
  }
  return live;
}

// Sets a bit for each lane that is true in any warp of the block.
WL_DEVICE uint32_t in_any_warp(bool value, uint32_t (&of_warp)[kWarps]) {
  const uint32_t bits = __ballot_sync(kAllLanes, value);
  if (lane_index() == 0) of_warp[warp_index()] = bits;
  __syncthreads();
  return warp_reduce(of_warp[lane_index()], [](uint32_t a, uint32_t b) { return a | b; });
}

// A block takes 32 units and some of the rows. Most units are active in the first few, and are not read
// further.
WL_DEVICE void dead_units_kernel(const PreviousKernel& previous, const CountDead& arguments, Word* words) {
  __shared__ uint32_t early[kWarps], late[kWarps];
  const int64_t col = int64_t{blockIdx.x} * kWarp + lane_index(), step = gridDim.y * kWarps;
  int64_t row = blockIdx.y * kWarps + warp_index();
  previous.wait(arguments, words);
  bool live = col >= arguments.values.cols || is_live<kFirstRows>(arguments, row, step, col);
  live = in_any_warp(live, early) >> lane_index() & 1;
  WL_NO_UNROLL
  for (row += kFirstRows * step; row < arguments.values.rows && !live; row += kUnrolledRows * step) {
    live = is_live<kUnrolledRows>(arguments, row, step, col);
  }
  Word bits = in_any_warp(live, late);
  if (warp_index() != 0) return;
  if (gridDim.y > 1) {
    bool is_last = false;
    if (lane_index() == 0) {
      atomicOr(&words[1 + blockIdx.x], bits << kArrivalBits);
      is_last = add_and_arrive(&words[1 + blockIdx.x], 0, gridDim.y, bits);
    }
    if (!__any_sync(kAllLanes, is_last)) return;
  }
  const uint32_t dead = ~__shfl_sync(kAllLanes, static_cast<uint32_t>(bits), 0);
  if (col < arguments.values.cols) arguments.outputs.mark(col, dead >> lane_index() & 1);
  if (lane_index() == 0) add_to_count(arguments.outputs, words, __popc(dead), gridDim.x);
}
#endif

}  // namespace

void count_non_finite(const Stream& stream, const CountNonFinite& arguments) {
  Matrix<const float> values = arguments.values;
  if (!stream.is_cuda() && !arguments.outputs.mask) return count_non_finite_on_cpu(stream, arguments);
#ifdef WL_CUDA_SOURCE
  // Contiguous values can be read as rows of any length.
  if (values.contiguous() && values.size() % 4 == 0) values = {values.data, values.size() / 4, 4, 4};
  if (!arguments.outputs.mask && values.size() > 0 && values.cols <= INT32_MAX) {
    const bool has_vectors = is_aligned(values.data, 16) && values.cols % 4 == 0 && values.stride % 4 == 0;
    return (has_vectors ? count_non_finite_on_gpu<4> : count_non_finite_on_gpu<1>)(stream, values,
                                                                                   arguments.outputs);
  }
#endif
  parallel_reduce(stream, values.size(), NonFiniteValues{arguments.outputs, arguments.values});
}

void count_dead(const Stream& stream, const CountDead& arguments) {
#ifdef WL_CUDA_SOURCE
  const int64_t column_groups = ceil_div(arguments.values.cols, kWarp);
  // If the units outgrow the counters, there are enough of them to fill the GPU with one thread each.
  if (stream.is_cuda() && arguments.values.size() > 0 && column_groups < kWords) {
    const int64_t row_groups = ceil_div(arguments.values.rows, kWarps * (kFirstRows + kUnrolledRows));
    const int64_t parts =
        larger<int64_t>(1, smaller<int64_t>(row_groups, 2 * stream.processors() / column_groups));
    return launch<dead_units_kernel, kHealthThreads>(stream, {column_groups, parts}, PreviousKernel{},
                                                     arguments, reinterpret_cast<Word*>(stream.counters()));
  }
#endif
  parallel_reduce(stream, arguments.values.cols, DeadUnits{arguments.outputs, arguments}, 256);
}

}  // namespace wl::nn
