// Temporal smoothness: the squared change of a probability from one step to the next.
#pragma once

#include "functions.h"
#include "samples.h"

namespace wl::losses {

// A probability, and its derivative by the input that it came from.
struct Probability {
  float value, derivative;

  WL_HD static Probability of(float input, bool is_logit) {
    if (!is_logit) return {input, 1};
    const Sigmoid sigmoid(input);
    return {sigmoid.probability, sigmoid.probability * sigmoid.complement};
  }
};

struct Smoothness : ElementWise {
  int64_t step_rows;      // from a sample to the same one a step later
  int64_t sequence_rows;  // step_rows times the number of steps
  bool from_logits;
  float lambda;
  Optional<Span<const float>> lambdas;
  Optional<Span<float>> raw;
  WL_FIELDS(step_rows, sequence_rows, from_logits, lambda, lambdas, raw)
  Divisor sequence;

  // At either end of time, the missing neighbour is the row itself: a change of 0.
  struct Row {
    const float *before, *here, *after;
    float weight, weight_after;
  };

  struct alignas(32) Inputs {
    float before, here, after, weight, weight_after;
  };

  void check(const Samples& samples) const {
    const int64_t rows = samples.input.rows, cols = samples.input.cols;
    require(rows == 0 || (step_rows > 0 && sequence_rows >= step_rows && rows % sequence_rows == 0),
            "the steps do not fit the input");
    require((!lambdas || lambdas.size == cols) && (!raw || raw.size == cols),
            "lambda and raw must have one element per column");
  }

  void prepare() { sequence = Divisor::of(sequence_rows); }

  WL_HD float column_weight(Index col) const { return lambdas ? lambdas[col] : lambda; }
  WL_HD float* column_means() const { return raw.data; }

  struct Neighbours {
    bool has_before, has_after;
  };

  WL_HD Neighbours neighbours_of(Index index) const {
    const Index within = sequence.remainder(index), step = step_rows;
    return {within >= step, within + step < sequence.value};
  }

  WL_HD Row row(const Samples& samples, Index index) const {
    const auto [has_before, has_after] = neighbours_of(index);
    const Index step = step_rows, before = has_before ? index - step : index,
                after = has_after ? index + step : index;
    return {row_of(samples.input, before), row_of(samples.input, index), row_of(samples.input, after),
            samples.weight_of(index), samples.weight_of(after)};
  }

  WL_HD Inputs load(const Row& row, Index col) const {
    return {row.before[col], row.here[col], row.after[col], row.weight, row.weight_after};
  }

  WL_HD LossAndGradient evaluate(const Inputs& inputs) const {
    const Probability here = Probability::of(inputs.here, from_logits);
    const float change = here.value - Probability::of(inputs.before, from_logits).value;
    const float next_change = Probability::of(inputs.after, from_logits).value - here.value;
    return of_changes(change, inputs.weight, next_change, inputs.weight_after, here);
  }

  // An element adds the loss of the pair that ends at it, and takes the gradient of both pairs that contain
  // it.
  WL_HD static LossAndGradient of_changes(float change, float weight, float next_change, float next_weight,
                                          const Probability& here) {
    return {weight * change * change, 2 * (weight * change - next_weight * next_change) * here.derivative};
  }
};

}  // namespace wl::losses
