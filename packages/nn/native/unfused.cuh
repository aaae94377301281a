// Unfused kernels, one launch per step. They run the steps that are too wide, or whose windows are too long,
// for the fused kernel's shared memory.
#pragma once

#include "filter.h"
#include "matmul.cuh"
#include "split_k.cuh"

namespace wl::nn {

inline constexpr int kStepThreads = 256;

// A Step with its operands in global memory. `operand_b` is the weights or, for a weight gradient, the
// gradient of the layer's output. A weight gradient writes one split-K partial per blockIdx.y.
struct GlobalStep {
  GlobalTile input, operand_b, destination;
  Epilogue<GlobalTile> epilogue;
  float* bias_destination;
  int64_t rows, rows_per_split, partial_size;
  int window, lags;
  StepKind kind;

  // Applies the epilogue and stores the fragment, whose rows count from `first`.
  WL_DEVICE void finish(int64_t first, ThreadFragment& fragment) const {
    const auto& [bias, addend, saved_output, activation, backward_activation] = epilogue;
    Epilogue<GlobalTile>{bias, addend.from_row(first), saved_output.from_row(first), activation,
                         backward_activation}(fragment);
    destination.from_row(first).store(fragment);
  }
  WL_DEVICE GlobalTile partial() const { return destination.moved(blockIdx.y * partial_size); }
  WL_DEVICE int64_t split_begin() const { return blockIdx.y * rows_per_split; }
  WL_DEVICE int64_t split_end() const { return smaller(rows, split_begin() + rows_per_split); }
};

// One block's square tile of a matrix multiplication. Its operands are double-buffered in shared memory.
template <Transpose transpose, bool tensor_cores>
struct BlockTile {
  // GPUs without TF32 tensor cores have less shared memory, so they take shorter slices of k.
  static constexpr int kSize = 64, kDepth = tensor_cores ? 64 : 32;
  static constexpr int kOperandFloats = kSize * activation_stride(kDepth);
  static constexpr size_t kSharedBytes = 4 * kOperandFloats * sizeof(float);
  static constexpr bool kGradient = transpose == Transpose::left;

  const GlobalStep& step;
  int64_t top, left;

  WL_DEVICE static SharedTile left_tile(int buffer) {
    return {2 * buffer * kOperandFloats, activation_stride(kGradient ? kSize : kDepth)};
  }

  WL_DEVICE static SharedTile right_tile(int buffer) {
    const int cols = transpose == Transpose::right ? kDepth : kSize;
    return {(2 * buffer + 1) * kOperandFloats, kGradient ? activation_stride(cols) : weight_stride(cols)};
  }

  // Starts to copy an operand's slice from `k` up to `end`. The k axis is the source's rows or its columns.
  // Its other axis has length `extent`, and the slice starts at `offset` there.
  WL_DEVICE static void copy(const GlobalTile& source, bool k_is_rows, int64_t k, int64_t end, int64_t offset,
                             int64_t extent, const SharedTile& destination) {
    const int k_count = static_cast<int>(smaller<int64_t>(kDepth, end - k));
    const int other_count = static_cast<int>(smaller<int64_t>(kSize, extent - offset));
    start_copy<kStepThreads>(
        k_is_rows
            ? TileCopy{source.at(k, offset), source.stride, k_count, other_count, destination, kDepth, kSize}
            : TileCopy{source.at(offset, k), source.stride, other_count, k_count, destination, kSize, kDepth},
        source.aligned);
  }

  WL_HD static int64_t height(const GlobalStep& step) { return kGradient ? step.input.cols : step.rows; }

