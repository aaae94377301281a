#include <warpline/parallel.h>

#include "health.h"

#ifdef WL_CUDA_SOURCE
#include <warpline/grid_reduce.cuh>

#include "elementwise.cuh"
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
    while (row < arguments.values.rows && CountDead::is_small(arguments.values(row, col), arguments.below))
      ++row;
    return mark(col, row == arguments.values.rows);
  }
};

#ifdef WL_CUDA_SOURCE
constexpr int kHealthThreads = 1024;

// A thread loads `width` neighbouring values at a time, and has several such loads in flight.
template <int width>
WL_DEVICE void non_finite_kernel(const PreviousKernel& previous, const GridReduce<int64_t>& reduce,
                                 const Matrix<const float>& values, const CountOutputs& outputs,
                                 const StridedRows& loads) {
  constexpr int kLoads = width == 4 ? 4 : 8;
  StridedRows::Position at = loads.start(blockIdx.x * blockDim.x + threadIdx.x);
  const uint32_t ticket = reduce.start(previous, outputs);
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
  int64_t total = found;
  if (reduce.finish(total, ticket)) outputs.finish(total);
}

template <int width>
void count_non_finite_on_gpu(const Stream& stream, const Matrix<const float>& values,
                             const CountOutputs& outputs) {
  const int64_t tasks = ceil_div(values.size(), width == 4 ? 16 : 8);
  const Grid grid = reduction_grid(stream, tasks, kHealthThreads, values.size() > 1 << 23 ? 2 : 1);
  launch_reduction<non_finite_kernel<width>, int64_t, kHealthThreads, 2>(
      stream, grid, values, outputs, StridedRows::of(values.cols / width, grid.blocks * grid.threads));
}

// A stream's counters, as 64-bit words. Each holds a result together with the number of blocks that have
// added to it, so a relaxed atomic is enough to tell the last block that it is last, and to give it the
// result.
using Word = unsigned long long;
constexpr int kArrivalBits = 16, kWords = WL_COUNTERS / 2;

// Call from one thread of each of `blocks` blocks. In the last to arrive, it clears the word, turns `value`
// into the sum of all values, and returns true.
WL_DEVICE bool add_and_arrive(Word* word, Word& value, unsigned blocks) {
  const Word found = atomicAdd(word, value << kArrivalBits | 1);
  value += found >> kArrivalBits;
  if ((found & ((1 << kArrivalBits) - 1)) != blocks - 1) return false;
  device_atomic(word).store(0, cuda::memory_order_relaxed);
  return true;
}

constexpr int kDeadThreads = 256, kDeadWarps = kDeadThreads / kWarp, kFirstRows = 4, kUnrolledRows = 16;

// Whether a unit is active in any of its next `count` rows, of which `left` exist.
template <int count>
WL_DEVICE bool is_live(const float*& value, int64_t step, int64_t& left, float below) {
  const int within = static_cast<int>(smaller<int64_t>(left, count));
  float loaded[count];
  WL_UNROLL
  for (int item = 0; item < count; ++item, value += step) loaded[item] = item < within ? *value : 0;
  left -= count;
  bool live = false;
  WL_UNROLL
  for (const float found : loaded) live |= !CountDead::is_small(found, below);
  return live;
}

// A block takes 32 units, and each of its warps `rows_per_warp` rows. Most units are active in the first few,
// and are not read further.
WL_DEVICE void dead_units_kernel(const PreviousKernel& previous, const CountDead& arguments,
                                 int64_t rows_per_warp, Word* words) {
  __shared__ uint32_t of_warp[kDeadWarps];
  const auto& [values, below, outputs] = arguments;
  const int64_t col = int64_t{blockIdx.x} * kWarp + lane_index();
  const int64_t first = (blockIdx.y * kDeadWarps + warp_index()) * rows_per_warp;
  const float* value = values.data + first * values.stride + col;
  int64_t left = smaller(rows_per_warp, values.rows - first);
  previous.wait(arguments, words);
  bool live = col >= values.cols;
  if (!live && left > kUnrolledRows) live = is_live<kFirstRows>(value, values.stride, left, below);
  WL_NO_UNROLL
  while (!live && left > 0) live = is_live<kUnrolledRows>(value, values.stride, left, below);
  uint32_t bits = __ballot_sync(kAllLanes, live);
  if (lane_index() == 0) of_warp[warp_index()] = bits;
  __syncthreads();
  if (warp_index() != 0) return;
  WL_UNROLL
  for (const uint32_t some : of_warp) bits |= some;
  if (gridDim.y > 1) {
    Word all = 0;
    if (lane_index() == 0) atomicOr(&words[1 + blockIdx.x], Word{bits} << kArrivalBits);
    if (!__any_sync(kAllLanes, lane_index() == 0 && add_and_arrive(&words[1 + blockIdx.x], all, gridDim.y)))
      return;
    bits = __shfl_sync(kAllLanes, static_cast<uint32_t>(all), 0);
  }
  if (col < values.cols) outputs.mark(col, !(bits >> lane_index() & 1));
  Word dead = __popc(~bits);
  if (lane_index() == 0 && (gridDim.x == 1 || add_and_arrive(words, dead, gridDim.x))) outputs.finish(dead);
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
    const int64_t row_groups = ceil_div(arguments.values.rows, kDeadWarps * kUnrolledRows);
    const int64_t parts = std::clamp<int64_t>(
        (arguments.values.size() > 1 << 23 ? 8 : 2) * stream.processors() / column_groups, 1, row_groups);
    return launch<dead_units_kernel, kDeadThreads>(
        stream, {column_groups, parts}, PreviousKernel{}, arguments,
        ceil_div(arguments.values.rows, parts * kDeadWarps), reinterpret_cast<Word*>(stream.counters()));
  }
#endif
  parallel_reduce(stream, arguments.values.cols, DeadUnits{arguments.outputs, arguments}, 256);
}

}  // namespace wl::nn
