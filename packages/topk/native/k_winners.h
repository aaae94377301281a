// K-winners: each row keeps its k best scores, and columns that seldom win get a boost.
#pragma once

#include "selection.h"

namespace wl {

// Library exponentials differ between the back ends in the last bit, which could change a winner. This is
// (e^(x / 1024))^1024, from operations that round alike everywhere.
WL_HD float portable_exp(double x) {
  double power = 1;
  WL_UNROLL
  for (int term = 8; term > 0; --term) power = fma(power, x * (0x1p-10 / term), 1.0);
  for (int squaring = 0; squaring < 10; ++squaring) power *= power;
  return static_cast<float>(power);
}

struct DutyCycles {
  Span<float> duty, boosts;
  Span<uint32_t> calls;  // so far, but never more than the period
  uint32_t period;
  float strength, target;
  WL_FIELDS(duty, boosts, calls, period, strength, target)

  WL_HD uint32_t calls_with_this() const { return smaller(calls[0], period - 1) + 1; }

  WL_HD void update(int64_t column, int64_t wins, int64_t rows) const {
    const float share = static_cast<float>(wins) / static_cast<float>(rows);
    duty[column] += (share - duty[column]) / static_cast<float>(calls_with_this());
    if (strength != 0) boosts[column] = portable_exp(double{strength} * (target - duty[column]));
  }

  WL_HD void finish() const { calls[0] = calls_with_this(); }
};

struct KWinnersForward {
  Matrix<const float> input;
  Matrix<float> output;
  int32_t k;
  // At most one of these: a training pass finds the boosts in `cycles`, which it writes.
  Optional<Span<const float>> boosts;
  Optional<DutyCycles> cycles;
  WL_FIELDS(input, output, k, boosts, cycles)

  void check() const {
    require_selectable(input, k);
    require(has_shape(output, input.rows, input.cols), "output must have the shape of input");
    require(!boosts || boosts.size == input.cols, "boosts must have one element a column");
    if (!cycles) return;
    require(cycles.duty.size == input.cols && cycles.boosts.size == input.cols && cycles.calls.size == 1,
            "the duty cycles must have one element a column");
  }

  const float* boosts_in_use() const {
    return cycles && cycles.strength != 0 ? cycles.boosts.data : boosts.data;
  }
};

struct KWinnersBackward {
  Matrix<const float> output, output_grad;
  Matrix<float> input_grad;
  WL_FIELDS(output, output_grad, input_grad)
  static constexpr bool in_place = true;

  void check() const {
    require(
        has_shape(output_grad, output.rows, output.cols) && has_shape(input_grad, output.rows, output.cols),
        "the gradients must have the shape of output");
  }
};

void k_winners_forward(const Stream& stream, const KWinnersForward& arguments);
void k_winners_backward(const Stream& stream, const KWinnersBackward& arguments);

}  // namespace wl