  WL_DEVICE void start_loads(int64_t k, int64_t end, int buffer) const {
    if (k < end) {
      copy(step.input, kGradient, k, end, top, height(step), left_tile(buffer));
      copy(step.operand_b, transpose != Transpose::right, k, end, left, step.destination.cols,
           right_tile(buffer));
    }
    ptx::commit_copies();
  }
};

template <Transpose transpose, bool tensor_cores>
WL_DEVICE void matmul_kernel(const GlobalStep& step) {
  using Block = BlockTile<transpose, tensor_cores>;
  const unsigned items_per_row = ceil_div(step.destination.cols, Block::kSize);
  const Block block_tile{step, int64_t{blockIdx.x / items_per_row} * Block::kSize,
                         blockIdx.x % items_per_row * Block::kSize};
  const int64_t begin = Block::kGradient ? step.split_begin() : 0;
  const int64_t end = Block::kGradient ? step.split_end() : step.input.cols;
  const bool sums_bias =
      Block::kGradient && step.bias_destination && block_tile.top == 0 && threadIdx.x < Block::kSize;
  WarpTile<transpose> warp_tile(warp_index() / 4 * kWarpTileRows, warp_index() % 4 * kWarpTileCols,
                                Block::kSize);
  float bias = 0;
  int buffer = 0;
  block_tile.start_loads(begin, end, buffer);
  for (int64_t k = begin; k < end; k += Block::kDepth, buffer ^= 1) {
    ptx::await_copies();
    __syncthreads();
    block_tile.start_loads(k + Block::kDepth, end, buffer ^ 1);
    warp_tile.template accumulate<tensor_cores>(Block::left_tile(buffer), Block::right_tile(buffer),
                                                Block::kDepth);
    if (sums_bias) bias += column_sum(Block::right_tile(buffer), Block::kDepth, threadIdx.x);
  }

  const Vec4 biases = step.epilogue.bias_at(static_cast<int>(block_tile.left) + warp_tile.col());
  ThreadFragment fragment = warp_tile.fragment(
      static_cast<int>(smaller<int64_t>(Block::kSize, Block::height(step) - block_tile.top)), biases);
  fragment.col += static_cast<int>(block_tile.left);
  if (Block::kGradient) {
    step.partial().from_row(block_tile.top).store(fragment);
  } else {
    step.finish(block_tile.top, fragment);
  }
  const int64_t bias_col = block_tile.left + threadIdx.x;
  if (sums_bias && bias_col < step.destination.cols) {
    step.bias_destination[blockIdx.y * step.partial_size + bias_col] = bias;
  }
}

// Maps a thread to four columns of one line, where a line is a row or a chunk of a filter's outputs.
struct ThreadCoord {
  int64_t line;
  int col;

  WL_DEVICE explicit ThreadCoord(int cols) {
    const int64_t item = int64_t{blockIdx.x} * kStepThreads + threadIdx.x, vecs = ceil_div(cols, 4);
    line = item / vecs;
    col = static_cast<int>(item % vecs * 4);
  }

