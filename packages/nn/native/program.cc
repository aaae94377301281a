#include "program.h"

namespace wl::nn {
namespace {

void check_matrices(const Program& program, const Step& step) {
  const auto exists = [&](int index) { return index >= 0 && index < program.matrix_count(); };
  require(exists(step.input) && exists(step.output), "a step refers to a matrix that does not exist");
  const int64_t cols = program.matrix(step.output).cols;
  for (const int index : {step.addend, step.saved_output}) {
    require(index == kAbsent || (exists(index) && program.matrix(index).cols == cols),
            "a step's addend and saved output must be as wide as its output");
  }
  if (step.kind == StepKind::pointwise || is_filter(step.kind)) {
    require(program.matrix(step.input).cols == cols,
            "a pointwise or filter step's input must be as wide as its output");
  }
}

void check_weights(const Program& program, const Step& step) {
  const auto fits = [&](int64_t offset, int64_t size) {
    return offset >= 0 &&
           size <= program.weights.size - (program.members - 1) * program.weight_stride - offset;
  };
  require(!is_filter(step.kind) || (step.lags > 0 && step.lags <= INT32_MAX),
          "a filter must have from 1 to 2^31 - 1 lags");
  require(step.kind == StepKind::pointwise || fits(step.weights, program.weight_extent(step).size()),
          "a step's weights lie outside the weights tensor");
  require(step.bias == kAbsent || fits(step.bias, program.matrix(step.output).cols),
          "a step's bias lies outside the weights tensor");
  require(
      step.bias == kAbsent || step.kind == StepKind::dense || step.kind == StepKind::dense_weight_gradient,
      "only a dense layer has a bias");
  require(!is_weight_gradient(step.kind) || program.gradients.size == program.weights.size,
          "there must be one gradient per weight");
}

void check_members(const Program& program) {
  require(program.members >= 1 && program.members <= kMaxMembers, "there must be from 1 to 65,535 members");
  require(program.weight_stride >= 0 && program.weight_stride % 4 == 0 &&
              (program.members == 1 || program.weight_stride <= program.weights.size / program.members),
          "the weights must hold every member, a multiple of 4 floats apart");
  if (program.members == 1 && program.layouts.empty()) return;
  require(std::ssize(program.layouts) == program.matrix_count(), "there must be one layout per matrix");
  for (int index = 0; index < program.matrix_count(); ++index) {
    program.layouts[index].check(program.tensor(index), program.members);
  }
}

}  // namespace

void Program::check() const {
  check_members(*this);
  require(!sources.empty() && rows() > 0, "the input must have at least one row");
  require(window > 0 && window <= INT32_MAX / 2 && rows() % window == 0,
          "the number of rows must be a multiple of the window length");
  for (int index = 0; index < matrix_count(); ++index) {
    require(matrix(index).rows == rows(), "all matrices must have the same number of rows");
    require(matrix(index).cols > 0 && matrix(index).cols <= INT32_MAX / 2,
            "a matrix must have from 1 to 2^30 - 1 columns");
  }
  for (const Step& step : steps) {
    check_matrices(*this, step);
    check_weights(*this, step);
    require(is_weight_gradient(step.kind) || is_result(step.output),
            "a step must not write to a source matrix");
  }
  for (const Step& step : chain) {
    check_matrices(*this, step);
    check_weights(*this, step);
    require(step.kind == StepKind::dense && (&step == &chain[0] || step.input == (&step)[-1].output),
            "each step of a chain must be a dense layer that reads the one before");
  }
  if (is_packed()) check_packed(*this);
}

Program Program::member(int index) const {
  Program one = *this;
  if (members == 1) return one;
  one.members = 1;
  for (Layout& layout : one.layouts) layout.offset += index * layout.member_stride;
  const auto narrow = [&](auto& span, int64_t stride) {
    if (!span.data) return;
    span.data += index * stride;
    span.size = stride;
  };
  narrow(one.weights, weight_stride);
  narrow(one.gradients, weight_stride);
  narrow(one.workspace, workspace_stride());
  return one;
}

Extent Program::weight_extent(const Step& step) const {
  const int64_t inputs = matrix(step.input).cols, outputs = matrix(step.output).cols;
  if (step.kind == StepKind::pointwise) return {0, 0};
  if (is_filter(step.kind)) return {step.lags, outputs};
  return step.kind == StepKind::dense_input_gradient ? Extent{outputs, inputs} : Extent{inputs, outputs};
}

Range Program::gradient_range(int first, int last) const {
  Range range{weights.size, 0};
  const auto include = [&](int64_t offset, int64_t size) {
    range = {smaller(range.begin, offset), larger(range.end, offset + size)};
  };
  for (int index = first; index < last; ++index) {
    const Step& step = steps[index];
    if (!is_weight_gradient(step.kind)) continue;
    include(step.weights, weight_extent(step).size());
    if (step.bias != kAbsent) include(step.bias, matrix(step.output).cols);
  }
  return range.end == 0 ? Range{} : range;
}

}  // namespace wl::nn
