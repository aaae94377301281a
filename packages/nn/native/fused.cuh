// The kernel that carries out a FusedPlan. Each launch runs through its code about once, so that code is kept
// short: every kind of stage makes Shares, and all share one ending.
#pragma once

#include "fused_plan.cuh"

namespace wl::nn {

// The last threads of a block are its porters. They fetch what later phases need and sum the biases'
// gradients, so that the workers only compute.
inline constexpr int kWorkers = 256, kPorters = 128;

// One block's work on one tile of rows. Rows past the last are loaded as zeros, so their gradients are zero.
template <bool tensor_cores>
class FusedTile {
 public:
  WL_DEVICE FusedTile(const FusedPlan& plan, unsigned tile, int warp)
      : plan_(plan),
        tile_(tile),
        rows_(static_cast<int>(smaller<int64_t>(plan.tile_rows, plan.rows - first_row()))),
        height_(padded(plan.tile_rows)),
        warp_(warp),
        adds_to_slab_(tile != blockIdx.x) {}

  WL_DEVICE void run() const {
    // Before any phase runs, the workers carry too.
    start_loads(warp_ / (kPorters / kWarp), plan_.first_loads, kWorkers / kPorters + 1);
#pragma unroll 1
    for (int index = 0; index < plan_.stage_count; ++index) {
      const Stage stage = plan_.stages[index];
      if (stage.opens_phase) await_phase();
      if (warp_ < kWorkerWarps) {
        work(stage);
      } else {
        start_loads(stage.first_load, stage.last_load, 1);
        if (stage.bias_target) bias_gradient(stage);
        if (stage.clears_padding) clear_padding(stage);
      }
    }
  }

 private:
  static constexpr int kWorkerWarps = kWorkers / kWarp;

  WL_DEVICE int64_t first_row() const {
    return int64_t{tile_} * plan_.tile_rows;
  }

  WL_DEVICE void start_loads(int first, int last, int step) const {
#pragma unroll 1
    for (int index = first; index < last; index += step) {
      const Load& load = plan_.loads[index];
      TileCopy copy = load.copy;
      if (load.follows_rows) {
        copy.source += first_row() * copy.stride;
        copy.rows = rows_;
      }
      start_copy<kPorters>(copy, load.aligned);
    }
    ptx::commit_copies();
  }

  WL_DEVICE void await_phase() const {
    ptx::await_copies();
    __syncthreads();
  }

  WL_DEVICE void work(const Stage& stage) const {
    const bool to_slab = is_weight_gradient(stage.kind);
    GlobalTile target = stage.target;
    target.data += (to_slab ? blockIdx.x : tile_) * stage.target_step;
    // Weight gradients start from the last warp, which has least to do in the stage before.
#pragma unroll 1
    for (int turn = to_slab ? kWorkerWarps - 1 - warp_ : warp_; turn < stage.turns; turn += kWorkerWarps) {
      Share share = compute(stage, turn);
      if (stage.is_regular) {
        finish_regular(stage, share);
      } else if (!to_slab) {
        stage.epilogue(share);
        if (stage.output) stage.output.store(share);
      } else if (adds_to_slab_) {
        add_tile(target, share);
      }
      if (target) target.store(share, to_slab ? INT32_MAX : rows_);
    }
  }

  // The epilogue and the shared store in half the instructions: see Stage::is_regular.
  WL_DEVICE static void finish_regular(const Stage& stage, Share& share) {
    // Tiles of one width have one stride.
    const int stride = activation_stride(stage.outputs);
    float* const first = SharedTile{0, stride}.at(share.row, share.col);
    const auto address_in = [&](const SharedTile& tile, int i) {
      return first + i * share.row_step * stride + tile.offset;
    };
    const auto& [bias, addend, gate, activation, gate_activation] = stage.epilogue;
    if (addend) {
      WL_UNROLL
      for (int i = 0; i < kShareRows; ++i) share.sums[i] += load_quad(address_in(addend, i));
    }
    if (activation == Activation::relu) activate(Relu{}, share);
    if (gate) {
      Quad outputs[kShareRows];
      WL_UNROLL
      for (int i = 0; i < kShareRows; ++i) outputs[i] = load_quad(address_in(gate, i));
      apply_slope(Relu{}, outputs, share);
    }
    if (!stage.output) return;
    WL_UNROLL
    for (int i = 0; i < kShareRows; ++i) store_quad(address_in(stage.output, i), share.sums[i]);
  }

