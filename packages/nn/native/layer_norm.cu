#include <warpline/parallel.h>

#include "layer_norm.h"

#ifdef WL_CUDA_SOURCE
#include "elementwise.cuh"

namespace wl::nn {
namespace {

constexpr int kNormThreads = 512, kNormWarps = kNormThreads / kWarp, kNormItems = 8;

struct TwoSums {
  float first, second;

  WL_DEVICE TwoSums operator+(const TwoSums& other) const {
    return {first + other.first, second + other.second};
  }
};

using RowItems = float[kNormItems];

// An aligned row is read as vectors. A row that is too long for a block's registers is read several times, in
// chunks.
enum class RowKind { aligned, plain, chunked };

// 2^bits neighbouring threads share a row. Each holds kNormItems of its columns in registers.
template <RowKind kind>
struct RowThreads {
  static constexpr bool is_aligned = kind == RowKind::aligned;

  int bits, cols;
  float per_col;

  static RowThreads of(int64_t cols) {
    const auto threads = static_cast<unsigned>(smaller<int64_t>(ceil_div(cols, kNormItems), kNormThreads));
    return {static_cast<int>(std::bit_width(threads - 1)), static_cast<int>(cols),
            1.0f / static_cast<float>(cols)};
  }

  Grid grid(const Stream& stream, const LayerNormInput& input) const {
    const int threads =
        larger(1 << bits, block_threads(stream, input.members() * input.rows() << bits, kNormThreads));
    return {
        .blocks = ceil_div(input.rows(), threads >> bits), .blocks_y = input.members(), .threads = threads};
  }

  WL_DEVICE int rows_per_block() const { return blockDim.x >> bits; }
  WL_DEVICE int row_in_block() const { return threadIdx.x >> bits; }
  WL_DEVICE int lane() const { return threadIdx.x & ((1 << bits) - 1); }
  WL_DEVICE int start() const { return lane() * (is_aligned ? 4 : 1); }
  WL_DEVICE static constexpr bool has_chunks() { return kind == RowKind::chunked; }
  WL_DEVICE int col(int first, int item) const {
    return first + (is_aligned ? ((item & -4) << bits) + item % 4 : item << bits);
  }
  WL_DEVICE bool has(int first, int item) const { return col(first, is_aligned ? item & -4 : item) < cols; }

  // Columns past the end read as zero.
  WL_DEVICE void load(const float* row, int first, RowItems& values) const {
    WL_UNROLL
    for (int item = 0; item < kNormItems; item += is_aligned ? 4 : 1) {
      if constexpr (is_aligned) {
        float four[4] = {};
        if (has(first, item)) load_four<true>(row + col(first, item), 4, four);
        memcpy(values + item, four, sizeof four);
      } else {
        values[item] = has(first, item) ? row[col(first, item)] : 0;
      }
    }
  }

  WL_DEVICE void store(float* row, int first, const RowItems& values) const {
    WL_UNROLL
    for (int item = 0; item < kNormItems; item += is_aligned ? 4 : 1) {
      if (!has(first, item)) break;
      if constexpr (is_aligned) {
        store_four<true>(row + col(first, item), 4,
                         {values[item], values[item + 1], values[item + 2], values[item + 3]});
      } else {
        row[col(first, item)] = values[item];
      }
    }
  }

  // Calls work(first) for each chunk, after reload(first) if there are several.
  template <class Reload, class Work>
  WL_DEVICE void for_chunks(const Reload& reload, const Work& work) const {
    if constexpr (has_chunks()) {
      WL_NO_UNROLL
      for (int first = start(); first < cols; first += kNormItems * kNormThreads) {
        reload(first);
        work(first);
      }
    } else {
      work(start());
    }
  }