  static int64_t blocks(int64_t lines, int cols) { return ceil_div(lines * ceil_div(cols, 4), kStepThreads); }
};

WL_DEVICE void pointwise_kernel(const GlobalStep& step) {
  const auto [row, col] = ThreadCoord(step.destination.cols);
  if (row >= step.rows) return;
  ThreadFragment fragment{{step.input.read(step.input.at(row, col), col)}, 0, 1, 1, col};
  step.finish(row, fragment);
}

WL_DEVICE void filter_kernel(const GlobalStep& step) {
  const auto [chunk, col] = ThreadCoord(step.destination.cols);
  const int64_t chunks = ceil_div(step.window, kFilterChunk), first = chunk / chunks * step.window;
  if (first >= step.rows) return;
  const int start = static_cast<int>(chunk % chunks * kFilterChunk);
  const WindowSlice slice(step.window, start, step.kind == StepKind::filter);
  ThreadFragment fragment{{}, 0, slice.direction, slice.length, col};
  correlate<GlobalTile>({step.operand_b, 0, col, step.lags},
                        {step.input, first + slice.row, col, slice.length, slice.direction}, fragment.sums);
  step.finish(first + slice.row, fragment);
}

WL_DEVICE void filter_weight_gradient_kernel(const GlobalStep& step) {
  const auto [chunk, col] = ThreadCoord(step.destination.cols);
  if (chunk * kFilterChunk >= step.lags) return;
  const int start = static_cast<int>(chunk * kFilterChunk);
  ThreadFragment fragment{{}, start, 1, step.lags - start, col};
  correlate_rows(step.input, step.operand_b, step.split_begin(), step.split_end(), step.window, col, start,
                 fragment.sums);
  step.partial().store(fragment);
}

template <Transpose transpose, bool tensor_cores = true>
void launch_matmul(const Stream& stream, const GlobalStep& step, int64_t splits, bool has_tensor_cores) {
  using Block = BlockTile<transpose, tensor_cores>;
  const bool fits = Block::kSharedBytes <= static_cast<size_t>(stream.raw().max_shared_bytes);
  if (tensor_cores && !(has_tensor_cores && fits))
    return launch_matmul<transpose, false>(stream, step, splits, false);
  const int64_t block_tiles =
      ceil_div(Block::height(step), Block::kSize) * ceil_div(step.destination.cols, Block::kSize);
  launch<matmul_kernel<transpose, tensor_cores>, kStepThreads>(
      stream, {block_tiles, splits, Block::kSharedBytes}, step);
}

inline void launch_weight_gradient(const Stream& stream, const Program& program, const Step& step,
                                   GlobalStep global, bool tensor_cores) {
  const int index = static_cast<int>(&step - program.steps.data());
  const Range range = program.gradient_range(index, index + 1);
  const Extent extent = program.weight_extent(step);
  // Aims at four blocks per multiprocessor, with at least 128 rows per split.
  const int64_t wanted = ceil_div(4 * stream.processors(), ceil_div(extent.size(), 4096));
  global.partial_size = partial_size(range);
  const int64_t splits = program.splits_that_fit(smaller(wanted, global.rows / 128), global.partial_size);
  float* partial = program.first_partial(range, splits);
  global.rows_per_split = ceil_div(global.rows, splits);
  global.operand_b = GlobalTile::of(program.matrix(step.output));
  global.destination = GlobalTile::of(partial + (step.weights - range.begin), extent.cols, extent.cols);
  global.bias_destination = step.bias == kAbsent ? nullptr : partial + (step.bias - range.begin);
  if (is_filter(step.kind)) {
    const int64_t blocks = ThreadCoord::blocks(ceil_div(step.lags, kFilterChunk), global.destination.cols);
    launch<filter_weight_gradient_kernel, kStepThreads>(stream, {blocks, splits}, global);
  } else {
    launch_matmul<Transpose::left>(stream, global, splits, tensor_cores);
  }
  reduce_partials(stream, program, range, splits);
}

inline void launch_unfused(const Stream& stream, const Program& program, const Step& step,
                           bool tensor_cores) {
  GlobalStep global{};
  global.input = GlobalTile::of(program.matrix(step.input));
  global.rows = program.rows();
  global.window = static_cast<int>(program.window);
  global.lags = static_cast<int>(step.lags);
  global.kind = step.kind;
  if (is_weight_gradient(step.kind))
    return launch_weight_gradient(stream, program, step, global, tensor_cores);

  const auto weights_at = [&](int64_t offset, int64_t cols) {
    return offset == kAbsent ? GlobalTile{} : GlobalTile::of(program.weights.data + offset, cols, cols);
  };
  global.destination = GlobalTile::of(program.matrix(step.output));
  global.operand_b = weights_at(step.weights, program.weight_extent(step).cols);
  global.epilogue = {
      weights_at(step.bias, global.destination.cols), GlobalTile::of(program.matrix(step.addend)),
      GlobalTile::of(program.matrix(step.saved_output)), step.activation, step.backward_activation};
  if (step.kind == StepKind::dense) {
    launch_matmul<Transpose::none>(stream, global, 1, tensor_cores);
  } else if (step.kind == StepKind::dense_input_gradient) {
    launch_matmul<Transpose::right>(stream, global, 1, tensor_cores);
  } else if (step.kind == StepKind::pointwise) {
    launch<pointwise_kernel, kStepThreads>(
        stream, {ThreadCoord::blocks(global.rows, global.destination.cols)}, global);
  } else {
    const int64_t chunks = global.rows / global.window * ceil_div(global.window, kFilterChunk);
    launch<filter_kernel, kStepThreads>(stream, {ThreadCoord::blocks(chunks, global.destination.cols)},
                                        global);
  }
}

}  // namespace wl::nn
