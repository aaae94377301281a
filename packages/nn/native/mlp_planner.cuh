// Host code that plans a launch of the MLP kernel: each warp's job, and where each buffer lies in shared
// memory.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "mlp_plan.cuh"

namespace wl::nn {

// The sizes of a step that works row by row.
struct MlpLayer {
  const Step* step;
  int inputs, outputs;

  bool is_dense() const { return step->kind != StepKind::pointwise; }
  int depth() const { return is_dense() ? padded_depth(inputs) : 0; }
  // A layer with few weights is computed sooner than its slices are exchanged.
  bool is_large() const { return int64_t{depth()} * outputs >= 1 << 13; }
  bool is_sliced(const MlpTiling& tiling) const {
    return tiling.slices > 1 && outputs > kMmaOutputs && (tiling.slices_all || is_large());
  }
  int warps(const MlpTiling& tiling) const {
    return static_cast<int>(ceil_div(outputs, kMmaOutputs * (is_sliced(tiling) ? tiling.slices : 1)));
  }
};

// Narrow rows take so few copies that one warp loads them all.
inline int loading_warps(const MlpTiling& tiling, int cols) {
  return cols <= 32 ? 1 : tiling.tile_rows / kMmaRows;
}

class MlpPlanner {
 public:
  MlpPlanner(const Program& program, std::span<const MlpLayer> layers, const MlpTiling& tiling, bool backward)
      : program_(program), layers_(layers), tiling_(tiling), backward_(backward) {
    MlpPlan& plan = run_.plan;
    plan.rows = static_cast<int>(program.rows());
    plan.slice_shift = std::countr_zero<unsigned>(tiling.slices);
    for (size_t index = 0; index < layers.size(); ++index) {
      if (layers[index].is_sliced(tiling)) plan.shared_stages = static_cast<int>(index) + 1;
    }
    for (size_t index = 0; index < layers.size(); ++index) add_stage(static_cast<int>(index));
    // The weights come after the activations, of which a pipeline has two sets.
    plan.tiles_per_block = tiling.tiles_per_block;
    if (tiling.tiles_per_block > 1) allocate(plan.second_buffers = floats_ - kMlpBarrierFloats);
    for (size_t index = 0; index < layers.size(); ++index) add_weights(static_cast<int>(index));
    run_.tiling = tiling;
    run_.shared_bytes = floats_ * static_cast<int>(sizeof(float));
  }

  const MlpRun& run() const { return run_; }

 private:
  int allocate(int floats) { return std::exchange(floats_, floats_ + floats); }

  SharedTile allocate_rows(int cols) {
    return {allocate(activation_tile_floats(tiling_.tile_rows, cols)), activation_stride(cols)};
  }

  void add_job(int stage, int source, int index, int top, int left, int rows, int cols) {
    require(run_.plan.warps < kMaxMlpWarps, "a launch was planned with too many warps");
    const auto narrow = [](int value) { return static_cast<int16_t>(value); };
    run_.plan.jobs[run_.plan.warps++] = {static_cast<int8_t>(stage),
                                         static_cast<int8_t>(source),
                                         static_cast<uint8_t>(index),
                                         {narrow(top), narrow(left), narrow(rows), narrow(cols)}};
  }

  SharedTile read(int matrix) {
    if (matrix == kAbsent) return {};
    for (int index = 0; index < resident_count_; ++index) {
      if (resident_[index].matrix == matrix) return resident_[index].tile;
    }
    const MlpMatrix source = MlpMatrix::of(program_, matrix);
    const SharedTile tile = allocate_rows(source.cols);
    run_.plan.sources[source_count_] = {source, tile};
    const int rows = tiling_.tile_rows / loading_warps(tiling_, source.cols);
    for (int top = 0; top < tiling_.tile_rows; top += rows)
      add_job(kAbsent, source_count_, 0, top, 0, rows, padded_depth(source.cols));
    ++source_count_;
    return (resident_[resident_count_++] = {matrix, tile}).tile;
  }

