// Huber's loss: quadratic within delta of the target, and linear beyond.
#pragma once

#include "samples.h"

namespace wl::losses {

// It uses comparisons instead of min and max, so that NaN stays NaN.
WL_HD LossAndGradient huber_of(float error, float delta) {
  const float derivative = error > delta ? delta : error < -delta ? -delta : error;
  return {derivative * (error - 0.5f * derivative), derivative};
}

struct Huber : ElementWise {
  Matrix<const float> targets;
  float delta;
  bool masks_nan;
  WL_FIELDS(targets, delta, masks_nan)

  static constexpr Fault kBadLabelFault = Fault::target_is_nan;

  struct Row {
    const float *predictions, *targets;
    float weight;
  };

  struct Inputs {
    float prediction, target, weight;
  };

  void check(const Samples& samples) const {
    require(fits_indices(targets), kTooLarge);
    require(same_shape(targets, samples.input), "targets must have the shape of predictions");
  }

  LabelBits label_bits() const { return LabelBits::of(targets.data, targets.stride, targets.cols); }
  WL_HD bool has_bad_label(const Inputs& inputs) const {
    return !masks_nan & (inputs.target != inputs.target);
  }

  WL_HD Row row(const Samples& samples, Index index) const {
    return {row_of(samples.input, index), row_of(targets, index), samples.weight_of(index)};
  }

  WL_HD Inputs load(const Row& row, Index col) const {
    return {row.predictions[col], row.targets[col], row.weight};
  }

  // A loss without weights of its own can be evaluated from flat_inputs().
  bool has_element_weights() const { return false; }
  WL_HD const Matrix<const float>& label_matrix() const { return targets; }
  WL_HD static Inputs flat_inputs(float prediction, float target, float weight = 1) {
    return {prediction, target, weight};
  }

  WL_HD LossAndGradient evaluate(const Inputs& inputs) const {
    const LossAndGradient result = huber_of(inputs.prediction - inputs.target, delta);
    const bool counts = !masks_nan | (inputs.target == inputs.target);
    return {counts ? inputs.weight * result.loss : 0, counts ? inputs.weight * result.derivative : 0};
  }
};

}  // namespace wl::losses
