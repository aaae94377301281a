// The kernel of a term that has a launch of its own. A method says how the threads divide the term. It has:
//   kThreads, kResidentBlocks                its launch bounds
//   kLimits                                  for reduction_grid
//   kHasMasks                                whether its loss can have labels to count
//   Grid arrange(stream, input, threads)     on the host, with at least this many threads per block
//   float run(samples, wait, scale, faults)  this thread's part of the sum
// run() works out the thread's place, and then calls wait(), which waits for the previous kernel. `scale` is
// a Scale (see rows.cuh).
#pragma once

#include <warpline/grid_reduce.cuh>

#include "label_counter.cuh"
#include "rows.cuh"

namespace wl::losses {

struct SingleTerm {
  Samples samples;
  LabelCounter labels;
  Faults faults;
  float* total;
  bool adds_to_total;

  WL_DEVICE void store_loss(float loss) const {
    if (samples.loss) samples.loss[0] = loss;
    if (total) *total = (adds_to_total ? *total : 0) + loss;
  }
};

template <bool has_masks>
struct TermScale {
  const SingleTerm& term;
  float scale, weight = 0;
  uint32_t started = 0;

  WL_DEVICE bool counts() const { return has_masks && term.samples.counts_labels; }

  WL_DEVICE void request() {
    weight = term.samples.weight.value();
    if (counts()) started = term.labels.start();
  }

  WL_DEVICE float value() {
    if (counts()) scale = inverse_of_count(term.labels.total(started));
    return scale *= weight;
  }
};

template <class Method>
WL_DEVICE void single_term_kernel(const PreviousKernel& previous, const GridReduce<float>& grid,
                                  const SingleTerm& term, const Method& method) {
  const bool shares_count = Method::kHasMasks && term.labels.counting == Counting::together;
  const bool finishes = term.samples.loss || term.total || shares_count;
  TermScale<Method::kHasMasks> scaling{term, inverse_of_count(term.samples.count)};
  uint32_t ticket = 0;
  const auto wait = [&] {
    if (finishes) {
      ticket = grid.start(previous, term, method);
    } else {
      previous.wait(term, method);
    }
  };
  float sum = method.run(term.samples, wait, scaling, term.faults);
  if (!finishes || !grid.finish(sum, ticket)) return;
  term.store_loss(__fmul_rn(sum, scaling.scale));
  if (shares_count) term.labels.shared.clear();
}

// Returns the method as it was arranged.
template <class Method>
Method launch_single_term(const Stream& stream, SingleTerm term, Method method) {
  if (term.samples.counts_labels) term.labels.prepare(stream, Method::kThreads);
  const int warps = term.samples.counts_labels ? term.labels.wanted_warps() : 1;
  const Grid grid =
      method.arrange(stream, term.samples.input, std::clamp(warps * kWarp, kWarp, Method::kThreads));
  launch_reduction<single_term_kernel<Method>, float, Method::kThreads, Method::kResidentBlocks>(
      stream, grid, term, method);
  return method;
}

template <class Method>
Grid grid_for(const Stream& stream, int64_t tasks, int min_threads) {
  Grid grid = reduction_grid(stream, tasks, Method::kThreads, 1, Method::kLimits);
  // One block on each multiprocessor leaves room for the next kernel to start. Beyond that, all get as many.
  if (tasks > stream.processors() * Method::kThreads) {
    grid.blocks =
        smaller<int64_t>(stream.processors() * Method::kResidentBlocks, GridReduce<float>::kMaxBlocks);
    grid.threads = smaller<int64_t>(ceil_div(tasks, grid.blocks * kWarp) * kWarp, Method::kThreads);
  }
  if (grid.threads >= min_threads) return grid;
  return {.blocks = larger<int64_t>(ceil_div(tasks, min_threads), 1), .threads = min_threads};
}

// Unless rows are aligned, neighbouring warps write parts of the same cache lines. In a large term, they must
// do so at about the same time, or the cache has to merge each part with what is in memory.
inline bool is_beyond_cache(const Matrix<const float>& input) {
  return input.rows * input.stride > 1 << 21;
}

// The method of a loss from rows.cuh.
template <class Rows, int threads = 512>
struct ByRows {
  static constexpr int kThreads = threads, kResidentBlocks = Rows::kResidentThreads / threads;
  static constexpr ReductionLimits kLimits{.block = 128, .cluster = Rows::kClusterThreads, .spread = 32};
  static constexpr bool kHasMasks = !std::is_same_v<Rows, DoubleDqnRows>;

  Rows rows;

  Grid arrange(const Stream& stream, const Matrix<const float>& input, int min_threads) const {
    const int group = 1 << rows.group_bits;
    const Grid wanted = grid_for<ByRows>(stream, input.rows * group, min_threads);
    const int groups = ceil_div(wanted.threads, group);
    const int64_t blocks = std::clamp<int64_t>(ceil_div(input.rows, groups), 1,
                                               larger<int64_t>(wanted.blocks, stream.processors()));
    return {.blocks = blocks, .threads = groups * group};
  }

  template <class Wait, class Scale>
  WL_DEVICE float run(const Samples& samples, const Wait& wait, Scale& scaling, const Faults& faults) const {
    const Index groups = blockDim.x >> rows.group_bits;
    const RowRange range{blockIdx.x * groups, static_cast<Index>(samples.input.rows), gridDim.x * groups};
    wait();
    return rows.run(samples, range, scaling, faults);
  }
};

}  // namespace wl::losses