  WL_DEVICE Share compute(const Stage& stage, int turn) const {
    if (stage.kind == StepKind::dense) return product<Form::plain>(stage, turn);
    if (stage.kind == StepKind::dense_input_gradient) return product<Form::right_transposed>(stage, turn);
    if (stage.kind == StepKind::dense_weight_gradient) return product<Form::left_transposed>(stage, turn);
    if (stage.kind == StepKind::filter_weight_gradient) return filter_weight_gradient(stage, turn);
    return stage.kind == StepKind::pointwise ? pointwise(stage, turn) : filter(stage, turn);
  }

  struct Place {
    int line, across;
  };

  WL_DEVICE static Place place_of(const Stage& stage, int index) {
    const int line = stage.across.divide(index);
    return {line, static_cast<int>(stage.across.remainder(index))};
  }

  template <Form form>
  WL_DEVICE Share product(const Stage& stage, int turn) const {
    constexpr bool kGradient = form == Form::left_transposed;
    const Place place = place_of(stage, turn);
    Patch<form> patch(place.line * kPatchRows, place.across * kPatchCols,
                      kGradient ? padded(stage.inputs) : height_);
    const Quad bias = stage.epilogue.bias_at(patch.col());
    patch.template accumulate<tensor_cores>(stage.input, kGradient ? stage.output : stage.weights,
                                            kGradient ? height_ : padded(stage.inputs));
    return patch.share(kGradient ? stage.inputs : height_, bias);
  }

  WL_DEVICE Share pointwise(const Stage& stage, int turn) const {
    const Place place = place_of(stage, turn * kWarp + lane_index());
    Share share{{}, place.line * kShareRows, 1, height_ - place.line * kShareRows, place.across * 4};
    load_share(stage.input, share, share.sums);
    return share;
  }

  WL_DEVICE Share filter(const Stage& stage, int turn) const {
    const Place place = place_of(stage, turn * kWarp + lane_index());
    const int span = plan_.windows.divide(place.line), start = span * kFilterSpan, col = place.across * 4;
    const int first = plan_.windows.remainder(place.line) * plan_.window;
    const Walk walk(plan_.window, start, stage.kind == StepKind::filter);
    Share share{{}, first + walk.row, walk.direction, walk.length, col};
    correlate<SharedTile>({stage.weights, 0, col, stage.lags},
                          {stage.input, share.row, col, walk.length, walk.direction}, share.sums);
    return share;
  }

  // Each half of a warp takes every other window.
  WL_DEVICE Share filter_weight_gradient(const Stage& stage, int turn) const {
    constexpr int kHalf = kWarp / 2;
    const Place place = place_of(stage, turn * kHalf + lane_index() % kHalf);
    const int window = plan_.window, start = place.line * kFilterSpan, col = place.across * 4;
    const bool is_upper = lane_index() >= kHalf;
    Share share{{}, start, 1, is_upper ? 0 : stage.lags - start, col};
#pragma unroll 1
    for (int first = is_upper ? window : 0; first < rows_; first += 2 * window) {
      correlate<SharedTile>({stage.input, first, col, window},
                            {stage.output, first + start, col, window - start}, share.sums);
    }
    WL_UNROLL
    for (Quad& sums : share.sums) sums += shuffle_xor(sums, kHalf);
    return share;
  }

  WL_DEVICE void bias_gradient(const Stage& stage) const {
#pragma unroll 1
    for (int col = threadIdx.x - kWorkers; col < stage.outputs; col += kPorters) {
      const float sum = column_sum(stage.output, height_, col);
      float& target = stage.bias_target[blockIdx.x * plan_.slab_size + col];
      target = adds_to_slab_ ? target + sum : sum;
    }
  }

  // A filter writes whole windows only, but a weight gradient sums over every row of the tile.
  WL_DEVICE void clear_padding(const Stage& stage) const {
    float* padding = stage.output.at(plan_.tile_rows, 0);
    const int floats = (height_ - plan_.tile_rows) * stage.output.stride;
#pragma unroll 1
    for (int index = threadIdx.x - kWorkers; index < floats; index += kPorters) padding[index] = 0;
  }

  const FusedPlan& plan_;
  const unsigned tile_;
  const int rows_, height_, warp_;
  const bool adds_to_slab_;
};

template <bool tensor_cores>
WL_DEVICE void fused_kernel(const FusedPlan& plan) {
  // Through a shuffle, so that nvcc knows it is the same in every lane and keeps the plan in uniform
  // registers.
  const int warp = __shfl_sync(kAllLanes, warp_index(), 0);
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < plan.tiles; tile += gridDim.x) {
    if (tile != blockIdx.x) __syncthreads();
    FusedTile<tensor_cores>(plan, tile, warp).run();
  }
}

}  // namespace wl::nn
