// Plans and launches the narrow kernel.
#include "program.h"

#ifdef WL_CUDA_SOURCE
#include <algorithm>
#include <bit>
#include <utility>

#include "narrow.cuh"
#include "split_k.cuh"

namespace wl::nn {
namespace {

class NarrowLauncher {
 public:
  explicit NarrowLauncher(const Program& program)
      : program_(program), is_backward_(program.steps[0].kind != StepKind::dense) {
    const std::vector<Step>& chain = program.chain;
    plan_.rows = static_cast<int>(program.rows());
    plan_.hidden_layers = static_cast<int>(chain.size()) - 1;
    for (int index = 0; index < plan_.hidden_layers; ++index)
      width_ = larger<int>(width_, std::bit_ceil<uint32_t>(program.matrix(chain[index].output).cols));
    for (int index = 0; index <= plan_.hidden_layers; ++index) add_layer(index);
    plan_.weight_floats = floats_;
    for (int index = 0; index <= plan_.hidden_layers; ++index)
      layer(index).shared_bias = allocate(padded_outputs(index));
    plan_.input = source(chain[0].input);
    plan_.output = MlpMatrix::of(program, chain.back().output);
    forward_bytes_ = floats_ * sizeof(float);

    plan_.output_gradient = source(is_backward_ ? program.steps[0].input : chain.back().output);
    for (int index = 0; index < plan_.hidden_layers; ++index)
      layer(index).shared_output = allocate_rows(width_).offset;
    backward_bytes_ = floats_ * sizeof(float);
    for (const Step& step : program.steps) {
      if (step.kind == StepKind::dense_input_gradient && step.weights == chain[0].weights)
        plan_.input_gradient = MlpMatrix::of(program, step.output);
    }
  }

  // A training pass's forward and backward programs must get the same answer.
  bool fits(const Stream& stream) const {
    const bool is_training = is_backward_ || program_.result(program_.chain[0].output).keep;
    return (is_training ? backward_bytes_ : forward_bytes_) <=
           static_cast<size_t>(stream.raw().max_shared_bytes);
  }

  void run(const Stream& stream) { width_ == 32 ? run_with<32>(stream) : run_with<kMaxNarrowWidth>(stream); }

 private:
  static constexpr int kResident = 2;

  template <int width>
  void run_with(const Stream& stream) {
    const Range range = program_.gradient_range(0, program_.step_count());
    const size_t shared_bytes = is_backward_ ? backward_bytes_ : forward_bytes_;
    const int resident = smaller<int>(kResident, stream.raw().max_shared_bytes / shared_bytes);
    const int64_t tiles = ceil_div(program_.rows(), kNarrowRows);
    int64_t blocks = smaller<int64_t>(tiles, larger(1, resident * stream.processors() / program_.members));
    if (range.size() > 0) {
      blocks = program_.splits_that_fit(blocks, partial_size(range));
      add_gradients(range, blocks);
    }
    const Grid grid{blocks, program_.members, shared_bytes};
    if (!is_backward_)
      return launch<narrow_kernel<width, false>, kNarrowThreads, kResident>(stream, grid, PreviousKernel{},
                                                                            plan_);
    launch<narrow_kernel<width, true>, kNarrowThreads, kResident>(stream, grid, PreviousKernel{}, plan_);
    reduce_partials(stream, program_, range, blocks);
  }

  NarrowLayer& layer(int index) { return index == plan_.hidden_layers ? plan_.last : plan_.layers[index]; }
  int padded_outputs(int index) const {
    return index == plan_.hidden_layers ? padded_depth(plan_.last.outputs) : width_;
  }

  int allocate(int floats) { return std::exchange(floats_, floats_ + floats); }

  SharedTile allocate_rows(int cols) {
    return narrow_rows(allocate(kNarrowRows * narrow_rows(0, cols).stride), cols);
  }

  MlpSource source(int index) {
    const MlpMatrix matrix = MlpMatrix::of(program_, index);
    return {matrix, allocate_rows(padded_depth(matrix.cols))};
  }

  MlpMatrix matrix_at(const float* data, int cols, int64_t member_stride) const {
    return MlpMatrix::of(GlobalTile::of(data, cols, cols), member_stride);
  }

  void add_layer(int index) {
    const Step& step = program_.chain[index];
    const Extent extent = program_.weight_extent(step);
    NarrowLayer& added = layer(index);
    added.inputs = static_cast<int>(extent.rows);
    added.outputs = static_cast<int>(extent.cols);
    added.weights = matrix_at(program_.weights.data + step.weights, added.outputs, program_.weight_stride);
    if (step.bias != kAbsent) added.bias = program_.weights.data + step.bias;
    added.activation = step.activation;
    added.shared_weights = narrow_weights(floats_, padded_outputs(index));
    allocate((index == 0 ? padded_depth(added.inputs) : width_) / 2 * added.shared_weights.pair_stride);
  }

  void add_gradients(const Range& range, int64_t splits) {
    float* const partial = program_.first_partial(range, splits);
    plan_.partial_size = partial_size(range);
    for (int index = 0; index <= plan_.hidden_layers; ++index) {
      const Step& step = program_.chain[index];
      layer(index).gradient = matrix_at(partial + (step.weights - range.begin), layer(index).outputs,
                                        program_.partial_member_stride(splits));
      if (step.bias != kAbsent) layer(index).bias_gradient = partial + (step.bias - range.begin);
    }
  }

  const Program& program_;
  const bool is_backward_;
  NarrowPlan plan_{};
  int width_ = 32, floats_ = 0;
  size_t forward_bytes_, backward_bytes_;
};

// It depends only on the chain, which a pass's forward and backward programs share.
bool can_use_narrow_kernel(const Program& program) {
  const std::vector<Step>& chain = program.chain;
  // The kernel computes offsets within a tile in 32 bits.
  const auto is_small = [&](int index) {
    const Matrix<float> matrix = program.matrix(index);
    return matrix.cols <= kMaxNarrowWidth && matrix.stride <= 1 << 20 && matrix.rows <= 1 << 30;
  };
  const auto is_supported = [&](const Step& step) {
    return is_small(step.input) && is_small(step.output) &&
           (&step == &chain.back() || step.activation == Activation::relu ||
            step.activation == Activation::approximate_tanh);
  };
  return chain.size() > 1 && chain.size() <= kMaxNarrowLayers && std::ranges::all_of(chain, is_supported);
}

}  // namespace

bool try_narrow_kernel(const Stream& stream, const Program& program) {
  if (!can_use_narrow_kernel(program)) return false;
  NarrowLauncher launcher(program);
  if (!launcher.fits(stream)) return false;
  launcher.run(stream);
  return true;
}

}  // namespace wl::nn
#endif