  // The row's total. Every thread of the block must take part. `turn` alternates between 0 and 1 from call to
  // call, which saves a second barrier.
  template <class T>
  WL_DEVICE T sum(T value, int turn) const {
    WL_UNROLL
    for (int level = 0; level < 5; ++level) {
      if (level < bits) value = value + shuffle_xor(value, 1 << level);
    }
    if (bits <= 5) return value;
    __shared__ T by_turn[2][kNormWarps];
    T* const of_warp = by_turn[turn];
    if (lane_index() == 0) of_warp[warp_index()] = value;
    __syncthreads();
    const int warps = 1 << (bits - 5);
    value = of_warp[(warp_index() & -warps) + (lane_index() & (warps - 1))];
    for (int mask = 1; mask < warps; mask *= 2) value = value + shuffle_xor(value, mask);
    return value;
  }
};

template <RowKind kind>
WL_DEVICE void layer_norm_kernel(const PreviousKernel& previous, const LayerNorm& norm,
                                 const RowThreads<kind>& threads) {
  const int64_t wanted = int64_t{blockIdx.x} * threads.rows_per_block() + threads.row_in_block();
  const int64_t row = smaller(wanted, norm.input.rows() - 1);
  const float *input = norm.input.values.of(blockIdx.y).row(row),
              *parameters = norm.input.parameters.row(blockIdx.y);
  float* output = norm.output.of(blockIdx.y).row(row);
  RowItems values, scales, biases;
  const auto load_values = [&](int first) { threads.load(input, first, values); };
  const auto load_all = [&](int first) {
    load_values(first);
    threads.load(parameters, first, scales);
    threads.load(parameters + threads.cols, first, biases);
  };
  previous.wait(norm);
  load_all(threads.start());

  float sum = 0, squares = 0;
  threads.for_chunks(load_values, [&](int) {
    WL_UNROLL
    for (const float value : values) sum += value;
  });
  const float mean = threads.sum(sum, 0) * threads.per_col;
  threads.for_chunks(load_values, [&](int first) {
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item) {
      if (threads.has(first, item)) squares += (values[item] - mean) * (values[item] - mean);
    }
  });
  const RowStatistics statistics = norm.statistics_of(mean, threads.sum(squares, 1) * threads.per_col);
  if (wanted != row) return;
  if (threads.start() == 0) norm.save(blockIdx.y, row, statistics);
  threads.for_chunks(load_all, [&](int first) {
    WL_UNROLL
    for (int item = 0; item < kNormItems; ++item)
      values[item] = statistics.normalize(values[item]) * scales[item] + biases[item];
    with_activation(norm.activation, [&](auto function) {
      WL_UNROLL
      for (float& value : values) value = function(value);
    });
    threads.store(output, first, values);
  });
}

// Adds up the block's sums for each column, in the order of its rows.
template <RowKind kind>
WL_DEVICE void store_column_sums(const RowThreads<kind>& threads, const RowItems& scale_sums,
                                 const RowItems& bias_sums, float* partial) {
  __shared__ __align__(16) float of_row[2 * kNormThreads * kNormItems];
  const int stride = 2 * threads.cols;
  threads.store(of_row + threads.row_in_block() * stride, threads.start(), scale_sums);
  threads.store(of_row + threads.row_in_block() * stride + threads.cols, threads.start(), bias_sums);
  __syncthreads();
  for (int col = threadIdx.x; col < stride; col += blockDim.x) {
    float sum = 0;
    for (int row = 0; row < threads.rows_per_block(); ++row) sum += of_row[row * stride + col];
    partial[col] = sum;
  }
}

// A thread's part of one row of a backward pass.
struct BackwardItems {
  RowStatistics statistics;
  RowItems values, grads;

