#include <warpline/parallel.h>

#include <bit>

#include "layer_norm.h"

namespace wl::nn {
namespace {

#ifdef WL_CUDA_SOURCE
constexpr int kNormThreads = 512, kNormWarps = kNormThreads / kWarp, kNormItems = 8;

struct TwoSums {
  float first, second;

  WL_DEVICE TwoSums operator+(const TwoSums& other) const {
    return {first + other.first, second + other.second};
  }
};

// 2^bits neighbouring threads share a row. Each holds kNormItems of its columns in registers, so a row that
// fits is read only once. A longer one is read again in chunks.
struct RowThreads {
  int bits, cols;

  static RowThreads of(int64_t cols) {
    const auto threads = static_cast<unsigned>(smaller<int64_t>(ceil_div(cols, kNormItems), kNormThreads));
    return {static_cast<int>(std::bit_width(threads - 1)), static_cast<int>(cols)};
  }

  int64_t blocks(int64_t rows) const { return ceil_div(rows, kNormThreads >> bits); }

  WL_DEVICE int64_t row(int64_t block) const {
    return block * (kNormThreads >> bits) + (threadIdx.x >> bits);
  }
  WL_DEVICE int lane() const { return threadIdx.x & ((1 << bits) - 1); }
  WL_DEVICE int chunk() const { return kNormItems << bits; }
  WL_DEVICE int col(int first, int item) const { return first + (item << bits); }

  // Columns past the end read as zero.
  WL_DEVICE void load(const float* row, int first, float (&values)[kNormItems]) const {
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item)
      values[item] = col(first, item) < cols ? row[col(first, item)] : 0;
  }

  // Calls work(first) for each chunk, after reload(first) if there are several.
  template <class Reload, class Work>
  WL_DEVICE void for_chunks(const Reload& reload, const Work& work) const {
    WL_NO_UNROLL
    for (int first = lane(); first < cols; first += chunk()) {
      if (cols > chunk()) reload(first);
      work(first);
    }
  }

  // The row's total. Every thread of the block must take part.
  template <class T>
  WL_DEVICE T sum(T value) const {
    WL_UNROLL
    for (int level = 0; level < 5; ++level) {
      if (level < bits) value = value + shuffle_xor(value, 1 << level);
    }
    if (bits <= 5) return value;
    __shared__ T of_warp[kNormWarps];
    if (lane_index() == 0) of_warp[warp_index()] = value;
    __syncthreads();
    const int warps = 1 << (bits - 5);
    value = of_warp[(warp_index() & -warps) + (lane_index() & (warps - 1))];
    for (int mask = 1; mask < warps; mask *= 2) value = value + shuffle_xor(value, mask);
    __syncthreads();
    return value;
  }
};

WL_DEVICE void layer_norm_kernel(const PreviousKernel& previous, const LayerNorm& norm,
                                 const RowThreads& threads) {
  const int64_t wanted = threads.row(blockIdx.x), row = smaller(wanted, norm.input.rows() - 1);
  const float *input = norm.input.values.of(blockIdx.y).row(row),
              *parameters = norm.input.parameters.row(blockIdx.y);
  float* output = norm.output.of(blockIdx.y).row(row);
  const float per_col = 1.0f / threads.cols;
  float values[kNormItems], scales[kNormItems], biases[kNormItems];
  const auto load_values = [&](int first) { threads.load(input, first, values); };
  const auto load_all = [&](int first) {
    load_values(first);
    threads.load(parameters, first, scales);
    threads.load(parameters + threads.cols, first, biases);
  };
  previous.wait(norm);
  load_all(threads.lane());

  float sum = 0, squares = 0;
  threads.for_chunks(load_values, [&](int) {
    WL_UNROLL
    for (const float value : values) sum += value;
  });
  const float mean = threads.sum(sum) * per_col;
  threads.for_chunks(load_values, [&](int first) {
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item) {
      if (threads.col(first, item) < threads.cols) squares += (values[item] - mean) * (values[item] - mean);
    }
  });
  const RowStatistics statistics = norm.statistics_of(mean, threads.sum(squares) * per_col);
  if (wanted != row) return;
  if (threads.lane() == 0) norm.save(blockIdx.y, row, statistics);
  threads.for_chunks(load_all, [&](int first) {
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item)
      values[item] = statistics.normalize(values[item]) * scales[item] + biases[item];
    with_activation(norm.activation, [&](auto function) {
      WL_UNROLL
      for (float& value : values) value = function(value);
    });
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item) {
      if (threads.col(first, item) < threads.cols) output[threads.col(first, item)] = values[item];
    }
  });
}

