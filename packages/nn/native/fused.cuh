// The fused multi-layer kernel, which executes a FusedPlan. A launch runs each instruction only about once,
// so the code is kept small: every kind of stage produces ThreadFragments, and they all share one epilogue.
#pragma once

#include "fused_plan.cuh"

namespace wl::nn {

// The block is warp-specialized. Its last warps are loader warps, which prefetch the inputs of the next phase
// into shared memory and sum the bias gradients. The other warps only compute.
inline constexpr int kComputeThreads = 256, kLoaderThreads = 128;

// One block's work on one tile of rows. Rows past the end of the batch load as zeros, so they add nothing to
// the gradients.
template <bool tensor_cores>
class FusedTile {
 public:
  WL_DEVICE FusedTile(const FusedPlan& plan, unsigned tile, int warp)
      : plan_(plan),
        tile_(tile),
        rows_(static_cast<int>(smaller<int64_t>(plan.tile_rows, plan.rows - first_row()))),
        height_(padded(plan.tile_rows)),
        warp_(warp),
        adds_to_partial_(tile != blockIdx.x) {}

  WL_DEVICE void run() const {
    // There is nothing to compute yet, so the compute warps help with the first loads.
    start_loads(warp_ / (kLoaderThreads / kWarp), plan_.first_loads, kComputeThreads / kLoaderThreads + 1);
    WL_NO_UNROLL
    for (int index = 0; index < plan_.stage_count; ++index) {
      const Stage stage = plan_.stages[index];
      if (stage.opens_phase) await_phase();
      if (warp_ < kComputeWarps) {
        run_stage(stage);
      } else {
        start_loads(stage.first_load, stage.last_load, 1);
        if (stage.bias_destination) bias_gradient(stage);
        if (stage.clears_padding) clear_padding(stage);
      }
    }
  }

 private:
  static constexpr int kComputeWarps = kComputeThreads / kWarp;

  WL_DEVICE int64_t first_row() const { return int64_t{tile_} * plan_.tile_rows; }

  WL_DEVICE void start_loads(int first, int last, int step) const {
    WL_NO_UNROLL
    for (int index = first; index < last; index += step) {
      const Load& load = plan_.loads[index];
      TileCopy copy = load.copy;
      copy.source += blockIdx.y * load.member_stride;
      if (load.is_per_tile) {
        copy.source += first_row() * copy.stride;
        copy.rows = rows_;
      }
      start_copy<kLoaderThreads>(copy, load.aligned);
    }
    ptx::commit_copies();
  }

  WL_DEVICE void await_phase() const {
    ptx::await_copies();
    __syncthreads();
  }

  WL_DEVICE void run_stage(const Stage& stage) const {
    const bool writes_partial = is_weight_gradient(stage.kind);
    GlobalTile destination = stage.destination;
    destination.data +=
        (writes_partial ? blockIdx.x : tile_) * stage.destination_step + blockIdx.y * stage.member_stride;
    // Weight gradients are dealt out from the last warp, which had the least work in the previous stage.
    WL_NO_UNROLL
    for (int iteration = writes_partial ? kComputeWarps - 1 - warp_ : warp_; iteration < stage.iterations;
         iteration += kComputeWarps) {
      ThreadFragment fragment = compute(stage, iteration);
      if (stage.has_fast_epilogue) {
        fast_epilogue(stage, fragment);
      } else if (!writes_partial) {
        stage.epilogue(fragment);
        if (stage.output) stage.output.store(fragment);
      } else if (adds_to_partial_) {
        add_tile(destination, fragment);
      }
      if (destination) destination.store(fragment, writes_partial ? INT32_MAX : rows_);
    }
  }

  // The epilogue and the store to shared memory, in half the instructions. See Stage::has_fast_epilogue.
  WL_DEVICE static void fast_epilogue(const Stage& stage, ThreadFragment& fragment) {
    // All activation tiles of the same width have the same stride.
    const int stride = activation_stride(stage.outputs);
    float* const first = SharedTile{0, stride}.at(fragment.row, fragment.col);
    const auto address_in = [&](const SharedTile& tile, int i) {
      return first + i * fragment.row_step * stride + tile.offset;
    };
    const auto& [bias, addend, saved_output, activation, backward_activation] = stage.epilogue;
    if (addend) {
      WL_UNROLL
      for (int i = 0; i < kFragmentRows; ++i) fragment.sums[i] += load_vec4(address_in(addend, i));
    }
    if (activation == Activation::relu) activate(Relu{}, fragment);
    if (activation == Activation::approximate_tanh) activate(ApproximateTanh{}, fragment);
    if (saved_output) {
      Vec4 outputs[kFragmentRows];
      WL_UNROLL
      for (int i = 0; i < kFragmentRows; ++i) outputs[i] = load_vec4(address_in(saved_output, i));
      if (backward_activation == Activation::relu) {
        apply_derivative(Relu{}, outputs, fragment);
      } else {
        apply_derivative(ApproximateTanh{}, outputs, fragment);
      }
    }
    if (!stage.output) return;
    WL_UNROLL
    for (int i = 0; i < kFragmentRows; ++i) store_vec4(address_in(stage.output, i), fragment.sums[i]);
  }

