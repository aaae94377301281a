// A Program is the forward or backward pass through consecutive built-in layers: a list of steps over
// matrices that all have the same rows. No step mixes rows of different windows, so a GPU block or a CPU
// thread can take a few windows through all steps on its own.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

#include <vector>

#include "activation.h"
#include "members.h"
#include "packed.h"

namespace wl::nn {

// x is the step's input and W its weights: [inputs, outputs] for a dense layer, [lags, channels] for a
// filter.
enum class StepKind : uint8_t {
  pointwise,               // x
  dense,                   // x W
  dense_input_gradient,    // x Wᵀ
  filter,                  // Σ W[lag] x[t - lag]
  filter_input_gradient,   // Σ W[lag] x[t + lag]
  dense_weight_gradient,   // xᵀ g, and the column sums of g, where g is the step's `output`
  filter_weight_gradient,  // Σ x[t] g[t + lag]
};

constexpr auto names_of(StepKind) {
  return std::array{"pointwise",           "dense",
                    "denseInputGradient",  "filter",
                    "filterInputGradient", "denseWeightGradient",
                    "filterWeightGradient"};
}

WL_HD bool is_weight_gradient(StepKind kind) {
  return kind >= StepKind::dense_weight_gradient;
}

WL_HD bool is_filter(StepKind kind) {
  return kind == StepKind::filter || kind == StepKind::filter_input_gradient ||
         kind == StepKind::filter_weight_gradient;
}

inline constexpr int kAbsent = -1;

// output = activation(result of `kind` + bias + addend) × derivative of backward_activation at saved_output
//
// A weight gradient reads both `input` and `output`, and writes to `gradients` at the offsets `weights` and
// `bias`.
struct Step {
  StepKind kind;
  // Matrix indices. The program's sources come first, then its results.
  int input, output, addend, saved_output;
  int64_t weights, bias;  // offsets into the flat weights
  int64_t lags;
  Activation activation, backward_activation;
  WL_FIELDS(kind, input, output, addend, saved_output, weights, bias, lags, activation, backward_activation)
};

struct Result {
  Matrix<float> output;
  bool keep;  // if false, only later steps read it, so it need not be written to global memory
  WL_FIELDS(output, keep)
};

struct Extent {
  int64_t rows, cols;

  int64_t size() const { return rows * cols; }
};

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
};

// Weight gradients use split-K: the batch's rows are divided into splits, each split writes a partial
// gradient, and the partials are then added in a fixed order.
inline constexpr int64_t kMaxSplits = 264;

// The floats in one partial, rounded up so that all partials have the same alignment.
inline int64_t partial_size(const Range& gradients) {
  return ceil_div(gradients.size(), 4) * 4;
}

// What a GPU rounds the operands of a matrix product to. Weights, sums and results are always f32, and the
// CPU never rounds.
enum class Precision : uint8_t { f32, tf32, bf16 };

constexpr auto names_of(Precision) {
  return std::array{"f32", "tf32", "bf16"};
}

// Every member runs the same steps, on its own weights and matrices. rows() and matrix() describe member 0.
struct Program {
  std::vector<Matrix<const float>> sources;
  std::vector<Result> results;
  std::vector<Step> steps;
  // The forward steps of a network that is a chain of dense layers, in both its passes, if nothing else reads
  // its hidden activations. The two may then agree to compute those twice; see narrow_plan.cuh.
  std::vector<Step> chain;
  Span<const float> weights;
  Optional<Span<float>> gradients, workspace;
  int64_t window;
  Precision precision;
  int members = 1;
  int64_t weight_stride;  // floats from one member's weights, or gradients, to the next: a multiple of 4
  std::vector<Layout> layouts;  // one per matrix, or none if a lone member's matrices are whole tensors
  // For a packed program, one per matrix and one per step. Otherwise none.
  std::vector<PackedCopy> matrix_copies;
  std::vector<Optional<Span<uint8_t>>> weight_copies;
  WL_FIELDS(sources, results, steps, chain, weights, gradients, workspace, window, precision, members,
            weight_stride, layouts, matrix_copies, weight_copies)

  void check() const;

  bool is_packed() const { return !matrix_copies.empty(); }
  int64_t rows() const { return matrix(0).rows; }
  int step_count() const { return static_cast<int>(steps.size()); }
  int matrix_count() const { return static_cast<int>(sources.size() + results.size()); }
  bool is_result(int index) const { return index >= static_cast<int>(sources.size()); }
  const Result& result(int index) const { return results[index - sources.size()]; }

  // The matrix with this index, which has no data for kAbsent. It is writable for convenience: check() has
  // verified that no step writes a source.
  Matrix<float> matrix(int index) const {
    if (index == kAbsent) return {};
    return layouts.empty() ? tensor(index) : layouts[index].of(tensor(index).data, 0);
  }

  // The floats from one member's matrix to the next. It is 0 for an input that all members share, and need
  // not be a multiple of 4.
  int64_t member_stride(int index) const {
    return index == kAbsent || layouts.empty() ? 0 : layouts[index].member_stride;
  }
  // The floats from one member's part of the workspace to the next: a multiple of 4.
  int64_t workspace_stride() const { return workspace.size / members / 4 * 4; }
  // The program of one member alone.
  Program member(int index) const;

  // The tensor that holds this matrix of every member.
  Matrix<float> tensor(int index) const {
    if (is_result(index)) return result(index).output;
    const Matrix<const float>& source = sources[index];
    return {const_cast<float*>(source.data), source.rows, source.cols, source.stride};
  }

  // A layer's weight gradient does not depend on its input gradient, so the two can run at once.
  bool runs_beside_previous(int index) const {
    if (index >= step_count() || !is_weight_gradient(steps[index].kind)) return false;
    const Step &step = steps[index], &before = steps[index - 1];
    return !is_weight_gradient(before.kind) && step.input != before.output && step.output != before.output;
  }

  Extent weight_extent(const Step& step) const;
  // The part of `gradients` that steps from `first` up to `last` write.
  Range gradient_range(int first, int last) const;
  // How many of the wanted splits have room for their partials in a member's workspace. A single split needs
  // no room.
  int64_t splits_that_fit(int64_t wanted, int64_t size) const {
    return larger<int64_t>(1, smaller(smaller(wanted, kMaxSplits), workspace_stride() / size));
  }
  // The address of the first partial. A single split writes straight to the gradients.
  float* first_partial(const Range& range, int64_t splits) const {
    return splits == 1 ? gradients.data + range.begin : workspace.data;
  }
  // The floats from one member's partials to the next's.
  int64_t partial_member_stride(int64_t splits) const {
    return splits == 1 ? weight_stride : workspace_stride();
  }
};

void run_program(const Stream& stream, const Program& program);
// These need tensor cores. They return false, having launched nothing, if other kernels suit the program
// better.
bool try_narrow_kernel(const Stream& stream, const Program& program);
bool try_mlp_kernel(const Stream& stream, const Program& program);
void run_program_on_cpu(const Stream& stream, const Program& program);

}  // namespace wl::nn
