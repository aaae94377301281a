// Unfused kernels, one launch per step. They run the steps that are too wide, or whose windows are too long,
// for the fused kernel's shared memory.
#pragma once

#include "block_matmul.cuh"
#include "filter.h"
#include "split_k.cuh"

namespace wl::nn {

inline constexpr int kStepThreads = 256;

// Maps a thread to four columns of one line, where a line is a row or a chunk of a filter's outputs.
struct ThreadCoord {
  int64_t line;
  int col;

  WL_DEVICE explicit ThreadCoord(int cols, unsigned block = blockIdx.x) {
    const int64_t item = int64_t{block} * kStepThreads + threadIdx.x, vecs = ceil_div(cols, 4);
    line = item / vecs;
    col = static_cast<int>(item % vecs * 4);
  }

  static int64_t blocks(int64_t lines, int cols) { return ceil_div(lines * ceil_div(cols, 4), kStepThreads); }
};

WL_DEVICE void pointwise_kernel(const GlobalStep& step) {
  const auto [row, col] = ThreadCoord(step.cols());
  if (row >= step.rows) return;
  const GlobalTile input = step.input.own();
  ThreadFragment fragment{{input.read(input.at(row, col), col)}, 0, 1, 1, col};
  step.finish(row, fragment);
}

WL_DEVICE void filter_kernel(const GlobalStep& step) {
  const auto [chunk, col] = ThreadCoord(step.cols());
  const int64_t chunks = ceil_div(step.window, kFilterChunk), first = chunk / chunks * step.window;
  if (first >= step.rows) return;
  const int start = static_cast<int>(chunk % chunks * kFilterChunk);
  const WindowSlice slice(step.window, start, step.kind == StepKind::filter);
  ThreadFragment fragment{{}, 0, slice.direction, slice.length, col};
  correlate<GlobalTile>({step.operand_b.own(), 0, col, step.lags},
                        {step.input.own(), first + slice.row, col, slice.length, slice.direction},
                        fragment.sums);
  step.finish(first + slice.row, fragment);
}

WL_DEVICE void filter_weight_gradient_kernel(const GlobalStep& step) {
  const int split = blockIdx.x % step.splits;
  const auto [chunk, col] = ThreadCoord(step.cols(), blockIdx.x / step.splits);
  if (chunk * kFilterChunk >= step.lags) return;
  const int start = static_cast<int>(chunk * kFilterChunk);
  ThreadFragment fragment{{}, start, 1, step.lags - start, col};
  correlate_rows(step.input.own(), step.operand_b.own(), step.split_begin(split), step.split_end(split),
                 step.window, col, start, fragment.sums);
  step.partial(split).store(fragment);
}

// Larger tiles do more work per load, and small ones spread a small product over more multiprocessors.
using MediumBlock = BlockShape<64, 1, 2, 128, 32, 3, 3>;
using SmallBlock = BlockShape<32, 1, 1, 256, 64, 5, 2>;
using PlainBlock = BlockShape<64, 1, 1, 256, 32, 2, 2, false>;

// Launches the steps of a program one by one.
class UnfusedLauncher {
 public:
  UnfusedLauncher(const Stream& stream, const Program& program, bool tensor_cores)
      : stream_(stream), program_(program), tensor_cores_(tensor_cores) {}

  // Runs the step at `index`, and the next if it can share the launch. Returns the index after them.
  int run(int index) const {
    const Step& step = program_.steps[index];
    if (step.kind == StepKind::pointwise || is_filter(step.kind)) return run_element_wise(index), index + 1;
    const int count = program_.runs_beside_previous(index + 1) &&
                              step.kind == StepKind::dense_input_gradient &&
                              program_.steps[index + 1].kind == StepKind::dense_weight_gradient
                          ? 2
                          : 1;
    if (!tensor_cores_ || !fits<MediumBlock>()) {
      return run_matmuls<PlainBlock>(index, count);
    }
    const int size = tile_size(index);
    const int together = count == 2 && tile_size(index + 1) == size ? 2 : 1;
    if (size == MediumBlock::kSize || !fits<SmallBlock>()) return run_matmuls<MediumBlock>(index, together);
    return run_matmuls<SmallBlock>(index, together);
  }

 private:
  static constexpr int kMinSplitRows = 256, kSplitAlignment = 64;

  template <class Shape>
  bool fits() const {
    return Shape::kSharedBytes <= static_cast<size_t>(stream_.raw().max_shared_bytes);
  }

  Range gradients_of(int index) const { return program_.gradient_range(index, index + 1); }

  int64_t splits_of(int index, int64_t wanted) const {
    if (!is_weight_gradient(program_.steps[index].kind)) return 1;
    const int64_t size = partial_size(gradients_of(index));
    return program_.splits_that_fit(
        smaller<int64_t>(wanted / program_.members, program_.rows() / kMinSplitRows), size);
  }