  void add_stage(int index) {
    const MlpLayer& layer = layers_[index];
    const Step& step = *layer.step;
    MlpStage& stage = run_.plan.stages[index];
    stage.depth = layer.depth();
    stage.outputs = layer.outputs;
    stage.slice_width = layer.is_sliced(tiling_) ? layer.warps(tiling_) * kMmaOutputs : 0;
    stage.input = read(step.input);
    stage.addend = read(step.addend);
    if (layer.is_dense()) {
      const Extent extent = program_.weight_extent(step);
      stage.weights =
          MlpMatrix::of(GlobalTile::of(program_.weights.data + step.weights, extent.cols, extent.cols),
                        program_.weight_stride);
      stage.weight_rows = static_cast<int>(extent.rows);
    }
    if (step.bias != kAbsent) stage.bias = program_.weights.data + step.bias;
    stage.saved_output = MlpMatrix::of(program_, step.saved_output);
    stage.activation = !backward_                     ? step.activation
                       : step.saved_output == kAbsent ? Activation::none
                                                      : step.backward_activation;
    add_result(index, stage);
  }

  void add_weights(int index) {
    // Up to this many warps share a strip of a forward pass's weights, so that they copy whole cache lines.
    constexpr int kStripWarps = 4;
    const MlpLayer& layer = layers_[index];
    const int depth = layer.depth(), warps = layer.warps(tiling_), width = warps * kMmaOutputs;
    run_.plan.stages[index].shared_weights = PairedTile::for_weights(
        allocate(weight_tile_floats(depth, width, backward_)), backward_ ? depth : width);
    MlpPlan& plan = run_.plan;
    plan.first_warps |= static_cast<uint64_t>(plan.warps) << 8 * index;
    if (index < plan.shared_stages) plan.shared_warps = plan.warps + warps;
    for (int warp = 0; warp < warps; ++warp) {
      const int first = backward_ ? warp : warp / kStripWarps * kStripWarps;
      const int sharing = backward_ ? 1 : smaller(kStripWarps, warps - first);
      const int start = first * kMmaOutputs, outputs = smaller(sharing * kMmaOutputs, layer.outputs - start);
      if (backward_ && layer.is_dense()) {
        add_job(index, kAbsent, warp, start, 0, outputs, depth);
      } else {
        const int share = static_cast<int>(ceil_div(depth, 2 * sharing) * 2), top = (warp - first) * share;
        add_job(index, kAbsent, warp, top, start, smaller(share, depth - top), outputs);
      }
    }
  }

  void add_result(int index, MlpStage& stage) {
    MlpPlan& plan = run_.plan;
    const int matrix = layers_[index].step->output;
    if (index + 1 < std::ssize(layers_)) {
      stage.output = allocate_rows(stage.outputs);
      resident_[resident_count_++] = {matrix, stage.output};
    }
    if (stage.output && stage.slice_width > 0) {
      stage.receivers = index + 1 < plan.shared_stages ? tiling_.slices : 1;
      plan.sent_stages |= 1 << index;
      plan.first_only_stages |= (stage.receivers == 1) << index;
    }
    if (!is_needed_later(matrix)) return;
    stage.destination = MlpMatrix::of(program_, matrix);
    stage.storing_mask = stage.slice_width == 0 && index < plan.shared_stages ? tiling_.slices - 1 : 0;
  }

  bool is_needed_later(int matrix) const {
    const auto reads = [&](const Step& step) {
      if (is_weight_gradient(step.kind)) return step.input == matrix || step.output == matrix;
      return &step > layers_.back().step && (step.input == matrix || step.addend == matrix);
    };
    return program_.result(matrix).keep || std::ranges::any_of(program_.steps, reads);
  }

  struct Resident {
    int matrix;
    SharedTile tile;
  };

  const Program& program_;
  const std::span<const MlpLayer> layers_;
  const MlpTiling tiling_;
  const bool backward_;
  MlpRun run_{};
  Resident resident_[3 * kMaxMlpStages];
  int resident_count_ = 0, source_count_ = 0;
  int floats_ = kMlpBarrierFloats;
};

}  // namespace wl::nn
