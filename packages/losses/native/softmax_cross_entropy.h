// Softmax cross-entropy from logits, against the index of each sample's class, or a probability for every
// class.
#pragma once

#include "functions.h"
#include "samples.h"

namespace wl::losses {

struct SoftmaxCrossEntropy {
  // One of the three.
  Optional<Column<const int32_t>> integer_labels;
  Optional<Column<const float>> float_labels;
  Optional<Matrix<const float>> soft_labels;
  WL_FIELDS(integer_labels, float_labels, soft_labels)

  static constexpr int32_t kMasked = -1, kNoClass = -2;

  void check(const Samples& samples) const {
    require(all_fit_indices(integer_labels, float_labels, soft_labels), kTooLarge);
    require(integer_labels.present + float_labels.present + soft_labels.present == 1,
            "needs one kind of labels");
    require(soft_labels ? same_shape(soft_labels, samples.input)
                        : integer_labels.size + float_labels.size == samples.input.rows,
            "labels must have one element per row of logits, or the shape of logits");
  }

  WL_HD int32_t label_of(Index row) const {
    if (integer_labels) return entry_of(integer_labels, row);
    const float label = entry_of(float_labels, row);
    if (label != label) return kMasked;
    return label >= 0 && label < 0x1p31f && label == truncf(label) ? static_cast<int32_t>(label) : kNoClass;
  }

  // kMasked for a row of soft labels that starts with NaN. For any other, class 0 stands in.
  WL_HD int32_t soft_label_of(Index row) const {
    const float first = *row_of(soft_labels, row);
    return first != first ? kMasked : 0;
  }

  // What a soft label adds to its row's sum. A bad one makes the sum NaN or infinite.
  WL_HD static float checked(float label, bool is_masked) {
    if (is_masked) return label != label ? 0 : kNaN;
    return label >= 0 ? label : kNaN;
  }

  LabelBits label_bits() const {
    if (soft_labels) return LabelBits::of(soft_labels.data, soft_labels.stride, 1);
    if (integer_labels) return LabelBits::of(integer_labels.data, integer_labels.stride, 1);
    return LabelBits::of(float_labels.data, float_labels.stride, 1);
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

  // `surprise` is -log of a class's probability. With a label of 0 it costs nothing, even if it is infinite.
  WL_HD static float cost(float label, float surprise) { return label * choose(label == 0, 0.f, surprise); }
};

}  // namespace wl::losses
