// The kernel that carries out a FusedPlan. Each launch runs through its code about once, so that code is kept
// short: every kind of stage makes Shares, and all share one ending.
#pragma once

#include "fused_plan.cuh"

namespace wl::nn {

WL_DEVICE void mark(const FusedPlan& plan, int index) {
#ifdef WL_DEVICE_PASS
  if (plan.trace && threadIdx.x == 0 && blockIdx.x == 0) plan.trace[index] = clock64();
#endif
}

// One block's work on one tile of rows. Rows past the last are loaded as zeros, so their gradients are zero.
template <int threads, bool tensor_cores>
class FusedTile {
 public:
  WL_DEVICE FusedTile(const FusedPlan& plan, int64_t tile)
      : plan_(plan),
        first_row_(tile * plan.tile_rows),
        rows_(static_cast<int>(smaller<int64_t>(plan.tile_rows, plan.rows - first_row_))),
        height_(padded(plan.tile_rows)),
        adds_to_slab_(tile != blockIdx.x) {}

  WL_DEVICE void run() const {
#pragma unroll 1
    for (int phase = -plan_.lookahead; phase < plan_.phases; ++phase) {
      if (phase >= 0) mark(plan_, 3 * phase);
      if (phase >= 0) await_loads();
      if (phase >= 0) mark(plan_, 3 * phase + 1);
      start_loads(phase + plan_.lookahead);
      if (phase == -1 && plan_.warm) fetch_plan();
      if (phase < 0) continue;
      mark(plan_, 3 * phase + 2);
#pragma unroll 1
      for (int stage = plan_.first_stage[phase]; stage < plan_.first_stage[phase + 1]; ++stage) {
        run_stage(plan_.stages[stage]);
      }
    }
    mark(plan_, 3 * plan_.phases);
  }

 private:
  // Setting up a copy costs more than its few turns, so teams of this many threads each take their own.
  static constexpr int kTeam = 128;

  // The plan is in constant memory, and each line of it would be a cache miss in its turn. This check reads
  // them all at once, while the first tiles are on their way.
  WL_DEVICE void fetch_plan() const {
    const Stage& stage = plan_.stages[warp_index() % kMostStages];
    int sizes = stage.input.stride | stage.target.cols | stage.across.value;
    WL_UNROLL
    for (int first = 0; first < kMostLoads; first += threads / kWarp) {
      sizes |= plan_.loads[first + warp_index()].copy.cols;
    }
    if (sizes < 0) __trap();
  }

  WL_DEVICE void start_loads(int phase) const {
    if (phase < plan_.phases) {
#pragma unroll 1
      for (int index = plan_.first_load[phase] + threadIdx.x / kTeam; index < plan_.first_load[phase + 1];
           index += threads / kTeam) {
        const Load& load = plan_.loads[index];
        TileCopy copy = load.copy;
        if (load.follows_rows) {
          copy.source += first_row_ * copy.stride;
          copy.rows = rows_;
        }
        start_copy<kTeam>(copy, load.aligned);
      }
    }
    ptx::commit_copies();
  }

  WL_DEVICE void await_loads() const {
    if (plan_.lookahead == 1) ptx::await_copies<0>();
    if (plan_.lookahead == 2) ptx::await_copies<1>();
    if (plan_.lookahead == 3) ptx::await_copies<2>();
    __syncthreads();
  }

  WL_DEVICE void run_stage(const Stage& stage) const {
    const bool to_slab = is_weight_gradient(stage.kind);
    // Weight gradients start from the last warp, which has least to do in the stage before.
    const int thread = to_slab ? threadIdx.x ^ (threads - kWarp) : threadIdx.x;
    const GlobalTile target =
        to_slab ? stage.target.moved(blockIdx.x * plan_.slab_size) : stage.target.from_row(first_row_);
#pragma unroll 1
    for (int index = thread; index < stage.shares; index += threads) {
      Share share = compute(stage, index);
      if (!to_slab) {
        stage.epilogue(share);
        if (stage.output) stage.output.store(share);
      } else if (adds_to_slab_) {
        add_tile(target, share);
      }
      if (target) target.store(share, to_slab ? INT32_MAX : rows_);
    }
    if (stage.bias_target) bias_gradient(stage);
    if (height_ != plan_.tile_rows && is_filter(stage.kind) && !to_slab && stage.output) clear_padding(stage);
  }

