// The matrix product of layers that are neither fused nor packed. Each block computes one tile of the result,
// from slices of k that pass through a ring of buffers in shared memory. Every shape of block adds up k in
// the same order, as the fused kernel does, so a row's output does not depend on the size of its batch.
#pragma once

#include "global_step.cuh"
#include "matmul.cuh"

namespace wl::nn {

// A block has a square tile of `size`. Its first warps each compute `down` by `across` WarpTiles, and its
// last four load. `resident` blocks are meant to share a multiprocessor.
template <int size, int down, int across, int threads, int depth, int stages, int resident,
          bool tensor_cores = true>
struct BlockShape {
  static constexpr int kSize = size, kDown = down, kAcross = across, kThreads = threads;
  static constexpr int kDepth = depth, kStages = stages, kResident = resident;
  static constexpr int kLoaders = 4 * kWarp;
  static constexpr bool kTensorCores = tensor_cores;
  static constexpr int kWarpsAcross = size / (across * kWarpTileCols);
  static constexpr int kComputeWarps = kWarpsAcross * size / (down * kWarpTileRows);
  static constexpr int kOperandFloats =
      larger(size * activation_stride(depth), depth* activation_stride(size));
  static constexpr int kResultFloats = size * activation_stride(size);
  static constexpr size_t kSharedBytes =
      larger(2 * stages * kOperandFloats, kResultFloats + threads) * sizeof(float);
};

// One operand's side of a block's tile: its slices, one after another. k runs along the source's rows or its
// columns. What lies outside the source arrives as zeros.
template <class Shape, bool k_is_rows, int stride>
class SliceLoader {
 public:
  // The tile starts at `offset` of the other axis, which has length `extent`.
  WL_DEVICE SliceLoader(const GlobalTile& source, int64_t k, int64_t offset, int64_t extent)
      : source_(source),
        next_(k_is_rows ? source.at(k, 0) + offset : source.at(offset, 0) + k),
        extent_(static_cast<int>(smaller<int64_t>(Shape::kSize, extent - offset))) {}

  WL_DEVICE static SharedTile tile_at(int offset) { return {offset, stride}; }

  // Starts to copy the next slice, which has `length` values of k.
  WL_DEVICE void start(int offset, int length) {
    const int rows = k_is_rows ? length : extent_, cols = k_is_rows ? extent_ : length;
    if (source_.aligned) {
      start_by<4>(tile_at(offset), rows, cols);
    } else {
      start_by<1>(tile_at(offset), rows, cols);
    }
    next_ += k_is_rows ? Shape::kDepth * source_.stride : Shape::kDepth;
  }

 private:
  static constexpr int kRows = k_is_rows ? Shape::kDepth : Shape::kSize;
  static constexpr int kCols = k_is_rows ? Shape::kSize : Shape::kDepth;

  template <int floats>
  WL_DEVICE void start_by(const SharedTile& tile, int rows, int cols) const {
    constexpr int kLanes = kCols / floats, kRowStep = Shape::kLoaders / kLanes, kCopies = kRows / kRowStep;
    constexpr int kUnrolled = smaller(kCopies, 8);
    const int row = threadIdx.x % Shape::kLoaders / kLanes, col = threadIdx.x % kLanes * floats;
    const float* source = next_ + row * source_.stride + col;
    float* destination = tile.at(row, col);
    int rows_left = col < cols ? rows - row : 0;
    WL_NO_UNROLL
    for (int first = 0; first < kCopies; first += kUnrolled) {
      WL_UNROLL
      for (int copy = 0; copy < kUnrolled; ++copy, source += kRowStep * source_.stride) {
        ptx::copy_async<floats * 4>(destination + copy * kRowStep * stride, source,
                                    copy * kRowStep < rows_left);
      }
      destination += kUnrolled * kRowStep * stride;
      rows_left -= kUnrolled * kRowStep;
    }
  }

  const GlobalTile source_;
  const float* next_;
  const int extent_;
};

// One block's part of a step.
template <class Shape>
class BlockMatmul {
 public:
  WL_HD static int64_t height(const GlobalStep& step) {
    return is_weight_gradient(step.kind) ? step.input.first.cols : step.rows;
  }

  static int64_t tiles(const GlobalStep& step) {
    return ceil_div(height(step), kSize) * ceil_div(step.cols(), kSize);
  }

  WL_DEVICE BlockMatmul(const GlobalStep& step, unsigned block, const Divisor& tiles, const Divisor& across)
      : step_(step),
        split_(tiles.divide(block)),
        top_(int64_t{across.divide(tiles.remainder(block))} * kSize),
        left_(across.remainder(tiles.remainder(block)) * kSize) {}

  WL_DEVICE void run() const {
    const Vec4 bias = step_.epilogue(0).bias_at(left_ + result_col());
    if (step_.kind == StepKind::dense) {
      multiply<Transpose::none>();
    } else if (step_.kind == StepKind::dense_input_gradient) {
      multiply<Transpose::right>();
    } else {
      multiply<Transpose::left>();
    }
    __syncthreads();
    write_results(bias);
    if (has_bias_gradient()) write_bias_gradient();
  }

 private:
  static constexpr int kSize = Shape::kSize, kDepth = Shape::kDepth, kThreads = Shape::kThreads;
  static constexpr int kBiasParts = kThreads / kSize;

  // The accumulators pass through shared memory, so that one short loop can finish them all.
  WL_DEVICE static SharedTile results() { return {0, activation_stride(kSize)}; }
  WL_DEVICE static int result_col() { return threadIdx.x * 4 % kSize; }
  WL_DEVICE static float* bias_parts() { return ptx::dynamic_shared<float>() + Shape::kResultFloats; }
  WL_DEVICE bool has_bias_gradient() const {
    return is_weight_gradient(step_.kind) && step_.bias.first && top_ == 0;
  }