  WL_DEVICE ThreadFragment compute(const Stage& stage, int iteration) const {
    if (stage.kind == StepKind::dense) return matmul<Transpose::none>(stage, iteration);
    if (stage.kind == StepKind::dense_input_gradient) return matmul<Transpose::right>(stage, iteration);
    if (stage.kind == StepKind::dense_weight_gradient) return matmul<Transpose::left>(stage, iteration);
    if (stage.kind == StepKind::filter_weight_gradient) return filter_weight_gradient(stage, iteration);
    return stage.kind == StepKind::pointwise ? pointwise(stage, iteration) : filter(stage, iteration);
  }

  struct Coord {
    int row, col;
  };

  WL_DEVICE static Coord coord_of(const Stage& stage, int index) {
    const int row = stage.items_per_row.divide(index);
    return {row, static_cast<int>(stage.items_per_row.remainder(index))};
  }

  template <Transpose transpose>
  WL_DEVICE ThreadFragment matmul(const Stage& stage, int iteration) const {
    constexpr bool kGradient = transpose == Transpose::left;
    const Coord coord = coord_of(stage, iteration);
    WarpTile<transpose> warp_tile(coord.row * kWarpTileRows, coord.col * kWarpTileCols,
                                  kGradient ? padded(stage.inputs) : height_);
    const Vec4 bias = stage.epilogue.bias_at(warp_tile.col());
    warp_tile.template accumulate<tensor_cores>(stage.input, kGradient ? stage.output : stage.weights,
                                                kGradient ? height_ : padded(stage.inputs));
    return warp_tile.fragment(kGradient ? stage.inputs : height_, bias);
  }

  WL_DEVICE ThreadFragment pointwise(const Stage& stage, int iteration) const {
    const Coord coord = coord_of(stage, iteration * kWarp + lane_index());
    ThreadFragment fragment{
        {}, coord.row * kFragmentRows, 1, height_ - coord.row * kFragmentRows, coord.col * 4};
    load_fragment(stage.input, fragment, fragment.sums);
    return fragment;
  }

  WL_DEVICE ThreadFragment filter(const Stage& stage, int iteration) const {
    const Coord coord = coord_of(stage, iteration * kWarp + lane_index());
    const int chunk = plan_.windows.divide(coord.row), start = chunk * kFilterChunk, col = coord.col * 4;
    const int first = plan_.windows.remainder(coord.row) * plan_.window;
    const WindowSlice slice(plan_.window, start, stage.kind == StepKind::filter);
    ThreadFragment fragment{{}, first + slice.row, slice.direction, slice.length, col};
    correlate<SharedTile>({stage.weights, 0, col, stage.lags},
                          {stage.input, fragment.row, col, slice.length, slice.direction}, fragment.sums);
    return fragment;
  }

  // Each half-warp takes every second window, and a shuffle adds the two halves.
  WL_DEVICE ThreadFragment filter_weight_gradient(const Stage& stage, int iteration) const {
    constexpr int kHalf = kWarp / 2;
    const Coord coord = coord_of(stage, iteration * kHalf + lane_index() % kHalf);
    const int window = plan_.window, start = coord.row * kFilterChunk, col = coord.col * 4;
    const bool is_upper = lane_index() >= kHalf;
    ThreadFragment fragment{{}, start, 1, is_upper ? 0 : stage.lags - start, col};
    WL_NO_UNROLL
    for (int first = is_upper ? window : 0; first < rows_; first += 2 * window) {
      correlate<SharedTile>({stage.input, first, col, window},
                            {stage.output, first + start, col, window - start}, fragment.sums);
    }
    WL_UNROLL
    for (Vec4& sums : fragment.sums) sums += shuffle_xor(sums, kHalf);
    return fragment;
  }

  WL_DEVICE void bias_gradient(const Stage& stage) const {
    WL_NO_UNROLL
    for (int col = threadIdx.x - kComputeThreads; col < stage.outputs; col += kLoaderThreads) {
      const float sum = column_sum(stage.output, height_, col);
      float& destination =
          stage.bias_destination[blockIdx.y * stage.member_stride + blockIdx.x * plan_.partial_size + col];
      destination = adds_to_partial_ ? destination + sum : sum;
    }
  }

  // A filter writes only whole windows, but a later weight gradient sums over the padding rows too.
  WL_DEVICE void clear_padding(const Stage& stage) const {
    float* padding = stage.output.at(plan_.tile_rows, 0);
    const int floats = (height_ - plan_.tile_rows) * stage.output.stride;
    WL_NO_UNROLL
    for (int index = threadIdx.x - kComputeThreads; index < floats; index += kLoaderThreads)
      padding[index] = 0;
  }

  const FusedPlan& plan_;
  const unsigned tile_;
  const int rows_, height_, warp_;
  const bool adds_to_partial_;
};

template <bool tensor_cores>
WL_DEVICE void fused_kernel(const FusedPlan& plan) {
  // The shuffle tells nvcc that the warp index is uniform, so that it keeps the plan in uniform registers.
  const int warp = __shfl_sync(kAllLanes, warp_index(), 0);
  WL_NO_UNROLL
  for (unsigned tile = blockIdx.x; tile < plan.tiles; tile += gridDim.x) {
    if (tile != blockIdx.x) __syncthreads();
    FusedTile<tensor_cores>(plan, tile, warp).run();
  }
}

}  // namespace wl::nn