  template <RowKind kind>
  WL_DEVICE void load(const LayerNormBackward& norm, const RowThreads<kind>& threads, int64_t row,
                      int first) {
    statistics = norm.saved(blockIdx.y, row);
    threads.load(norm.input.values.of(blockIdx.y).row(row), first, values);
    threads.load(norm.output_grad.of(blockIdx.y).row(row), first, grads);
  }
};

// A thread keeps the same columns in all its rows, so it adds up their parameters' gradients as it goes. Each
// block is one split.
template <RowKind kind>
WL_DEVICE void layer_norm_backward_kernel(const PreviousKernel& previous, const LayerNormBackward& norm,
                                          const RowThreads<kind>& threads, const ParameterSums& sums) {
  const int64_t rows = norm.input.rows(), begin = int64_t{blockIdx.x} * threads.rows_per_block();
  const int64_t step = int64_t{gridDim.x} * threads.rows_per_block();
  // Plain rows leave room for only one block, which therefore loads each row an iteration early.
  constexpr bool kLoadsAhead = kind == RowKind::plain;
  RowItems scale_sums = {}, bias_sums = {}, scales;
  BackwardItems ahead;
  previous.wait(norm, sums);
  if constexpr (kLoadsAhead) {
    ahead.load(norm, threads, smaller(begin + threads.row_in_block(), rows - 1), threads.start());
    threads.load(norm.input.parameters.row(blockIdx.y), threads.start(), scales);
  }
  int turn = 0;
  WL_NO_UNROLL
  for (int64_t top = begin; top < rows; top += step) {
    const int64_t wanted = top + threads.row_in_block(), row = smaller(wanted, rows - 1);
    BackwardItems items;
    RowItems &normalized = items.values, &grads = items.grads;
    const auto load = [&](int first) {
      if constexpr (kLoadsAhead) {
        items = ahead;
        if (wanted + step < rows) ahead.load(norm, threads, wanted + step, first);
      } else {
        items.load(norm, threads, row, first);
        threads.load(norm.input.parameters.row(blockIdx.y), first, scales);
      }
      WL_UNROLL
      for (float& value : items.values) value = items.statistics.normalize(value);
    };
    load(threads.start());
    // The block has few loads in flight, so it asks for later rows early.
    if (const int64_t next = wanted + (1 + kLoadsAhead) * step;
        next < rows && threads.lane() * kNormItems < threads.cols) {
      ptx::prefetch_l2(norm.input.values.of(blockIdx.y).row(next) + threads.lane() * kNormItems);
      ptx::prefetch_l2(norm.output_grad.of(blockIdx.y).row(next) + threads.lane() * kNormItems);
    }
    TwoSums of_row{};
    threads.for_chunks(load, [&](int) {
      WL_UNROLL
      for (int item = 0; item < kNormItems; ++item) {
        const float scaled = grads[item] * scales[item];
        of_row = of_row + TwoSums{scaled, scaled * normalized[item]};
      }
    });
    of_row = threads.sum(of_row, turn ^= 1);
    if (wanted != row) continue;
    const float mean = of_row.first * threads.per_col, slope = of_row.second * threads.per_col;
    threads.for_chunks(load, [&](int first) {
      // The sums of a row in chunks do not fit in registers, so they are kept in the partial.
      const bool spills = threads.has_chunks() && norm.gradients;
      float* partial = sums.partial(blockIdx.y, blockIdx.x);
      if (spills) {
        threads.load(partial, top == begin ? threads.cols : first, scale_sums);
        threads.load(partial + threads.cols, top == begin ? threads.cols : first, bias_sums);
      }
      WL_UNROLL
      for (int item = 0; item < kNormItems; ++item) {
        scale_sums[item] += grads[item] * normalized[item];
        bias_sums[item] += grads[item];
        grads[item] = (grads[item] * scales[item] - mean - normalized[item] * slope) *
                      items.statistics.inverse_deviation;
      }
      if (norm.input_grad) threads.store(norm.input_grad.of(blockIdx.y).row(row), first, grads);
      if (!spills) return;
      threads.store(partial, first, scale_sums);
      threads.store(partial + threads.cols, first, bias_sums);
    });
  }
  if (norm.gradients && !threads.has_chunks())
    store_column_sums(threads, scale_sums, bias_sums, sums.partial(blockIdx.y, blockIdx.x));
}

// A block takes 32 columns, and its warps share the splits.
WL_DEVICE void parameter_sums_kernel(const PreviousKernel& previous, const ParameterSums& sums) {
  constexpr int kLoads = 17;
  const int64_t col = blockIdx.x * kWarp + lane_index(), step = kNormWarps * sums.gradients.size();
  const int splits = col < sums.gradients.cols ? static_cast<int>(sums.splits) : 0;
  const float* term = sums.partial(blockIdx.y, warp_index()) + col;
  previous.wait(sums);
  float sum = 0;
  WL_NO_UNROLL
  for (int split = warp_index(); split < splits; split += kLoads * kNormWarps) {
    float terms[kLoads];
    WL_UNROLL
    for (int item = 0; item < kLoads; ++item, term += step)
      terms[item] = split + item * kNormWarps < splits ? *term : 0;
    WL_UNROLL
    for (const float value : terms) sum += value;
  }
  __shared__ float of_warp[kNormWarps][kWarp];
  of_warp[warp_index()][lane_index()] = sum;
  __syncthreads();
  if (warp_index() != 0 || splits == 0) return;
  WL_UNROLL
  for (int warp = 1; warp < kNormWarps; ++warp) sum += of_warp[warp][lane_index()];
  sums.gradients(blockIdx.y, col) = sum;
}

template <RowKind kind>
void layer_norm_on_gpu(const Stream& stream, const LayerNorm& norm) {
  const auto threads = RowThreads<kind>::of(norm.input.cols());
  launch<layer_norm_kernel<kind>, kNormThreads, kind == RowKind::aligned ? 3 : 2>(
      stream, threads.grid(stream, norm.input), PreviousKernel{}, norm, threads);
}

template <RowKind kind>
void layer_norm_backward_on_gpu(const Stream& stream, const LayerNormBackward& norm) {
  const auto threads = RowThreads<kind>::of(norm.input.cols());
  // Single columns take more registers than vectors.
  constexpr int kResident = kind == RowKind::aligned ? 2 : 1;
  Grid grid = threads.grid(stream, norm.input);
  const ParameterSums sums = ParameterSums::of(
      stream, norm.gradients,
      smaller(grid.blocks, kResident * kNormThreads / grid.threads * stream.processors() / grid.blocks_y));
  if (norm.gradients) grid.blocks = sums.splits;
  launch<layer_norm_backward_kernel<kind>, kNormThreads, kResident>(stream, grid, PreviousKernel{}, norm,
                                                                    threads, sums);
  if (!norm.gradients || sums.splits == 1) return;
  launch<parameter_sums_kernel, kNormThreads>(stream, {ceil_div(norm.gradients.cols, kWarp), grid.blocks_y},
                                              PreviousKernel{}, sums);
}

bool needs_chunks(const LayerNormInput& input) {
  return input.cols() > kNormItems * kNormThreads;
}

}  // namespace
}  // namespace wl::nn
#endif

void wl::nn::layer_norm(const Stream& stream, const LayerNorm& norm) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    const bool is_aligned = norm.input.has_whole_vectors() && norm.output.has_whole_vectors();
    if (needs_chunks(norm.input)) return layer_norm_on_gpu<RowKind::chunked>(stream, norm);
    return (is_aligned ? layer_norm_on_gpu<RowKind::aligned> : layer_norm_on_gpu<RowKind::plain>)(stream,
                                                                                                  norm);
  }
#endif
  layer_norm_on_cpu(stream, norm);
}

void wl::nn::layer_norm_backward(const Stream& stream, const LayerNormBackward& norm) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    const bool is_aligned = norm.input.has_whole_vectors() && norm.output_grad.has_whole_vectors() &&
                            norm.input_grad.has_whole_vectors() && has_aligned_rows(norm.gradients);
    if (needs_chunks(norm.input)) return layer_norm_backward_on_gpu<RowKind::chunked>(stream, norm);
    return (is_aligned ? layer_norm_backward_on_gpu<RowKind::aligned>
                       : layer_norm_backward_on_gpu<RowKind::plain>)(stream, norm);
  }
#endif
  layer_norm_backward_on_cpu(stream, norm);
}