WL_DEVICE void write_input_gradients(const LayerNormBackward& norm, const RowThreads& threads,
                                     int64_t block) {
  const int64_t wanted = threads.row(block), row = smaller(wanted, norm.input.rows() - 1);
  const RowStatistics statistics = norm.saved(blockIdx.y, row);
  float normalized[kNormItems], scaled[kNormItems];
  const auto load = [&](int first) {
    float scales[kNormItems];
    threads.load(norm.input.values.of(blockIdx.y).row(row), first, normalized);
    threads.load(norm.output_grad.of(blockIdx.y).row(row), first, scaled);
    threads.load(norm.input.parameters.row(blockIdx.y), first, scales);
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item) {
      normalized[item] = statistics.normalize(normalized[item]);
      scaled[item] *= scales[item];
    }
  };
  load(threads.lane());
  TwoSums sums{};
  threads.for_chunks(load, [&](int) {
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item)
      sums = sums + TwoSums{scaled[item], scaled[item] * normalized[item]};
  });
  sums = threads.sum(sums);
  if (wanted != row) return;
  const float per_col = 1.0f / threads.cols, mean = sums.first * per_col, slope = sums.second * per_col;
  float* result = norm.input_grad.of(blockIdx.y).row(row);
  threads.for_chunks(load, [&](int first) {
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item) {
      if (threads.col(first, item) >= threads.cols) break;
      result[threads.col(first, item)] =
          (scaled[item] - mean - normalized[item] * slope) * statistics.inverse_deviation;
    }
  });
}

// A block takes 32 columns of one split of the rows.
WL_DEVICE void write_parameter_sums(const LayerNormBackward& norm, const ParameterSums& sums,
                                    unsigned block) {
  const unsigned splits = sums.splits, split = block % splits;
  const int64_t rows = norm.input.rows(), cols = norm.input.cols(),
                wanted = block / splits * kWarp + lane_index();
  const int64_t col = smaller(wanted, cols - 1), step = splits * kNormWarps;
  TwoSums sum{};
  WL_NO_UNROLL
  for (int64_t first = split * kNormWarps + warp_index(); first < rows; first += kNormItems * step) {
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item) {
      const int64_t row = smaller(first + item * step, rows - 1);
      const float grad = norm.output_grad.of(blockIdx.y)(row, col);
      const float normalized =
          norm.saved(blockIdx.y, row).normalize(norm.input.values.of(blockIdx.y)(row, col));
      sum = sum + (first + item * step < rows ? TwoSums{grad * normalized, grad} : TwoSums{});
    }
  }
  __shared__ TwoSums of_warp[kNormWarps][kWarp];
  of_warp[warp_index()][lane_index()] = sum;
  __syncthreads();
  if (warp_index() != 0 || wanted != col) return;
  WL_UNROLL
  for (int warp = 1; warp < kNormWarps; ++warp) sum = sum + of_warp[warp][lane_index()];
  sums.partial(blockIdx.y, split)[col] = sum.first;
  sums.partial(blockIdx.y, split)[cols + col] = sum.second;
}

// The two kinds of gradient do not depend on each other, so they share a launch.
WL_DEVICE void layer_norm_backward_kernel(const PreviousKernel& previous, const LayerNormBackward& norm,
                                          const RowThreads& threads, const ParameterSums& sums,
                                          unsigned column_blocks) {
  previous.wait(norm, sums, column_blocks);
  if (blockIdx.x < column_blocks) return write_parameter_sums(norm, sums, blockIdx.x);
  write_input_gradients(norm, threads, blockIdx.x - column_blocks);
}

ParameterSums layer_norm_backward_on_gpu(const Stream& stream, const LayerNormBackward& norm) {
  const int64_t members = norm.input.members(), rows = norm.input.rows();
  const int64_t column_groups = ceil_div(norm.input.cols(), kWarp),
                rounds = ceil_div(rows, kNormWarps * kNormItems);
  // A few rounds of loads take less time than a second launch.
  const int64_t wanted =
      rounds <= 4 ? 1
                  : smaller(rounds, smaller<int64_t>(32, stream.processors() / (column_groups * members)));
  const ParameterSums sums = ParameterSums::of(stream, norm.gradients, wanted);
  const RowThreads threads = RowThreads::of(norm.input.cols());
  const int64_t column_blocks = norm.gradients ? column_groups * sums.splits : 0;
  launch<layer_norm_backward_kernel, kNormThreads, 2>(
      stream, {column_blocks + (norm.input_grad ? threads.blocks(rows) : 0), members}, PreviousKernel{}, norm,
      threads, sums, static_cast<unsigned>(column_blocks));
  return sums;
}
#endif

}  // namespace

void layer_norm(const Stream& stream, const LayerNorm& norm) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    const RowThreads threads = RowThreads::of(norm.input.cols());
    return launch<layer_norm_kernel, kNormThreads, 2>(
        stream, {threads.blocks(norm.input.rows()), norm.input.members()}, PreviousKernel{}, norm, threads);
  }
#endif
  layer_norm_on_cpu(stream, norm);
}

void layer_norm_backward(const Stream& stream, const LayerNormBackward& norm) {
  auto backward = layer_norm_backward_on_cpu;
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) backward = layer_norm_backward_on_gpu;
#endif
  const ParameterSums sums = backward(stream, norm);
  if (sums.splits > 1) parallel_for(stream, sums.gradients.size(), sums);
}

}  // namespace wl::nn
