// Kernels for a step that is too wide, or whose windows are too long, for a block's shared memory.
#pragma once

#include "filter.h"
#include "product.cuh"
#include "slabs.cuh"

namespace wl::nn {

inline constexpr int kStepThreads = 256;

// A Step in global memory. A weight gradient reads `other` and writes one slab for each blockIdx.y.
struct GlobalStep {
  GlobalTile input, other, target;
  Epilogue<GlobalTile> epilogue;
  float* bias_target;
  int64_t rows, rows_per_slab, slab_size;
  int window, lags;
  StepKind kind;

  // The share's rows count from `first`.
  WL_DEVICE void finish(int64_t first, Share& share) const {
    const auto& [bias, addend, gate, activation, gate_activation] = epilogue;
    Epilogue<GlobalTile>{bias, addend.from_row(first), gate.from_row(first), activation,
                         gate_activation}(share);
    target.from_row(first).store(share);
  }
  WL_DEVICE GlobalTile slab() const { return target.moved(blockIdx.y * slab_size); }
  WL_DEVICE int64_t slab_begin() const { return blockIdx.y * rows_per_slab; }
  WL_DEVICE int64_t slab_end() const { return smaller(rows, slab_begin() + rows_per_slab); }
};

// A block's square of a product, whose terms pass through two shared buffers in turn.
template <Form form, bool tensor_cores>
struct Square {
  // Cards without tensor cores have less shared memory.
  static constexpr int kSide = 64, kDepth = tensor_cores ? 64 : 32;
  static constexpr int kOperandFloats = kSide * activation_stride(kDepth);
  static constexpr size_t kSharedBytes = 4 * kOperandFloats * sizeof(float);
  static constexpr bool kGradient = form == Form::left_transposed;

  const GlobalStep& step;
  int64_t top, left;

  WL_DEVICE static SharedTile left_tile(int buffer) {
    return {2 * buffer * kOperandFloats, activation_stride(kGradient ? kSide : kDepth)};
  }

  WL_DEVICE static SharedTile right_tile(int buffer) {
    const int cols = form == Form::right_transposed ? kDepth : kSide;
    return {(2 * buffer + 1) * kOperandFloats, kGradient ? activation_stride(cols) : weight_stride(cols)};
  }

  // The terms from k up to `end` are the source's rows, or else its columns, and it has `sides` of the other.
  WL_DEVICE static void copy(const GlobalTile& source, bool terms_are_rows, int64_t k, int64_t end,
                             int64_t side, int64_t sides, const SharedTile& target) {
    const int terms = static_cast<int>(smaller<int64_t>(kDepth, end - k));
    const int others = static_cast<int>(smaller<int64_t>(kSide, sides - side));
    start_copy<kStepThreads>(
        terms_are_rows ? TileCopy{source.at(k, side), source.stride, terms, others, target, kDepth, kSide}
                       : TileCopy{source.at(side, k), source.stride, others, terms, target, kSide, kDepth},
        source.aligned);
  }

  WL_HD static int64_t height(const GlobalStep& step) { return kGradient ? step.input.cols : step.rows; }

  WL_DEVICE void start_terms(int64_t k, int64_t end, int buffer) const {
    if (k < end) {
      copy(step.input, kGradient, k, end, top, height(step), left_tile(buffer));
      copy(step.other, form != Form::right_transposed, k, end, left, step.target.cols, right_tile(buffer));
    }
    ptx::commit_copies();
  }
};

template <Form form, bool tensor_cores>
WL_DEVICE void product_kernel(const GlobalStep& step) {
  using Block = Square<form, tensor_cores>;
  const unsigned across = ceil_div(step.target.cols, Block::kSide);
  const Block square{step, int64_t{blockIdx.x / across} * Block::kSide, blockIdx.x % across * Block::kSide};
  const int64_t begin = Block::kGradient ? step.slab_begin() : 0;
  const int64_t end = Block::kGradient ? step.slab_end() : step.input.cols;
  const bool sums_bias =
      Block::kGradient && step.bias_target && square.top == 0 && threadIdx.x < Block::kSide;
  Patch<form> patch(warp_index() / 4 * kPatchRows, warp_index() % 4 * kPatchCols, Block::kSide);
  float bias = 0;
  int buffer = 0;
  square.start_terms(begin, end, buffer);
  for (int64_t k = begin; k < end; k += Block::kDepth, buffer ^= 1) {
    ptx::await_copies();
    __syncthreads();
    square.start_terms(k + Block::kDepth, end, buffer ^ 1);
    patch.template accumulate<tensor_cores>(Block::left_tile(buffer), Block::right_tile(buffer),
                                            Block::kDepth);
    if (sums_bias) bias += column_sum(Block::right_tile(buffer), Block::kDepth, threadIdx.x);
  }

  const Quad biases = step.epilogue.bias_at(static_cast<int>(square.left) + patch.col());
  Share share =
      patch.share(static_cast<int>(smaller<int64_t>(Block::kSide, Block::height(step) - square.top)), biases);
  share.col += static_cast<int>(square.left);
  if (Block::kGradient) {
    step.slab().from_row(square.top).store(share);
  } else {
    step.finish(square.top, share);
  }
  const int64_t bias_col = square.left + threadIdx.x;
  if (sums_bias && bias_col < step.target.cols) {
    step.bias_target[blockIdx.y * step.slab_size + bias_col] = bias;
  }
}

// One thread for each four columns of each line: a row, or a span of a filter.
struct QuadOfLine {
  int64_t line;
  int col;

