// The kernel that carries out a FusedPlan.
#pragma once

#include "filter.h"
#include "fused_plan.cuh"
#include "product.cuh"

namespace wl::nn {

// One block's work on one tile of rows.
template <int threads, bool tensor_cores>
class FusedTile {
 public:
  WL_DEVICE FusedTile(const FusedPlan& plan, int64_t tile)
      : plan_(plan),
        first_row_(tile * plan.tile_rows),
        rows_(static_cast<int>(smaller<int64_t>(plan.tile_rows, plan.rows - first_row_))),
        adds_to_slab_(tile != blockIdx.x) {}

  WL_DEVICE void run() const {
    for (int phase = -plan_.lookahead; phase < plan_.phases; ++phase) {
      if (phase >= 0) await_loads();
      start_loads(phase + plan_.lookahead);
      if (phase < 0) continue;
      for (int stage = plan_.first_stage[phase]; stage < plan_.first_stage[phase + 1]; ++stage) {
        run_stage(plan_.stages[stage]);
      }
    }
  }

 private:
  static constexpr int kWarps = threads / kWarp;

  WL_DEVICE void start_loads(int phase) const {
    if (phase < plan_.phases) {
      for (int index = plan_.first_load[phase]; index < plan_.first_load[phase + 1]; ++index) {
        const Load& load = plan_.loads[index];
        TileCopy copy = load.copy;
        if (load.follows_rows) {
          copy.source += first_row_ * copy.stride;
          copy.rows = rows_;
        }
        start_copy<threads>(copy, load.aligned);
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

  WL_DEVICE void run_stage(const Stage stage) const {
    switch (stage.kind) {
      case StepKind::pointwise:
        return pointwise(stage);
      case StepKind::dense:
        return dense<Form::plain>(stage);
      case StepKind::dense_input_gradient:
        return dense<Form::right_transposed>(stage);
      case StepKind::dense_weight_gradient:
        return dense_weight_gradient(stage);
      case StepKind::filter_weight_gradient:
        return filter_weight_gradient(stage);
      default:
        return filter(stage);
    }
  }

  // Padding is left zero, since later products sum over it.
  WL_DEVICE void finish(const Stage& stage, int row, int col, const Quad& sums) const {
    Quad result{};
    if (row < rows_) {
      result = stage.epilogue(sums, row, col);
      if (stage.target) stage.target.store(first_row_ + row, col, result);
    }
    if (!stage.output) return;
    if (col + 4 > stage.outputs) {
      WL_UNROLL
      for (int i = 0; i < 4; ++i) result.at[i] = col + i < stage.outputs ? result.at[i] : 0;
    }
    stage.output.store(row, col, result);
  }

  WL_DEVICE void add_to_slab(const Stage& stage, int row, int col, Quad sums) const {
    GlobalTile slab = stage.target;
    slab.data += blockIdx.x * plan_.slab_size;
    if (adds_to_slab_) sums += slab.load(row, col);
    slab.store(row, col, sums);
  }

  WL_DEVICE void pointwise(const Stage& stage) const {
    const int quads = padded(stage.outputs) / 4;
    for (int item = threadIdx.x; item < padded(rows_) * quads; item += threads) {
      const int row = item / quads, col = item % quads * 4;
      finish(stage, row, col, stage.input.load(row, col));
    }
  }

  // Deals the patches of a result out to the warps in turn.
  template <Form form, class Work>
  WL_DEVICE void for_patches(int warp, int rows, int cols, const Work& work) const {
    for (int top = 0, left = warp * kPatchCols;; left += kWarps * kPatchCols) {
      for (; left >= cols && top < rows; left -= cols) top += kPatchRows;
      if (top >= rows) return;
      work(Patch<form>(top, left, rows));
    }
  }

  template <Form form>
  WL_DEVICE void dense(const Stage& stage) const {
    for_patches<form>(warp_index(), padded(rows_), padded(stage.outputs), [&](Patch<form> patch) {
      patch.template accumulate<tensor_cores>(stage.input, stage.weights, padded(stage.inputs));
      WL_UNROLL
      for (int quad = 0; quad < patch.kQuads; ++quad) {
        if (patch.has(quad)) finish(stage, patch.row(quad), patch.col(), patch.sums(quad));
      }
    });
  }

  // Weight gradients start from the last warp, which has least to do in the stage before.
  WL_DEVICE void dense_weight_gradient(const Stage& stage) const {
    constexpr Form kForm = Form::left_transposed;
    const int warp = kWarps - 1 - warp_index();
    for_patches<kForm>(warp, padded(stage.inputs), padded(stage.outputs), [&](Patch<kForm> patch) {
      patch.template accumulate<tensor_cores>(stage.input, stage.output, padded(rows_));
      WL_UNROLL
      for (int quad = 0; quad < patch.kQuads; ++quad) {
        const int row = patch.row(quad);
        if (patch.has(quad) && row < stage.inputs) add_to_slab(stage, row, patch.col(), patch.sums(quad));
      }
    });
    if (!stage.bias_target) return;
    for (int left = warp_index() * 8; left < stage.outputs; left += kWarps * 8) {
      const float sum = column_sum(stage.output, padded(rows_), left);
      const int col = left + lane_index() / 4;
      if (lane_index() % 4 != 0 || col >= stage.outputs) continue;
      float& target = stage.bias_target[blockIdx.x * plan_.slab_size + col];
      target = adds_to_slab_ ? target + sum : sum;
    }
  }

  WL_DEVICE void filter(const Stage& stage) const {
    const int window = plan_.window, quads = padded(stage.outputs) / 4, windows = rows_ / window;
    const int spans = (window + kFilterSpan - 1) / kFilterSpan;
    for (int item = threadIdx.x; item < spans * windows * quads; item += threads) {
      const int col = item % quads * 4, first = item / quads % windows * window;
      const int start = item / quads / windows * kFilterSpan;
      const auto signal = window_series(stage.input, first, window, col, stage.kind == StepKind::filter);
      Quad sums[kFilterSpan] = {};
      correlate({stage.weights, 0, 1, stage.lags, col}, signal, start, sums);
      WL_UNROLL
      for (int i = 0; i < kFilterSpan; ++i) {
        if (start + i < window) finish(stage, signal.row(start + i), col, sums[i]);
      }
    }
    if (!stage.output) return;
    for (int item = threadIdx.x; item < (padded(rows_) - rows_) * quads; item += threads) {
      stage.output.store(rows_ + item / quads, item % quads * 4, Quad{});
    }
  }

  // Each half of a warp takes every other window.
  WL_DEVICE void filter_weight_gradient(const Stage& stage) const {
    constexpr int kHalf = kWarp / 2;
    const int window = plan_.window, quads = padded(stage.outputs) / 4;
    const int items = (stage.lags + kFilterSpan - 1) / kFilterSpan * quads;
    for (int base = (kWarps - 1 - warp_index()) * kHalf; base < items; base += kWarps * kHalf) {
      const int item = base + lane_index() % kHalf;
      const int col = item % quads * 4, start = item / quads * kFilterSpan;
      Quad sums[kFilterSpan] = {};
      for (int first = lane_index() / kHalf * window; first < rows_; first += 2 * window) {
        correlate(window_series(stage.input, first, window, col, false),
                  window_series(stage.output, first, window, col, false), start, sums);
      }
      WL_UNROLL
      for (int i = 0; i < kFilterSpan; ++i) {
        sums[i] += shuffle_xor(sums[i], kHalf);
        if (lane_index() < kHalf && start + i < stage.lags) add_to_slab(stage, start + i, col, sums[i]);
      }
    }
  }

  const FusedPlan& plan_;
  const int64_t first_row_;
  const int rows_;
  const bool adds_to_slab_;
};

template <int threads, bool tensor_cores>
WL_DEVICE void fused_kernel(const FusedPlan& plan) {
  for (int64_t tile = blockIdx.x; tile < plan.tiles; tile += gridDim.x) {
    if (tile != blockIdx.x) __syncthreads();
    FusedTile<threads, tensor_cores>(plan, tile).run();
  }
}

}  // namespace wl::nn
