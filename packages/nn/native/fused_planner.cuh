// Host code that decides which steps are fused into one launch, how many rows a tile has, and where each
// buffer lies in shared memory.
#pragma once

#include <algorithm>
#include <optional>

#include "fused_plan.cuh"

namespace wl::nn {

class FusedPlanner {
 public:
  FusedPlanner(const Program& program, int first, int last, int tile_rows)
      : program_(program), first_(first), last_(last), buffer_of_(program.matrix_count(), kAbsent) {
    plan().rows = program.rows();
    plan().tiles = static_cast<unsigned>(ceil_div(program.rows(), tile_rows));
    plan().tile_rows = tile_rows;
    plan().window = static_cast<int>(program.window);
    plan().windows = Divisor::of(tile_rows / plan().window);
  }

  std::optional<FusedRun> fit(int64_t shared_bytes, int processors) {
    size_grid(processors);
    for (int index = first_; index < last_; ++index) add_stage(index);
    if (loads_.size() > kMaxLoads) return std::nullopt;
    const int64_t needed = place_buffers() * sizeof(float);
    if (needed > shared_bytes) return std::nullopt;
    plan().stage_count = last_ - first_;
    schedule_loads();
    resolve_tiles();
    run_.last_step = last_;
    run_.shared_bytes = needed;
    return run_;
  }

 private:
  // A shared-memory allocation, live from its first phase to its last. Until resolve_tiles(), the offset of a
  // SharedTile holds the index of its buffer.
  struct Buffer {
    int64_t size, offset;
    int stride, first_phase, last_phase;
  };

  FusedPlan& plan() { return run_.plan; }
  int phase() const { return static_cast<int>(first_load_of_phase_.size()) - 1; }

  void size_grid(int processors) {
    run_.gradients = program_.gradient_range(first_, last_);
    plan().partial_size = partial_size(run_.gradients);
    run_.blocks = smaller<int64_t>(plan().tiles, 1 << 20);
    if (plan().partial_size > 0) {
      run_.blocks = program_.splits_that_fit(
          smaller<int64_t>(plan().tiles, larger(1, processors / program_.members)), plan().partial_size);
    }
  }

  SharedTile new_buffer(int rows, int stride, int first_phase) {
    buffers_.push_back({int64_t{rows} * stride, 0, stride, first_phase, phase()});
    return {static_cast<int>(buffers_.size()) - 1, stride};
  }

  SharedTile load(const GlobalTile& source, int64_t member_stride, int rows, int padded_rows, int stride,
                  bool is_per_tile) {
    const SharedTile tile = new_buffer(padded_rows, stride, phase() - 1);
    const TileCopy copy{source.data, source.stride,      rows, source.cols, tile,
                        padded_rows, padded(source.cols)};
    loads_.push_back({copy, member_stride, source.aligned, is_per_tile});
    return tile;
  }

  SharedTile load_weights(int64_t offset, int64_t rows, int64_t cols, int padded_rows) {
    const GlobalTile source = GlobalTile::of(program_.weights.data + offset, cols, cols);
    return load(source, program_.weight_stride, static_cast<int>(rows), padded_rows, weight_stride(cols),
                false);
  }

  SharedTile read(int matrix) {
    if (matrix == kAbsent) return {};
    int& buffer = buffer_of_[matrix];
    if (buffer == kAbsent) {
      const GlobalTile source = GlobalTile::of(program_, matrix);
      buffer = load(source, program_.member_stride(matrix), 0, padded(plan().tile_rows),
                    activation_stride(source.cols), true)
                   .offset;
    }
    buffers_[buffer].last_phase = phase();
    return {buffer, buffers_[buffer].stride};
  }

  bool is_read(int matrix, int first, int last) const {
    return std::any_of(program_.steps.begin() + first, program_.steps.begin() + last, [&](const Step& step) {
      return step.input == matrix || step.output == matrix || step.addend == matrix ||
             step.saved_output == matrix;
    });
  }

