// K-winners: each row keeps its k best scores, and units that seldom win get a boost. A unit's duty cycle is
// the running fraction of rows in which it won.
#pragma once

#include <warpline/portable_math.h>

#include "selection.h"

namespace wl {

struct DutyCycles {
  Span<float> duty, boosts;
  Span<uint32_t> calls;  // training calls so far, capped at the period
  uint32_t period;
  float strength, target;
  WL_FIELDS(duty, boosts, calls, period, strength, target)

  WL_HD uint32_t calls_with_this() const { return smaller(calls[0], period - 1) + 1; }

  WL_HD void update(int64_t column, int64_t wins, int64_t rows) const {
    const float win_rate = static_cast<float>(wins) / static_cast<float>(rows);
    duty[column] += (win_rate - duty[column]) / static_cast<float>(calls_with_this());
    if (strength == 0) return;
    // Portable, because a boost that differed in its last bit between the CPU and the GPU could change a
    // winner.
    const double exponent = double{strength} * (target - duty[column]);
    boosts[column] = static_cast<float>(portable_exp2(rounded_product(exponent, 1 / kLn2)));
  }

  WL_HD void finish() const { calls[0] = calls_with_this(); }
};

struct KWinnersForward {
  Matrix<const float> input;
  Matrix<float> output;
  int32_t k;
  // At most one of these is present. A training pass reads and updates the boosts through `cycles`.
  Optional<Span<const float>> boosts;
  Optional<DutyCycles> cycles;
  WL_FIELDS(input, output, k, boosts, cycles)

  void check() const {
    require_selectable(input, k);
    require(has_shape(output, input.rows, input.cols), "output must have the shape of input");
    require(!boosts || boosts.size == input.cols, "boosts must have one element per column");
    if (!cycles) return;
    require(cycles.duty.size == input.cols && cycles.boosts.size == input.cols && cycles.calls.size == 1,
            "the duty cycles must have one element per column");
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
