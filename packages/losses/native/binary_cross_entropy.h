// Binary cross-entropy from logits, in a form that does not overflow.
#pragma once

#include "functions.h"
#include "samples.h"

namespace wl::losses {

struct BinaryCrossEntropy : ElementWise {
  Matrix<const float> labels;
  Optional<Matrix<const float>> positive_weights;
  int64_t positive_weight_repeat;
  WL_FIELDS(labels, positive_weights, positive_weight_repeat)
  Broadcast positive_weight_index;

  struct Row {
    const float *logits, *labels, *positive_weights;
    float weight;
  };

  struct Inputs {
    float logit, label, positive_weight, weight;
  };

  void check(const Samples& samples) const {
    require(all_fit_indices(labels, positive_weights) && positive_weight_repeat < kIndexLimit, kTooLarge);
    require(same_shape(labels, samples.input), "labels must have the shape of logits");
    require(!positive_weights || (positive_weight_repeat > 0 && positive_weights.cols == labels.cols &&
                                  (positive_weights.rows > 0 || labels.rows == 0)),
            "positiveWeights must have the columns of logits");
  }

  void prepare() { positive_weight_index = Broadcast::of(positive_weight_repeat, positive_weights.rows); }

  LabelBits label_bits() const { return LabelBits::of(labels.data, labels.stride, labels.cols); }
  WL_HD bool has_bad_label(const Inputs& inputs) const { return (inputs.label < 0) | (inputs.label > 1); }

  WL_HD Row row(const Samples& samples, Index index) const {
    const float* positives =
        positive_weights ? row_of(positive_weights, positive_weight_index(index)) : nullptr;
    return {row_of(samples.input, index), row_of(labels, index), positives, samples.weight_of(index)};
  }

  WL_HD Inputs load(const Row& row, Index col) const {
    return {row.logits[col], row.labels[col], row.positive_weights ? row.positive_weights[col] : 1.f,
            row.weight};
  }

  // A loss without weights of its own can be evaluated from flat_inputs().
  bool has_element_weights() const { return positive_weights.present; }
  WL_HD const Matrix<const float>& label_matrix() const { return labels; }
  WL_HD static Inputs flat_inputs(float logit, float label, float weight = 1) {
    return {logit, label, 1, weight};
  }

  WL_HD LossAndGradient evaluate(const Inputs& inputs) const {
    const Sigmoid sigmoid(inputs.logit);
    const float positive = inputs.positive_weight * inputs.label, negative = 1 - inputs.label;
    const float wrong_side = choose(inputs.logit >= 0, negative, positive);
    // A certain and correct prediction costs 0, not 0 times infinity.
    const float margin = choose(wrong_side == 0, 0.f, fabsf(inputs.logit));
    const float loss = wrong_side * margin + (positive + negative) * log1p_of_unit(sigmoid.odds);
    const float derivative = negative * sigmoid.probability - positive * sigmoid.complement;
    const bool counts = (inputs.label >= 0) & (inputs.label <= 1);
    return {choose(counts, inputs.weight * loss, 0.f), choose(counts, inputs.weight * derivative, 0.f)};
  }
};

}  // namespace wl::losses
