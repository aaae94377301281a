// A pass through a run of layers, forward or backward, as a list of steps over matrices with the same rows.
// No step mixes rows of different windows, so a block or thread can take some windows through every step.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

#include <vector>

#include "activation.h"

namespace wl::nn {

// With x the step's input and W its weights, [inputs, outputs] for dense and [lags, channels] for a filter:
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

// output = activation(what the kind gives + bias + addend) × the slope of gate_activation at gate.
// A weight gradient reads both input and output, and writes `gradients` at the places of weights and bias.
struct Step {
  StepKind kind;
  int input, output, addend,
      gate;               // which matrix: the program's sources are numbered first, then its results
  int64_t weights, bias;  // where in the flat weights
  int64_t lags;
  Activation activation, gate_activation;
  WL_FIELDS(kind, input, output, addend, gate, weights, bias, lags, activation, gate_activation)
};

struct Result {
  Matrix<float> matrix;
  bool keep;  // if not, only later steps want it, and it need not reach memory
  WL_FIELDS(matrix, keep)
};

struct Extent {
  int64_t rows, cols;

  int64_t size() const { return rows * cols; }
};

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
};

// Weight gradients are summed over slabs of rows apart, and then the slabs are added in a fixed order.
inline constexpr int64_t kMostSlabs = 132;

// Rounded up, so that all slabs are aligned alike.
inline int64_t slab_size(const Range& gradients) {
  return ceil_div(gradients.size(), 4) * 4;
}

struct Program {
  std::vector<Matrix<const float>> sources;
  std::vector<Result> results;
  std::vector<Step> steps;
  Span<const float> weights;
  Optional<Span<float>> gradients, workspace;
  int64_t window;
  bool tensor_cores;
  WL_FIELDS(sources, results, steps, weights, gradients, workspace, window, tensor_cores)

  void check() const;

  int64_t rows() const { return sources[0].rows; }
  int step_count() const { return static_cast<int>(steps.size()); }
  int matrix_count() const { return static_cast<int>(sources.size() + results.size()); }
  bool is_result(int index) const { return index >= static_cast<int>(sources.size()); }
  const Result& result(int index) const { return results[index - sources.size()]; }

  // Writable for convenience: check() has seen that no step writes a source. Absent gives no data.
  Matrix<float> matrix(int index) const {
    if (index == kAbsent) return {};
    if (is_result(index)) return result(index).matrix;
    const Matrix<const float>& source = sources[index];
    return {const_cast<float*>(source.data), source.rows, source.cols, source.stride};
  }

  Extent weight_extent(const Step& step) const;
  // The part of `gradients` that steps from `first` up to `last` write.
  Range gradient_range(int first, int last) const;
  // How many of the wanted slabs of that size the workspace holds. A single one needs none.
  int64_t slabs_that_fit(int64_t wanted, int64_t size) const {
    return larger<int64_t>(1, smaller(smaller(wanted, kMostSlabs), workspace.size / size));
  }
  // Where the first slab of a range goes.
  float* slab_memory(const Range& range, int64_t slabs) const {
    return slabs == 1 ? gradients.data + range.begin : workspace.data;
  }
};

void run_program(const Stream& stream, const Program& program);
void run_program_on_cpu(const Stream& stream, const Program& program);

}  // namespace wl::nn
