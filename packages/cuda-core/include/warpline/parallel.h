// Work written once for both back ends: a kernel on CUDA, a threaded loop on the CPU. Use it from .cu files.
#pragma once

#include "stream.h"
#include "views.h"

#ifdef WL_CUDA_SOURCE
#include "grid_reduce.cuh"
#endif

namespace wl {
namespace detail {

template <class Work>
concept HasFinish = requires(const Work& work) {
  work.finish();
};

template <class Work>
WL_HD auto visit(const Work& work, int64_t index, const Faults& faults) {
  if constexpr (std::is_invocable_v<const Work&, int64_t, const Faults&>) {
    return work(index, faults);
  } else {
    return work(index);
  }
}

template <class Work>
using ValueOf = decltype(std::declval<const Work&>().identity());

#ifdef WL_CUDA_SOURCE
inline constexpr int kParallelThreads = 256;

template <class Work>
WL_DEVICE void for_kernel(int64_t count, const Work& work, const Faults& faults, uint32_t* counter) {
  const int64_t step = int64_t{gridDim.x} * kParallelThreads;
  for (int64_t index = int64_t{blockIdx.x} * kParallelThreads + threadIdx.x; index < count; index += step) {
    visit(work, index, faults);
  }
  if constexpr (HasFinish<Work>) {
    if (is_last_block(counter) && threadIdx.x == 0) work.finish();
  }
}

template <class Work>
struct CombineOf {
  const Work& work;
  WL_DEVICE ValueOf<Work> operator()(const ValueOf<Work>& a, const ValueOf<Work>& b) const {
    return work.combine(a, b);
  }
};

inline constexpr int kParallelReduceThreads = 512;

template <class Work>
WL_DEVICE void reduce_kernel(const PreviousKernel& previous, const GridReduce<ValueOf<Work>>& grid,
                             int64_t count, const Work& work, const Faults& faults) {
  const CombineOf<Work> combine{work};
  const uint32_t ticket = grid.start(previous);
  auto value = work.identity();
  for (int64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < count;
       index += gridDim.x * blockDim.x) {
    value = combine(value, visit(work, index, faults));
  }
  if (grid.finish(value, ticket, combine, work.identity())) work.finish(value);
}
#endif

}  // namespace detail

// Calls work(index) or work(index, faults) for every index below count. If there is a work.finish(), it is
// called once after them all, in the same kernel, and is the place to advance a counter.
// `grain` is the number of indices that a CPU thread takes at a time.
template <class Work>
void parallel_for(const Stream& stream, int64_t count, const Work& work, int64_t grain = 16384) {
  const Faults faults = stream.faults();
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    using namespace detail;
    const int64_t max_blocks = HasFinish<Work> ? stream.processors() * 8 : 1 << 20;
    const int64_t blocks =
        larger<int64_t>(HasFinish<Work>, smaller(ceil_div(count, kParallelThreads), max_blocks));
    return launch<for_kernel<Work>, kParallelThreads>(stream, {blocks}, count, work, faults,
                                                      stream.counters());
  }
#endif
  stream.on_ranges(count, grain, [&](int64_t begin, int64_t end) {
    const Work local = work;  // a copy cannot alias the outputs, so the loop can be vectorised
    for (int64_t index = begin; index < end; ++index) detail::visit(local, index, faults);
  });
  if constexpr (detail::HasFinish<Work>) work.finish();
}

// Folds work(index) or work(index, faults) with work.combine(a, b), from work.identity(), and hands the
// result to work.finish(value). It must not read what the calls wrote. The order depends on the kind of
// device and the count alone. The value is a plain struct or number, without default member values.
template <class Work>
void parallel_reduce(const Stream& stream, int64_t count, const Work& work, int64_t grain = 16384) {
  using Value = detail::ValueOf<Work>;
  const Faults faults = stream.faults();
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    using namespace detail;
    Grid grid = reduction_grid(stream, count, kParallelReduceThreads,
                               count > stream.processors() * 4 * kParallelReduceThreads ? 3 : 1);
    grid.blocks = smaller<int64_t>(grid.blocks, GridReduce<Value>::kMaxBlocks);
    return launch_reduction<reduce_kernel<Work>, Value, kParallelReduceThreads, 0>(stream, grid, count, work,
                                                                                   faults);
  }
#endif
  constexpr int64_t kMaxPartials = 1024;
  Value* partials = stream.scratch<Value>(kMaxPartials);
  grain = larger(grain, ceil_div(count, kMaxPartials));
  stream.on_ranges(count, grain, [&](int64_t begin, int64_t end) {
    const Work local = work;
    Value value = local.identity();
    for (int64_t index = begin; index < end; ++index) {
      value = local.combine(value, detail::visit(local, index, faults));
    }
    partials[begin / grain] = value;
  });
  Value value = work.identity();
  for (int64_t range = 0; range < ceil_div(count, grain); ++range)
    value = work.combine(value, partials[range]);
  work.finish(value);
}

}  // namespace wl
