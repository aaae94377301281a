// Divides a program's layers into launches of the MLP kernel, and picks each launch's tiling, by estimating
// the cycles that every choice would take. The constants were fitted to about 600 timings on an H200,
// where the tiling chosen is on average within 2% of the best.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "mlp_planner.cuh"

namespace wl::nn {

// What a card offers the MLP kernel.
struct MlpLimits {
  int processors, shared_bytes, cluster_blocks;
};

class MlpScheduler {
 public:
  MlpScheduler(const Program& program, bool backward, const MlpLimits& limits)
      : program_(program), backward_(backward), limits_(limits) {
    for (const Step& step : program.steps) {
      const auto cols = [&](int matrix) { return static_cast<int>(program.matrix(matrix).cols); };
      if (!is_weight_gradient(step.kind)) layers_.push_back({&step, cols(step.input), cols(step.output)});
    }
    choices_.resize(layers_.size());
    choices_.push_back({.cycles = 0});
    for (int first = static_cast<int>(layers_.size()) - 1; first >= 0; --first) choose_from(first);
  }

  // False if a layer has too many inputs for shared memory, or too many outputs for the warps.
  bool fits() const { return std::isfinite(choices_[0].cycles); }

  template <class Launch>
  void for_each_run(const Launch& launch) const {
    for (int first = 0; first < std::ssize(layers_); first = choices_[first].last) {
      const Choice& choice = choices_[first];
      launch(MlpPlanner(program_, std::span(layers_).subspan(first, choice.last - first), choice.tiling,
                        backward_)
                 .run());
    }
  }

 private:
  static constexpr double kLaunchCycles = 1690, kCyclesPerBlock = 3.7, kExchangeCycles = 265,
                          kBytesPerCycle = 43;
  // A launch that fills the card leaves no room for the next to set itself up.
  static constexpr double kFullCardCycles = 530;
  static constexpr int kMaxRows = 32, kMaxSlices = 64;

  // The best launch that starts at a layer, and the cycles from there to the end.
  struct Choice {
    double cycles = std::numeric_limits<double>::infinity();
    int last = 0;
    MlpTiling tiling{};
  };

  // What one block needs.
  struct Estimate {
    int activation_floats = 0, weight_floats = 0, warps = 0, sources = 0, exchanges = 0;
    double loaded_bytes = 0;
    double latency = 0;  // cycles that a tile takes through all stages
    double slowest_stage = 0;
    double issue = 0;          // cycles that a tile keeps a multiprocessor's schedulers busy
    bool can_pipeline = true;  // each stage reads only the previous stage's result

    size_t shared_bytes(int buffers) const {
      return (kMlpBarrierFloats + buffers * activation_floats + weight_floats) * sizeof(float);
    }
  };

  void choose_from(int first) {
    const int end = smaller<int>(first + kMaxMlpStages, layers_.size());
    int widest = 0;
    for (int index = first; index < end; ++index) widest = larger(widest, layers_[index].outputs);
    for (int rows = kMmaRows; rows <= kMaxRows; rows *= 2) {
      for (int slices = 1; slices <= kMaxSlices; slices *= 2) {
        try_tiling(first, end, {rows, slices, 1, false});
        if (slices > 1) try_tiling(first, end, {rows, slices, 1, true});
        if (slices * kMmaOutputs >= widest) break;
      }
      if (rows >= program_.rows()) break;
    }
  }

  void try_tiling(int first, int end, const MlpTiling& tiling) {
    Estimate block;
    bool has_slices = false;
    for (int index = first; index < end; ++index) {
      const MlpLayer& layer = layers_[index];
      add_layer(first, index, tiling, block);
      if (resident_blocks(block, 1) == 0 || block.sources > kMaxMlpStages) return;
      has_slices |= layer.is_sliced(tiling);
      if (has_slices == (tiling.slices > 1)) {
        consider(first, index + 1, block, tiling);
        if (block.can_pipeline && block.exchanges == 0) consider_pipelines(first, index + 1, block, tiling);
      }
      block.activation_floats += activation_tile_floats(tiling.tile_rows, layer.outputs);
      if (layer.is_sliced(tiling)) {
        if (tiling.slices > limits_.cluster_blocks) return;
        ++block.exchanges;
      }
    }
  }

