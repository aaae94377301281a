// The kernel of a term that has a launch of its own. A method says how the threads divide the term. It has:
//   kThreads, kResidentBlocks                its launch bounds
//   kHasMasks                                whether its loss can have labels to count
//   Grid arrange(stream, input, threads)     on the host, with at least this many threads per block
//   float run(samples, start, faults)        this thread's part of the sum
// run() works out the thread's place and then calls start(), which waits for the previous kernel and returns
// the factor of the gradient.
#pragma once

#include <warpline/grid_reduce.cuh>

#include "rows.cuh"

namespace wl::losses {

// Counts the labels that are not masked. Each block counts a few evenly spaced labels by itself. Any others
// are counted by an earlier kernel, which leaves a count for each of its blocks.
struct LabelCounter {
  static constexpr int kThreads = 512, kLoads = 8, kMaxBlocks = 5 * kWarp;

  LabelBits labels;
  Index rows;
  Divisor cols;
  uint32_t* block_counts;
  int blocks;

  // Contiguous labels become one column.
  static LabelCounter of(LabelBits labels, int64_t rows) {
    if (labels.stride == labels.cols && rows * labels.cols < kIndexLimit) {
      rows *= labels.cols;
      labels.stride = labels.cols = 1;
    }
    return {labels, static_cast<Index>(rows), Divisor::of(labels.cols)};
  }

  // The labels first, first + step and so on. Every thread gets the block's count.
  template <bool is_column, int loads>
  WL_DEVICE uint32_t count_in_block(Index first, Index step) const {
    const Index step_rows = is_column ? step : cols.divide(step),
                step_cols = is_column ? 0 : cols.remainder(step);
    Index row = is_column ? first : cols.divide(first), col = is_column ? 0 : cols.remainder(first);
    uint32_t count = 0;
    WL_NO_UNROLL
    while (row < rows) {
      uint32_t bits[loads];
      WL_UNROLL
      for (uint32_t& each : bits) {
        each = row < rows ? labels.at(row, col) : LabelBits::kMasked;
        row += step_rows, col += step_cols;
        if (!is_column && col >= cols.value) ++row, col -= cols.value;
      }
      WL_UNROLL
      for (const uint32_t each : bits) count += labels.is_label(each);
    }
    __shared__ uint32_t of_warp[kWarp];
    count = warp_reduce(count);
    if (lane_index() == 0) of_warp[warp_index()] = count;
    __syncthreads();
    return warp_reduce(lane_index() * kWarp < static_cast<int>(blockDim.x) ? of_warp[lane_index()] : 0);
  }

  WL_DEVICE static void kernel(const LabelCounter& counter) {
    const Index first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
    const uint32_t count = counter.cols.value == 1 ? counter.count_in_block<true, 2 * kLoads>(first, step)
                                                   : counter.count_in_block<false, kLoads>(first, step);
    if (threadIdx.x == 0) counter.block_counts[blockIdx.x] = count;
  }

  // The cache lines that a column of labels lies in. A multiprocessor reads about one per cycle.
  int64_t lines() const { return int64_t{rows} * smaller<int64_t>(labels.stride, kWarp) / kWarp; }

  // Whether a block would take longer to count alone than another launch takes.
  bool needs_own_launch() const { return cols.value > 1 || rows > 2 * kLoads * kThreads || lines() > 2048; }

  void count_ahead(const Stream& stream) {
    const int64_t wanted = ceil_div(larger(int64_t{rows} * cols.value / 4, lines()), kThreads);
    blocks = std::clamp<int64_t>(wanted, 1, smaller(stream.processors(), kMaxBlocks));
    block_counts = stream.scratch<uint32_t>(blocks);
    launch<kernel, kThreads>(stream, {blocks}, *this);
  }