  WL_DEVICE explicit QuadOfLine(int cols) {
    const int64_t item = int64_t{blockIdx.x} * kStepThreads + threadIdx.x, quads = ceil_div(cols, 4);
    line = item / quads;
    col = static_cast<int>(item % quads * 4);
  }

  static int64_t blocks(int64_t lines, int cols) { return ceil_div(lines * ceil_div(cols, 4), kStepThreads); }
};

WL_DEVICE void pointwise_kernel(const GlobalStep& step) {
  const auto [row, col] = QuadOfLine(step.target.cols);
  if (row >= step.rows) return;
  Share share{{step.input.read(step.input.at(row, col), col)}, 0, 1, 1, col};
  step.finish(row, share);
}

WL_DEVICE void filter_kernel(const GlobalStep& step) {
  const auto [span, col] = QuadOfLine(step.target.cols);
  const int64_t spans = ceil_div(step.window, kFilterSpan), first = span / spans * step.window;
  if (first >= step.rows) return;
  const int start = static_cast<int>(span % spans * kFilterSpan);
  const Walk walk(step.window, start, step.kind == StepKind::filter);
  Share share{{}, 0, walk.direction, walk.length, col};
  correlate<GlobalTile>({step.other, 0, col, step.lags},
                        {step.input, first + walk.row, col, walk.length, walk.direction}, share.sums);
  step.finish(first + walk.row, share);
}

WL_DEVICE void filter_weight_gradient_kernel(const GlobalStep& step) {
  const auto [span, col] = QuadOfLine(step.target.cols);
  if (span * kFilterSpan >= step.lags) return;
  const int start = static_cast<int>(span * kFilterSpan);
  Share share{{}, start, 1, step.lags - start, col};
  correlate_rows(step.input, step.other, step.slab_begin(), step.slab_end(), step.window, col, start,
                 share.sums);
  step.slab().store(share);
}

template <Form form, bool tensor_cores = true>
void launch_product(const Stream& stream, const GlobalStep& step, int64_t slabs, bool has_tensor_cores) {
  using Block = Square<form, tensor_cores>;
  const bool fits = Block::kSharedBytes <= static_cast<size_t>(stream.raw().max_shared_bytes);
  if (tensor_cores && !(has_tensor_cores && fits))
    return launch_product<form, false>(stream, step, slabs, false);
  const int64_t squares =
      ceil_div(Block::height(step), Block::kSide) * ceil_div(step.target.cols, Block::kSide);
  launch<product_kernel<form, tensor_cores>, kStepThreads>(stream, {squares, slabs, Block::kSharedBytes},
                                                           step);
}

inline void launch_weight_gradient(const Stream& stream, const Program& program, const Step& step,
                                   GlobalStep global, bool tensor_cores) {
  const int index = static_cast<int>(&step - program.steps.data());
  const Range range = program.gradient_range(index, index + 1);
  const Extent extent = program.weight_extent(step);
  // Enough slabs for about four blocks a multiprocessor, each with 128 rows or more.
  const int64_t wanted = ceil_div(4 * stream.processors(), ceil_div(extent.size(), 4096));
  global.slab_size = slab_size(range);
  const int64_t slabs = program.slabs_that_fit(smaller(wanted, global.rows / 128), global.slab_size);
  float* slab = program.slab_memory(range, slabs);
  global.rows_per_slab = ceil_div(global.rows, slabs);
  global.other = GlobalTile::of(program.matrix(step.output));
  global.target = GlobalTile::of(slab + (step.weights - range.begin), extent.cols, extent.cols);
  global.bias_target = step.bias == kAbsent ? nullptr : slab + (step.bias - range.begin);
  if (is_filter(step.kind)) {
    const int64_t blocks = QuadOfLine::blocks(ceil_div(step.lags, kFilterSpan), global.target.cols);
    launch<filter_weight_gradient_kernel, kStepThreads>(stream, {blocks, slabs}, global);
  } else {
    launch_product<Form::left_transposed>(stream, global, slabs, tensor_cores);
  }
  add_slabs(stream, program, range, slabs);
}

inline void launch_single_step(const Stream& stream, const Program& program, const Step& step,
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
  global.target = GlobalTile::of(program.matrix(step.output));
  global.other = weights_at(step.weights, program.weight_extent(step).cols);
  global.epilogue = {weights_at(step.bias, global.target.cols), GlobalTile::of(program.matrix(step.addend)),
                     GlobalTile::of(program.matrix(step.gate)), step.activation, step.gate_activation};
  if (step.kind == StepKind::dense) {
    launch_product<Form::plain>(stream, global, 1, tensor_cores);
  } else if (step.kind == StepKind::dense_input_gradient) {
    launch_product<Form::right_transposed>(stream, global, 1, tensor_cores);
  } else if (step.kind == StepKind::pointwise) {
    launch<pointwise_kernel, kStepThreads>(stream, {QuadOfLine::blocks(global.rows, global.target.cols)},
                                           global);
  } else {
    const int64_t spans = global.rows / global.window * ceil_div(global.window, kFilterSpan);
    launch<filter_kernel, kStepThreads>(stream, {QuadOfLine::blocks(spans, global.target.cols)}, global);
  }
}

}  // namespace wl::nn