  WL_DEVICE Share compute(const Stage& stage, int index) const {
    if (stage.kind == StepKind::dense) return product<Form::plain>(stage, index);
    if (stage.kind == StepKind::dense_input_gradient) return product<Form::right_transposed>(stage, index);
    if (stage.kind == StepKind::dense_weight_gradient) return product<Form::left_transposed>(stage, index);
    if (stage.kind == StepKind::filter_weight_gradient) return filter_weight_gradient(stage, index);
    return stage.kind == StepKind::pointwise ? pointwise(stage, index) : filter(stage, index);
  }

  struct Place {
    int line, across;
  };

  WL_DEVICE static Place place_of(const Stage& stage, int index) {
    const int line = stage.across.divide(index);
    return {line, index - line * stage.across.value};
  }

  template <Form form>
  WL_DEVICE Share product(const Stage& stage, int index) const {
    constexpr bool kGradient = form == Form::left_transposed;
    const Place place = place_of(stage, index >> 5);
    Patch<form> patch(place.line * kPatchRows, place.across * kPatchCols,
                      kGradient ? padded(stage.inputs) : height_);
    patch.template accumulate<tensor_cores>(stage.input, kGradient ? stage.output : stage.weights,
                                            kGradient ? height_ : padded(stage.inputs));
    return patch.share(kGradient ? stage.inputs : height_);
  }

  WL_DEVICE Share pointwise(const Stage& stage, int index) const {
    const Place place = place_of(stage, index);
    Share share{{}, place.line * kShareRows, 1, kShareRows, place.across * 4};
    load_share(stage.input, share, share.sums);
    return share;
  }

  WL_DEVICE Share filter(const Stage& stage, int index) const {
    const Place place = place_of(stage, index);
    const int span = plan_.windows.divide(place.line), start = span * kFilterSpan, col = place.across * 4;
    const int first = (place.line - span * plan_.windows.value) * plan_.window;
    const Walk walk(plan_.window, start, stage.kind == StepKind::filter);
    Share share{{}, first + walk.row, walk.direction, walk.length, col};
    correlate<SharedTile>({stage.weights, 0, col, stage.lags},
                          {stage.input, share.row, col, walk.length, walk.direction}, share.sums);
    return share;
  }

  // Each half of a warp takes every other window.
  WL_DEVICE Share filter_weight_gradient(const Stage& stage, int index) const {
    constexpr int kHalf = kWarp / 2;
    const Place place = place_of(stage, (index >> 5) * kHalf + (index & (kHalf - 1)));
    const int window = plan_.window, start = place.line * kFilterSpan, col = place.across * 4;
    const bool is_upper = index & kHalf;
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
    for (int left = warp_index() * 8; left < stage.outputs; left += threads / kWarp * 8) {
      const float sum = column_sum(stage.output, height_, left);
      const int col = left + lane_index() / 4;
      if (lane_index() % 4 != 0 || col >= stage.outputs) continue;
      float& target = stage.bias_target[blockIdx.x * plan_.slab_size + col];
      target = adds_to_slab_ ? target + sum : sum;
    }
  }

  // A filter writes whole windows only, but a weight gradient sums over every row of the tile.
  WL_DEVICE void clear_padding(const Stage& stage) const {
    float* padding = stage.output.at(plan_.tile_rows, 0);
    const int floats = (height_ - plan_.tile_rows) * stage.output.stride;
#pragma unroll 1
    for (int index = threadIdx.x; index < floats; index += threads) padding[index] = 0;
  }

  const FusedPlan& plan_;
  const int64_t first_row_;
  const int rows_, height_;
  const bool adds_to_slab_;
};

template <int threads, bool tensor_cores>
WL_DEVICE void fused_kernel(const FusedPlan& plan) {
  mark(plan, 63);
#pragma unroll 1
  for (int64_t tile = blockIdx.x; tile < plan.tiles; tile += gridDim.x) {
    if (tile != blockIdx.x) __syncthreads();
    FusedTile<threads, tensor_cores>(plan, tile).run();
  }
}

}  // namespace wl::nn