  void add_stage(int index) {
    const Step& step = program_.steps[index];
    Stage& stage = plan().stages[index - first_];
    stage.opens_phase = index == first_ || !program_.runs_beside_previous(index);
    if (stage.opens_phase) first_load_of_phase_.push_back(static_cast<int>(loads_.size()));
    stage.kind = step.kind;
    stage.inputs = static_cast<int>(program_.matrix(step.input).cols);
    stage.outputs = static_cast<int>(program_.matrix(step.output).cols);
    stage.lags = static_cast<int>(step.lags);
    count_iterations(stage);
    stage.input = read(step.input);
    if (is_weight_gradient(step.kind)) {
      add_gradient_outputs(step, stage);
    } else {
      add_operands(step, stage);
      add_result(index, stage);
    }
    stage.has_fast_epilogue = has_fast_epilogue(stage);
  }

  bool has_fast_epilogue(const Stage& stage) {
    if (is_weight_gradient(stage.kind)) return false;
    const auto is_fast = [](Activation activation) {
      return activation <= Activation::relu || activation == Activation::approximate_tanh;
    };
    return plan().tile_rows % kWarpTileRows == 0 &&
           (!is_filter(stage.kind) || plan().window % kFilterChunk == 0) &&
           is_fast(stage.epilogue.activation) && is_fast(stage.epilogue.backward_activation);
  }

  void count_iterations(Stage& stage) {
    const int vecs = padded(stage.outputs) / 4, rows = padded(plan().tile_rows);
    const auto divide = [&](int64_t item_rows, int items_per_row, int threads) {
      stage.items_per_row = Divisor::of(items_per_row);
      stage.iterations = static_cast<int>(ceil_div(item_rows * items_per_row * threads, kWarp));
    };
    if (stage.kind == StepKind::pointwise) return divide(rows / kFragmentRows, vecs, 1);
    if (stage.kind == StepKind::filter_weight_gradient)
      return divide(ceil_div(stage.lags, kFilterChunk), vecs, 2);
    if (is_filter(stage.kind))
      return divide(ceil_div(plan().window, kFilterChunk) * plan().windows.value, vecs, 1);
    const int height = stage.kind == StepKind::dense_weight_gradient ? stage.inputs : rows;
    divide(ceil_div(height, kWarpTileRows), padded(stage.outputs) / kWarpTileCols, kWarp);
  }

  void add_gradient_outputs(const Step& step, Stage& stage) {
    float* partial = program_.first_partial(run_.gradients, run_.blocks);
    stage.output = read(step.output);
    stage.destination =
        GlobalTile::of(partial + (step.weights - run_.gradients.begin), stage.outputs, stage.outputs);
    stage.destination_step = plan().partial_size;
    stage.member_stride = program_.partial_member_stride(run_.blocks);
    stage.bias_destination = step.bias == kAbsent ? nullptr : partial + (step.bias - run_.gradients.begin);
  }

  void add_operands(const Step& step, Stage& stage) {
    const Extent extent = program_.weight_extent(step);
    if (extent.size() > 0) {
      stage.weights = load_weights(step.weights, extent.rows, extent.cols, padded(extent.rows));
    }
    const SharedTile bias =
        step.bias == kAbsent ? SharedTile{} : load_weights(step.bias, 1, stage.outputs, 1);
    stage.epilogue = {bias, read(step.addend), read(step.saved_output), step.activation,
                      step.backward_activation};
  }

  void add_result(int index, Stage& stage) {
    const int matrix = program_.steps[index].output;
    if (is_read(matrix, index + 1, last_)) {
      stage.output = new_buffer(padded(plan().tile_rows), activation_stride(stage.outputs), phase());
      buffer_of_[matrix] = stage.output.offset;
      stage.clears_padding = is_filter(stage.kind) && plan().tile_rows % kTileAlignment != 0;
    }
    if (program_.result(matrix).keep || is_read(matrix, last_, program_.step_count())) {
      stage.destination = GlobalTile::of(program_, matrix);
      stage.destination_step = plan().tile_rows * stage.destination.stride;
      stage.member_stride = program_.member_stride(matrix);
    }
  }