  template <Transpose transpose>
  WL_DEVICE void multiply() const {
    constexpr bool kGradient = transpose == Transpose::left, kRight = transpose == Transpose::right;
    constexpr int kRightStride =
        kGradient ? activation_stride(kSize) : weight_stride(kRight ? kDepth : kSize);
    const int64_t begin = kGradient ? step_.split_begin(split_) : 0;
    const int64_t length = (kGradient ? step_.split_end(split_) : step_.input.first.cols) - begin;
    SliceLoader<Shape, kGradient, activation_stride(kGradient ? kSize : kDepth)> a(step_.input.own(), begin,
                                                                                   top_, height(step_));
    SliceLoader<Shape, !kRight, kRightStride> b(step_.operand_b.own(), begin, left_, step_.cols());
    const bool loads = static_cast<int>(threadIdx.x) >= kThreads - Shape::kLoaders;
    const bool computes = warp_index() < Shape::kComputeWarps;
    WarpTile<transpose> tiles[Shape::kDown][Shape::kAcross];
    WL_UNROLL
    for (int i = 0; i < Shape::kDown * Shape::kAcross; ++i) {
      const int top =
          (warp_index() / Shape::kWarpsAcross * Shape::kDown + i / Shape::kAcross) * kWarpTileRows;
      const int left =
          (warp_index() % Shape::kWarpsAcross * Shape::kAcross + i % Shape::kAcross) * kWarpTileCols;
      tiles[i / Shape::kAcross][i % Shape::kAcross] = {top, left, top + kWarpTileRows};
    }

    constexpr int kStageFloats = 2 * Shape::kOperandFloats, kAhead = (Shape::kStages - 1) * kDepth;
    const auto after = [](int offset) {
      return offset == (Shape::kStages - 1) * kStageFloats ? 0 : offset + kStageFloats;
    };
    float bias = 0;
    int loading = 0;
    // The first iterations only load.
    WL_NO_UNROLL
    for (int64_t k = -kAhead; k < length; k += kDepth) {
      if (k >= 0) {
        ptx::await_copies<Shape::kStages - 2>();
        __syncthreads();
      }
      if (k + kAhead < length && (Shape::kLoaders == kThreads || loads)) {
        const int slice = static_cast<int>(smaller<int64_t>(kDepth, length - k - kAhead));
        a.start(loading, slice);
        b.start(loading + Shape::kOperandFloats, slice);
      }
      ptx::commit_copies();
      loading = after(loading);
      if (k < 0) continue;
      const SharedTile right = b.tile_at(loading + Shape::kOperandFloats);
      if (Shape::kComputeWarps * kWarp == kThreads || computes) {
        WarpTile<transpose>::template accumulate<Shape::kTensorCores, kDepth>(tiles, a.tile_at(loading),
                                                                              right);
      }
      if (kGradient && has_bias_gradient()) {
        WL_UNROLL
        for (int row = 0; row < kDepth; row += kBiasParts)
          bias += *right.at(row + threadIdx.x / kSize, threadIdx.x % kSize);
      }
    }
    __syncthreads();
    if (kGradient) bias_parts()[threadIdx.x] = bias;
    if (!computes) return;
    WL_UNROLL
    for (int i = 0; i < Shape::kDown * Shape::kAcross; ++i) {
      results().store(tiles[i / Shape::kAcross][i % Shape::kAcross].fragment(INT16_MAX, {}));
    }
  }

  WL_DEVICE void write_results(const Vec4& bias) const {
    constexpr int kLanes = kSize / 4, kRowStep = kThreads / kLanes;
    const int rows = static_cast<int>(smaller<int64_t>(kSize, height(step_) - top_));
    const int col = result_col();
    if (left_ + col >= step_.cols()) return;
    WL_NO_UNROLL
    for (int row = threadIdx.x / kLanes; row < rows; row += kFragmentRows * kRowStep) {
      ThreadFragment fragment{{}, row, kRowStep, (rows - row + kRowStep - 1) / kRowStep, col};
      load_fragment(results(), fragment, fragment.sums);
      fragment.col += left_;
      WL_UNROLL
      for (Vec4& sums : fragment.sums) sums += bias;
      step_.finish(top_, fragment, split_);
    }
  }

  WL_DEVICE void write_bias_gradient() const {
    const int col = left_ + threadIdx.x;
    if (threadIdx.x >= kSize || col >= step_.cols()) return;
    float sum = 0;
    WL_UNROLL
    for (int part = 0; part < kBiasParts; ++part) sum += bias_parts()[part * kSize + threadIdx.x];
    step_.bias.own().data[split_ * step_.partial_size + col] = sum;
  }

  const GlobalStep& step_;
  const int split_;
  const int64_t top_;
  const int left_;
};

// Up to two steps that do not depend on each other, in one launch. The second has the blocks from `boundary`
// on.
struct MatmulPair {
  struct Part {
    GlobalStep step;
    Divisor tiles, tiles_across;
  } parts[2];
  unsigned boundary;
};

template <class Shape>
WL_DEVICE void matmul_kernel(const MatmulPair& pair) {
  const bool is_second = blockIdx.x >= pair.boundary;
  const MatmulPair::Part& part = pair.parts[is_second];
  BlockMatmul<Shape>(part.step, blockIdx.x - (is_second ? pair.boundary : 0), part.tiles, part.tiles_across)
      .run();
}

}  // namespace wl::nn