  WL_DEVICE float inverse_of_total() const {
    float count = 0;
    if (blocks == 0) {
      count = count_in_block<true, kLoads>(threadIdx.x, blockDim.x);
    } else {
      WL_UNROLL
      for (int first = 0; first < kMaxBlocks; first += kWarp)
        count += first + lane_index() < blocks ? block_counts[first + lane_index()] : 0;
      count = warp_reduce(count);
    }
    return inverse_of_count(count);
  }
};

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

template <class Method>
WL_DEVICE void single_term_kernel(const PreviousKernel& previous, const GridReduce<float>& grid,
                                  const SingleTerm& term, const Method& method) {
  const Samples& samples = term.samples;
  float scale = inverse_of_count(samples.count);
  const bool wants_loss = samples.loss || term.total;
  uint32_t ticket = 0;
  const auto start = [&] {
    if (wants_loss) {
      ticket = grid.start(previous, term, method);
    } else {
      previous.wait(term, method);
    }
    const float weight = samples.weight.value();
    if (Method::kHasMasks && samples.counts_labels) scale = term.labels.inverse_of_total();
    return scale *= weight;
  };
  float sum = method.run(samples, start, term.faults);
  if (!wants_loss || !grid.finish(sum, ticket)) return;
  term.store_loss(__fmul_rn(sum, scale));
}

// Returns the method as it was arranged.
template <class Method>
Method launch_single_term(const Stream& stream, SingleTerm term, Method method) {
  const int64_t labels = term.samples.counts_labels ? int64_t{term.labels.rows} * term.labels.cols.value : 0;
  const bool counts_ahead = labels > 0 && term.labels.needs_own_launch();
  if (counts_ahead) term.labels.count_ahead(stream);
  const int64_t counting_warps = counts_ahead ? 0 : ceil_div(labels, LabelCounter::kLoads * kWarp);
  const Grid grid = method.arrange(stream, term.samples.input,
                                   std::clamp<int>(counting_warps * kWarp, kWarp, Method::kThreads));
  launch_reduction<single_term_kernel<Method>, float, Method::kThreads, Method::kResidentBlocks>(
      stream, grid, term, method);
  return method;
}

template <class Method>
Grid grid_for(const Stream& stream, int64_t tasks, int min_threads) {
  // Until the threads have many tasks each, it is better to leave room for the next kernel to start.
  const bool is_long = tasks > stream.processors() * Method::kThreads * 2;
  Grid grid = reduction_grid(stream, tasks, Method::kThreads, is_long ? Method::kResidentBlocks : 1);
  if (grid.threads >= min_threads) return grid;
  return {.blocks = larger<int64_t>(ceil_div(tasks, min_threads), 1), .threads = min_threads};
}

// The method of a loss from rows.cuh.
template <class Rows, int threads = 512>
struct ByRows {
  static constexpr int kThreads = threads, kResidentBlocks = 1024 / threads;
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

  template <class Start>
  WL_DEVICE float run(const Samples& samples, const Start& start, const Faults& faults) const {
    const Index groups = blockDim.x >> rows.group_bits;
    const RowRange range{blockIdx.x * groups, static_cast<Index>(samples.input.rows), gridDim.x * groups};
    return rows.run(samples, range, start(), faults);
  }
};

// The method of an element-wise loss whose tensors are contiguous and aligned, with no weights by sample or
// column. It uses 16-byte accesses.
template <class Loss>
struct ByVectors {
  static constexpr int kThreads = 512, kResidentBlocks = 2, kWidth = 4, kVectors = 2;
  static constexpr bool kHasMasks = true;

  using Vector = Floats<kWidth>;

  Loss loss;
  Index size;

  Grid arrange(const Stream& stream, const Matrix<const float>&, int min_threads) const {
    return grid_for<ByVectors>(stream, size / kWidth, min_threads);
  }

  template <class Start>
  WL_DEVICE float run(const Samples& samples, const Start& start, const Faults& faults) const {
    Index vectors = size / kWidth, thread = blockIdx.x * blockDim.x + threadIdx.x,
          step = gridDim.x * blockDim.x;
    const auto* inputs = reinterpret_cast<const Vector*>(samples.input.data);
    const auto* labels = reinterpret_cast<const Vector*>(loss.label_matrix().data);
    auto* gradients = reinterpret_cast<Vector*>(samples.gradient.data);
    const bool accumulates = samples.gradient && samples.accumulate;
    compute_now(vectors, thread, step);
    const float scale = start();
    float sum = 0;
    Index bad_index = size;
    const auto run_element = [&](Index index, float input, float label, float& gradient) {
      const auto given = loss.flat_inputs(input, label);
      const LossAndGradient result = loss.evaluate(given);
      sum += result.loss;
      gradient += scale * result.derivative;
      if (loss.has_bad_label(given)) bad_index = smaller(bad_index, index);
    };
    WL_NO_UNROLL
    for (Index first = thread; first < vectors; first += kVectors * step) {
      Vector input[kVectors], label[kVectors], gradient[kVectors] = {};
      WL_UNROLL
      for (int item = 0; item < kVectors; ++item) {
        const Index index = first + item * step;
        if (index >= vectors) break;
        input[item] = inputs[index];
        label[item] = labels[index];
        if (accumulates) gradient[item] = gradients[index];
      }
      WL_UNROLL
      for (int item = 0; item < kVectors; ++item) {
        const Index index = first + item * step;
        if (index >= vectors) break;
        WL_UNROLL
        for (int at = 0; at < kWidth; ++at) {
          run_element(index * kWidth + at, input[item].values[at], label[item].values[at],
                      gradient[item].values[at]);
        }
        if (samples.gradient) gradients[index] = gradient[item];
      }
    }
    if (const Index last = vectors * kWidth + thread; last < size) {
      float gradient = accumulates ? samples.gradient.data[last] : 0;
      run_element(last, samples.input.data[last], loss.label_matrix().data[last], gradient);
      if (samples.gradient) samples.gradient.data[last] = gradient;
    }
    if (bad_index < size) faults.raise(Loss::kBadLabelFault, bad_index);
    return sum;
  }
};

}  // namespace wl::losses
