// A call is a list of terms, each one loss. A loss on its own is a list of one.
#pragma once

#include <vector>

#include "binary_cross_entropy.h"
#include "double_dqn.h"
#include "huber.h"
#include "smoothness.h"
#include "softmax_cross_entropy.h"

namespace wl::losses {

struct Term {
  Samples samples;
  bool shares_gradient;  // with the term before it
  // One of these.
  Optional<BinaryCrossEntropy> binary_cross_entropy;
  Optional<Huber> huber;
  Optional<Smoothness> smoothness;
  Optional<SoftmaxCrossEntropy> softmax_cross_entropy;
  Optional<DoubleDqn> double_dqn;
  WL_FIELDS(samples, shares_gradient, binary_cross_entropy, huber, smoothness, softmax_cross_entropy,
            double_dqn)

  void prepare() {
    samples.prepare();
    binary_cross_entropy.prepare();
    smoothness.prepare();
  }

  // Empty for a loss without masks.
  LabelBits label_bits() const {
    if (binary_cross_entropy) return binary_cross_entropy.label_bits();
    if (huber) return huber.label_bits();
    return softmax_cross_entropy ? softmax_cross_entropy.label_bits() : LabelBits{};
  }

  template <class Visitor>
  auto visit(const Visitor& visitor) const {
    if (binary_cross_entropy) return visitor(static_cast<const BinaryCrossEntropy&>(binary_cross_entropy));
    if (huber) return visitor(static_cast<const Huber&>(huber));
    if (smoothness) return visitor(static_cast<const Smoothness&>(smoothness));
    if (softmax_cross_entropy) return visitor(static_cast<const SoftmaxCrossEntropy&>(softmax_cross_entropy));
    require(double_dqn.present, "a term has no loss");
    return visitor(static_cast<const DoubleDqn&>(double_dqn));
  }
};

struct Losses {
  std::vector<Term> terms;
  Optional<Span<float>> total;
  WL_FIELDS(terms, total)

  void check() const {
    require(!terms.empty() && !terms[0].shares_gradient, "needs a first term");
    require(!total || total.size == 1, "total must have one element");
    for (size_t index = 0; index < terms.size(); ++index) {
      const Samples& samples = terms[index].samples;
      samples.check();
      require(!samples.counts_labels || terms[index].label_bits().cols > 0, "this loss has no masks");
      terms[index].visit([&](const auto& loss) { loss.check(samples); });
      require(!terms[index].shares_gradient || same_shape(samples.input, terms[index - 1].samples.input),
              "terms that share a gradient must have one shape");
    }
  }

  // A shared gradient is passed once, since the binding refuses two outputs in the same memory.
  std::vector<Term> prepared_terms() const {
    std::vector<Term> all = terms;
    for (size_t index = 0; index < all.size(); ++index) {
      all[index].prepare();
      if (all[index].shares_gradient) all[index].samples.gradient = all[index - 1].samples.gradient;
    }
    return all;
  }
};

void compute_losses(const Stream& stream, const Losses& losses);
void compute_losses_on_cpu(const Stream& stream, const Losses& losses);
// Runs one prepared term on a GPU, and stores or adds its loss to `total`, if given.
void launch_single(const Stream& stream, const Term& term, float* total, bool adds_to_total);

}  // namespace wl::losses
