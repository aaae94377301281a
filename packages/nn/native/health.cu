#include <warpline/parallel.h>

#include "health.h"

namespace wl::nn {
namespace {

// Index i checks the values i, i + step and so on, so that a GPU thread has several loads in flight.
template <int items>
struct NonFiniteValues : CountOutputs {
  Matrix<const float> values;
  int64_t step;

  WL_HD int64_t operator()(int64_t first) const {
    const int64_t size = values.size();
    float loaded[items];
    WL_UNROLL
    for (int item = 0; item < items; ++item)
      loaded[item] = values.data[values.offset(smaller(first + item * step, size - 1))];
    int64_t found = 0;
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (first + item * step < size) found += mark(first + item * step, !is_finite(loaded[item]));
    }
    return found;
  }
};

template <int items>
void count_non_finite_by(const Stream& stream, const CountNonFinite& arguments) {
  const int64_t step = ceil_div(arguments.values.size(), items);
  parallel_reduce(stream, step, NonFiniteValues<items>{arguments.outputs, arguments.values, step});
}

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
constexpr int kHealthThreads = 512, kWarps = kHealthThreads / kWarp, kUnrolledRows = 16;

// Returns a bit for each of a column group's 32 units: set if the unit is active in any of this block's rows.
WL_DEVICE uint32_t live_units(const CountDead& arguments, int64_t column_group) {
  const int64_t col = column_group * kWarp + lane_index(), step = int64_t{gridDim.y} * kWarps;
  const int64_t rows = col < arguments.values.cols ? arguments.values.rows : 0;
  bool live = false;
  for (int64_t first = blockIdx.y * kWarps + warp_index(); first < rows && !live;
       first += kUnrolledRows * step) {
    WL_UNROLL
    for (int iteration = 0; iteration < kUnrolledRows; ++iteration) {
      live |= !arguments.is_small(smaller(first + iteration * step, rows - 1), col);
    }
  }
  __shared__ uint32_t per_warp[kWarps];
  const uint32_t bits = __ballot_sync(kAllLanes, live);
  if (lane_index() == 0) per_warp[warp_index()] = bits;
  __syncthreads();
  uint32_t all = 0;
  for (const uint32_t some : per_warp) all |= some;
  __syncthreads();
  return all;
}

WL_DEVICE void dead_units_kernel(const CountDead& arguments, uint32_t* live, uint32_t* counter) {
  const int64_t column_groups = ceil_div(arguments.values.cols, kWarp);
  for (int64_t column_group = blockIdx.x; column_group < column_groups; column_group += gridDim.x) {
    const uint32_t bits = live_units(arguments, column_group);
    if (threadIdx.x == 0) live[column_group * gridDim.y + blockIdx.y] = bits;
  }
  if (!is_last_block(counter)) return;
  int64_t dead = 0;
  for (int64_t col = threadIdx.x; col < arguments.values.cols; col += kHealthThreads) {
    uint32_t bits = 0;
    for (unsigned part = 0; part < gridDim.y; ++part) bits |= live[col / kWarp * gridDim.y + part];
    dead += arguments.outputs.mark(col, !(bits >> col % kWarp & 1));
  }
  dead = block_reduce<kHealthThreads>(dead);
  if (threadIdx.x == 0) arguments.outputs.finish(dead);
}
#endif

}  // namespace

void count_non_finite(const Stream& stream, const CountNonFinite& arguments) {
  const bool is_large = stream.is_cuda() && arguments.values.size() > stream.processors() * 512;
  (is_large ? count_non_finite_by<8> : count_non_finite_by<1>)(stream, arguments);
}

void count_dead(const Stream& stream, const CountDead& arguments) {
#ifdef WL_CUDA_SOURCE
  const int64_t column_groups = ceil_div(arguments.values.cols, kWarp);
  // If the bit masks outgrow the scratch memory, there are enough units to fill the GPU with one thread each.
  if (stream.is_cuda() && column_groups > 0 && column_groups <= Stream::scratch_capacity<uint32_t>()) {
    const int64_t row_groups = ceil_div(arguments.values.rows, kWarps * kUnrolledRows);
    const int64_t parts =
        larger<int64_t>(1, smaller<int64_t>(row_groups, stream.processors() / column_groups));
    return launch<dead_units_kernel, kHealthThreads>(
        stream, {smaller<int64_t>(column_groups, 4096), parts}, arguments,
        stream.scratch<uint32_t>(column_groups * parts), stream.counters());
  }
#endif
  parallel_reduce(stream, arguments.values.cols, DeadUnits{arguments.outputs, arguments}, 256);
}

}  // namespace wl::nn