  // The larger tile, if it is mostly inside the result and keeps the multiprocessors busy.
  int tile_size(int index) const {
    const Step& step = program_.steps[index];
    const int64_t rows = is_weight_gradient(step.kind) ? program_.matrix(step.input).cols : program_.rows();
    const int64_t cols = program_.matrix(step.output).cols;
    constexpr int kSize = MediumBlock::kSize;
    const int64_t blocks = ceil_div(rows, kSize) * ceil_div(cols, kSize) * splits_of(index, INT32_MAX);
    const bool is_busy = blocks * program_.members >= 0.9 * stream_.processors();
    return smaller(rows, cols) > kSize / 2 && is_busy ? kSize : SmallBlock::kSize;
  }

  GlobalStep global_step(int index, int64_t splits) const {
    const Step& step = program_.steps[index];
    const Extent extent = program_.weight_extent(step);
    GlobalStep global{};
    global.input = MemberTiles::of(program_, step.input);
    global.rows = program_.rows();
    global.splits = static_cast<int>(splits);
    global.window = static_cast<int>(program_.window);
    global.lags = static_cast<int>(step.lags);
    global.kind = step.kind;
    if (is_weight_gradient(step.kind)) {
      const Range range = gradients_of(index);
      float* partial = program_.first_partial(range, splits);
      global.partial_size = partial_size(range);
      global.rows_per_split = ceil_div(global.rows, splits * kSplitAlignment) * kSplitAlignment;
      const auto partial_at = [&](int64_t offset) {
        float* data = offset == kAbsent ? nullptr : partial + (offset - range.begin);
        return MemberTiles::of(data, extent.cols, extent.cols, program_.partial_member_stride(splits));
      };
      global.operand_b = MemberTiles::of(program_, step.output);
      global.destination = partial_at(step.weights);
      global.bias = partial_at(step.bias);
      return global;
    }
    const auto weights_at = [&](int64_t offset, int64_t cols) {
      const float* data = offset == kAbsent ? nullptr : program_.weights.data + offset;
      return MemberTiles::of(data, cols, cols, program_.weight_stride);
    };
    global.destination = MemberTiles::of(program_, step.output);
    global.operand_b = weights_at(step.weights, extent.cols);
    global.bias = weights_at(step.bias, global.cols());
    global.addend = MemberTiles::of(program_, step.addend);
    global.saved_output = MemberTiles::of(program_, step.saved_output);
    global.activation = step.activation;
    global.backward_activation = step.backward_activation;
    return global;
  }

  // A weight gradient gets the first blocks, since each of them may take long.
  template <class Shape>
  int run_matmuls(int index, int count) const {
    const int last = index + count - 1;
    MatmulPair pair{};
    int64_t blocks = 0;
    for (int part = 0; part < count; ++part) {
      const int64_t tiles = BlockMatmul<Shape>::tiles(global_step(last - part, 1));
      const GlobalStep step =
          global_step(last - part, splits_of(last - part, stream_.processors() * Shape::kResident / tiles));
      pair.parts[part] = {step, Divisor::of(tiles), Divisor::of(ceil_div(step.cols(), Shape::kSize))};
      blocks += tiles * step.splits;
      if (part == 0) pair.boundary = static_cast<unsigned>(blocks);
    }
    launch<matmul_kernel<Shape>, Shape::kThreads, Shape::kResident>(
        stream_, {blocks, program_.members, Shape::kSharedBytes}, pair);
    reduce_partials(stream_, program_, gradients_of(last), pair.parts[0].step.splits);
    return last + 1;
  }

  void run_element_wise(int index) const {
    const Step& step = program_.steps[index];
    if (step.kind == StepKind::filter_weight_gradient) {
      const int64_t wanted =
          ceil_div(4 * stream_.processors(), ceil_div(program_.weight_extent(step).size(), 4096));
      const GlobalStep global = global_step(index, splits_of(index, wanted));
      const int64_t blocks = ThreadCoord::blocks(ceil_div(step.lags, kFilterChunk), global.cols());
      launch<filter_weight_gradient_kernel, kStepThreads>(stream_, {blocks * global.splits, program_.members},
                                                          global);
      return reduce_partials(stream_, program_, gradients_of(index), global.splits);
    }
    const GlobalStep global = global_step(index, 1);
    const int cols = global.cols();
    if (step.kind == StepKind::pointwise) {
      return launch<pointwise_kernel, kStepThreads>(
          stream_, {ThreadCoord::blocks(global.rows, cols), program_.members}, global);
    }
    const int64_t chunks = global.rows / global.window * ceil_div(global.window, kFilterChunk);
    launch<filter_kernel, kStepThreads>(stream_, {ThreadCoord::blocks(chunks, cols), program_.members},
                                        global);
  }

  const Stream& stream_;
  const Program& program_;
  const bool tensor_cores_;
};

}  // namespace wl::nn