  // Greedy allocation: largest buffer first, each at the lowest offset that is free during its lifetime.
  // Returns the total number of floats.
  int64_t place_buffers() {
    std::vector<Buffer*> waiting, placed;
    for (Buffer& buffer : buffers_) waiting.push_back(&buffer);
    std::stable_sort(waiting.begin(), waiting.end(), [](Buffer* a, Buffer* b) { return a->size > b->size; });
    int64_t total = 0;
    for (Buffer* buffer : waiting) {
      for (const Buffer* other : placed) {
        if (other->last_phase < buffer->first_phase || buffer->last_phase < other->first_phase) continue;
        if (buffer->offset + buffer->size <= other->offset) break;
        buffer->offset = larger(buffer->offset, other->offset + other->size);
      }
      const auto lies_higher = [&](const Buffer* other) { return other->offset > buffer->offset; };
      placed.insert(std::find_if(placed.begin(), placed.end(), lies_higher), buffer);
      total = larger(total, buffer->offset + buffer->size);
    }
    return total;
  }

  void schedule_loads() {
    const auto first_of = [&](int later) {
      return later <= phase() ? first_load_of_phase_[later] : static_cast<int>(loads_.size());
    };
    std::copy(loads_.begin(), loads_.end(), plan().loads);
    int next = 1;
    plan().first_loads = first_of(next);
    for (Stage& stage : plan().stages) {
      if (!stage.opens_phase) continue;
      stage.first_load = first_of(next);
      stage.last_load = first_of(++next);
    }
  }

  void resolve_tiles() {
    const auto resolve = [&](SharedTile& tile) {
      if (tile) tile.offset = static_cast<int>(buffers_[tile.offset].offset);
    };
    for (Load& load : plan().loads) resolve(load.copy.destination);
    for (Stage& stage : plan().stages) {
      auto& [bias, addend, saved_output, activation, backward_activation] = stage.epilogue;
      for (SharedTile* tile : {&stage.input, &stage.output, &stage.weights, &bias, &addend, &saved_output}) {
        resolve(*tile);
      }
    }
  }

  const Program& program_;
  const int first_, last_;
  std::vector<int> buffer_of_, first_load_of_phase_;
  std::vector<Buffer> buffers_;
  std::vector<Load> loads_;
  FusedRun run_{};
};

// Plans the steps from `first` up to `last`, with about one tile per multiprocessor if such a tile fits.
inline std::optional<FusedRun> plan_steps(const Stream& stream, const Program& program, int first, int last) {
  const auto filters = [](const Step& step) { return is_filter(step.kind); };
  const bool has_filter = std::any_of(program.steps.begin() + first, program.steps.begin() + last, filters);
  const int64_t unit = has_filter ? program.window : kWarpTileRows;
  if (unit > 2 * kMaxTileRows || program.rows() / unit > INT32_MAX) return std::nullopt;
  for (int index = first; index < last; ++index) {
    if (program.weight_extent(program.steps[index]).size() > kMaxFusedWeights) return std::nullopt;
  }
  const int64_t rows_per_processor =
      ceil_div(program.rows(), larger(1, stream.processors() / program.members));
  const int64_t wanted = larger<int64_t>(rows_per_processor, kWarpTileRows);
  int64_t units = larger<int64_t>(1, smaller(ceil_div(wanted, unit), kMaxTileRows / unit));
  for (;; units = ceil_div(units, 2)) {
    FusedPlanner planner(program, first, last, static_cast<int>(units * unit));
    if (auto run = planner.fit(stream.raw().max_shared_bytes, stream.processors())) return run;
    // Even smaller tiles would spend most of their time loading weights.
    if (units == 1 || units * unit <= kWarpTileRows) return std::nullopt;
  }
}

// Plans the longest sequence of steps from `first` that fits in shared memory, if there is one.
inline std::optional<FusedRun> plan_run(const Stream& stream, const Program& program, int first) {
  for (int last = smaller(program.step_count(), first + kMaxStages); last > first; --last) {
    if (auto run = plan_steps(stream, program, first, last)) return run;
  }
  return std::nullopt;
}

}  // namespace wl::nn