  // A pipeline has as many blocks as can run at once.
  void consider_pipelines(int first, int last, const Estimate& block, MlpTiling tiling) {
    for (int resident = resident_blocks(block, 2); resident > 0; --resident) {
      const int blocks = larger(1, resident * limits_.processors / (tiling.slices * program_.members));
      tiling.tiles_per_block =
          static_cast<int>(ceil_div(program_.rows(), int64_t{blocks} * tiling.tile_rows));
      if (tiling.tiles_per_block > 1) consider(first, last, block, tiling);
    }
  }

  void consider(int first, int last, const Estimate& block, const MlpTiling& tiling) {
    const double cycles = launch_cycles(block, tiling) + choices_[last].cycles;
    if (cycles < choices_[first].cycles) choices_[first] = {cycles, last, tiling};
  }

  void add_layer(int first, int index, const MlpTiling& tiling, Estimate& block) const {
    const MlpLayer& layer = layers_[index];
    const int mmas = tiling.tile_rows / kMmaRows, warps = layer.warps(tiling);
    const auto read = [&](int matrix, int cols) {
      const auto has_it = [&](const MlpLayer& earlier) {
        return earlier.step->input == matrix || earlier.step->output == matrix;
      };
      if (matrix == kAbsent || std::any_of(&layers_[first], &layer, has_it)) return;
      block.activation_floats += activation_tile_floats(tiling.tile_rows, cols);
      block.loaded_bytes += tiling.tile_rows * cols * sizeof(float);
      block.warps += loading_warps(tiling, cols);
      ++block.sources;
    };
    read(layer.step->input, layer.inputs);
    read(layer.step->addend, layer.outputs);
    block.can_pipeline &= layer.step->addend == kAbsent &&
                          (index == first || layer.step->input == layers_[index - 1].step->output);
    block.warps += warps;
    block.weight_floats += weight_tile_floats(layer.depth(), warps * kMmaOutputs, backward_);
    block.loaded_bytes += layer.depth() * smaller(warps * kMmaOutputs, layer.outputs) * sizeof(float);
    // A multiprocessor has four schedulers, and a warp alone on one is bound by the latency of its
    // instructions.
    const int steps = layer.depth() / kMmaDepth;
    const double issue = (steps * (22 + 15.5 * mmas) + 64 * mmas + 100) * warps / 4.0;
    const double latency = larger<double>(issue, steps * (9 + 17 * mmas) + 134 * mmas + 250);
    block.issue += issue;
    block.latency += latency;
    block.slowest_stage = larger(block.slowest_stage, latency);
  }

  int resident_blocks(const Estimate& block, int buffers) const {
    return smaller<int>(limits_.shared_bytes / block.shared_bytes(buffers), kMaxMlpWarps / block.warps);
  }

  double launch_cycles(const Estimate& block, const MlpTiling& tiling) const {
    const int64_t blocks = tiling.blocks(program_.rows()) * program_.members;
    // A cluster cannot use the multiprocessors that are left over in each part of the card.
    const int processors =
        block.exchanges > 0 && tiling.slices > 2 ? limits_.processors * 7 / 8 : limits_.processors;
    const int64_t per_processor = ceil_div(blocks, processors);
    const int resident = resident_blocks(block, tiling.tiles_per_block > 1 ? 2 : 1);
    const int64_t waves = ceil_div(per_processor, resident);
    const double launching = waves * kLaunchCycles +
                             blocks * (kCyclesPerBlock + kFullCardCycles / (resident * limits_.processors));
    const double latency = block.latency + block.exchanges * kExchangeCycles +
                           (tiling.tiles_per_block - 1) * block.slowest_stage;
    // Waiting and issuing overlap by about half.
    const double waiting = waves * latency, issuing = per_processor * tiling.tiles_per_block * block.issue;
    const double computing = larger(waiting, issuing) + smaller(waiting, issuing) / 2;
    return launching + block.loaded_bytes * per_processor / kBytesPerCycle + computing;
  }

  const Program& program_;
  const bool backward_;
  const MlpLimits limits_;
  std::vector<MlpLayer> layers_;
  std::vector<Choice> choices_;
};

}  // namespace wl::nn
