#include "program.h"

namespace wl::nn {
namespace {

void check_matrix_copy(const Program& program, int index) {
  const PackedCopy& copy = program.matrix_copies[index];
  const Matrix<float> matrix = program.matrix(index);
  require(!copy.signs || (is_aligned(copy.signs.data, 4) &&
                          sign_bytes(matrix.rows, matrix.cols) <= copy.signs.size / program.members),
          "the signs of a matrix do not fit their memory");
  if (!copy.exists()) return;
  const int64_t bytes = packed_bytes(program, matrix.rows, matrix.cols),
                stride = program.member_stride(index);
  require(copy.memory ? is_aligned(copy.memory.data, 16) &&
                            bytes <= copy.memory.size / (stride == 0 ? 1 : program.members)
                      : is_aligned(matrix.data, 16) && stride % 4 == 0 && matrix.contiguous() &&
                            bytes <= matrix.size() * 4 && (copy.is_ready || program.is_result(index)),
          "a packed copy of a matrix does not fit its memory");
}

void check_packed_step(const Program& program, int index) {
  const Step& step = program.steps[index];
  if (step.kind == StepKind::pointwise && index > 0) {
    const Step& before = program.steps[index - 1];
    return require(before.kind == StepKind::dense && before.activation == Activation::none &&
                       step.input == before.output && step.addend == kAbsent && step.saved_output == kAbsent,
                   "a packed pointwise step must only activate the dense step before it");
  }
  require(step.kind != StepKind::pointwise && !is_filter(step.kind), "only dense steps can be packed");
  require(program.matrix_copies[step.input].exists() &&
              (!is_weight_gradient(step.kind) || program.matrix_copies[step.output].exists()),
          "the operands of a packed step need packed copies");
  if (is_weight_gradient(step.kind)) return;
  const Span<uint8_t>& memory = program.weight_copies[index];
  const auto [rows, cols] = program.weight_extent(step);
  require(is_aligned(memory.data, 16) && packed_bytes(program, rows, cols) <= memory.size / program.members,
          "a packed copy of weights does not fit its memory");
}

}  // namespace

int64_t sign_bytes(int64_t rows, int64_t cols) {
  return ceil_div(rows, kPackedAlignment) * ceil_div(cols, kPackedAlignment) * kPackedAlignment *
         kPackedAlignment / 8;
}

int64_t packed_bytes(const Program& program, int64_t rows, int64_t cols) {
  return sign_bytes(rows, cols) * (program.precision == Precision::bf16 ? 16 : 32);
}

void check_packed(const Program& program) {
  require(std::ssize(program.matrix_copies) == program.matrix_count() &&
              program.weight_copies.size() == program.steps.size(),
          "a packed program must describe the copies of all matrices and weights");
  for (int index = 0; index < program.matrix_count(); ++index) check_matrix_copy(program, index);
  for (int index = 0; index < program.step_count(); ++index) check_packed_step(program, index);
}

}  // namespace wl::nn
