// Softmax cross-entropy from logits, against the index of each sample's class.
#pragma once

#include "functions.h"
#include "samples.h"

namespace wl::losses {

struct SoftmaxCrossEntropy {
  // One of the two.
  Optional<Column<const int32_t>> integer_labels;
  Optional<Column<const float>> float_labels;
  WL_FIELDS(integer_labels, float_labels)

  static constexpr int32_t kMasked = -1, kNoClass = -2;

  void check(const Samples& samples) const {
    require(all_fit_indices(integer_labels, float_labels), kTooLarge);
    require(integer_labels.present != float_labels.present &&
                integer_labels.size + float_labels.size == samples.input.rows && samples.input.cols > 0,
            "labels must have one element per row of logits");
  }

  WL_HD int32_t label_of(Index row) const {
    if (integer_labels) return entry_of(integer_labels, row);
    const float label = entry_of(float_labels, row);
    if (label != label) return kMasked;
    return label >= 0 && label < 0x1p31f && label == truncf(label) ? static_cast<int32_t>(label) : kNoClass;
  }

  LabelBits label_bits() const {
    if (integer_labels) return LabelBits::of(integer_labels.data, integer_labels.stride, 1);
    return LabelBits::of(float_labels.data, float_labels.stride, 1);
  }

  // Whether a row adds to the loss. A label that is neither a class nor the mask is a fault.
  WL_HD static bool counts(int32_t label, Index row, int64_t classes, const Faults& faults) {
    if (label >= 0 && label < classes) return true;
    if (label != kMasked) faults.raise(Fault::label_out_of_range, row);
    return false;
  }
};

// One row's softmax, from its largest logit and the sum of exp(logit - largest).
struct Softmax {
  float largest, sum;

  // The logit less the largest. A logit of infinity is the largest, where subtracting would give NaN.
  WL_HD float shifted(float logit) const { return logit == kInfinity ? 0 : logit - largest; }

  // The same sum, relative to a logit that is at least as large.
  WL_HD Softmax rebased(float logit) const {
    return {logit, sum * exp_of_negative(Softmax{logit, 0}.shifted(largest))};
  }

  WL_HD float loss(float logit_of_label) const { return logf(sum) - shifted(logit_of_label); }

  WL_HD float derivative(float logit, bool is_label) const {
    return quotient(exp_of_negative(shifted(logit)), sum) - (is_label ? 1.f : 0.f);
  }
};

}  // namespace wl::losses
