// Chooses the kernel for a term that has a launch of its own.
#include <warpline/config.h>

#ifdef WL_CUDA_SOURCE
#include "smoothness_scans.cuh"

namespace wl::losses {
namespace {

struct SingleLaunch {
  const Stream& stream;
  SingleTerm term;

  template <class Method>
  void run(const Method& method) const {
    launch_single_term(stream, term, method);
  }

  template <class Scan>
  void run_columns(const Scan& scan) const {
    const auto method = launch_single_term(stream, term, ByColumns<Scan>{scan});
    if (!method.column_sums) return;
    const Index cols = term.samples.input.cols;
    ColumnMeans{method.column_sums, scan.loss.column_means(), cols, method.row_blocks,
                inverse_of_count(term.samples.count)}
        .run(stream);
  }

  // Whether every element can have a thread to itself, which makes for the shortest code.
  bool is_small() const { return term.samples.input.size() <= stream.processors() * 1024; }

  template <class Loss>
  void run_element_wise(const Loss& loss) const {
    const Samples& samples = term.samples;
    const int64_t size = samples.input.size();
    const bool has_vectors = samples.is_flat() && loss.is_flat() && is_aligned(samples.input.data, 16) &&
                             is_aligned(samples.gradient.data, 16) && is_aligned(loss.flat_labels(), 16);
    // Elements left over would cost a small term a second trip to memory.
    if (has_vectors && size < kIndexLimit && (size % 4 == 0 || size > tune("LV", 8192)) &&
        size > tune("LW", 512)) {
      return run(ByVectors<Loss>{loss, static_cast<Index>(size)});
    }
    is_small() ? run_columns(EachElement<Loss, 1>{loss}) : run_columns(EachElement<Loss, 4>{loss});
  }

  void operator()(const Huber& loss) const { run_element_wise(loss); }

  void operator()(const BinaryCrossEntropy& loss) const { run_element_wise(loss); }

  void operator()(const Smoothness& loss) const {
    const Samples& samples = term.samples;
    if (samples.input.size() <= stream.processors() * tune("SS", 2048))
      return run_columns(EachElement<Smoothness, 1>{loss});
    // More items for each thread pay once they still fill the device. Weights need the registers.
    const bool has_short_steps = loss.step_rows * samples.input.cols < kWarp;
    if (samples.sample_weights) {
      if (has_short_steps) return run_columns(SharedNeighbours<8, true>{loss});
      return run_columns(TimeSegments<8, true>::of(samples, loss));
    }
    if (tune("SI", 16) == 8) {
      if (has_short_steps) return run_columns(SharedNeighbours<8, false>{loss});
      return run_columns(TimeSegments<8, false>::of(samples, loss));
    }
    if (has_short_steps) return run_columns(SharedNeighbours<16, false>{loss});
    run_columns(TimeSegments<16, false>::of(samples, loss));
  }

  template <int items, bool is_soft, int threads = 512>
  void run_softmax(const SoftmaxCrossEntropy& loss) const {
    using Rows = SoftmaxRows<items, is_soft>;
    run(ByRows<Rows, threads>{Rows::of(loss, term.samples.input.cols, smaller(threads, tune("XT", 1024)))});
  }

  // Few rows get many threads each, for short code. Many get few, since every thread repeats a row's
  // reductions.
  void operator()(const SoftmaxCrossEntropy& loss) const {
    const int64_t classes = term.samples.input.cols;
    const bool is_short = classes <= (is_small() ? 64 : tune("X2", 8));
    if (loss.soft_labels) {
      if (is_short) return run_softmax<2, true>(loss);
      return classes <= 256 ? run_softmax<8, true>(loss) : run_softmax<16, true>(loss);
    }
    if (is_short) return run_softmax<2, false>(loss);
    if (classes <= (is_small() ? 128 : tune("X4", 32))) return run_softmax<4, false>(loss);
    if (classes <= 256) return run_softmax<8, false>(loss);
    if (classes <= tune("X16", 512) || term.samples.input.size() <= stream.processors() * 8192)
      return run_softmax<16, false>(loss);
    run_softmax<32, false, 1024>(loss);
  }

  void operator()(const DoubleDqn& loss) const {
    const int64_t actions = term.samples.input.cols;
    run(ByRows<DoubleDqnRows>{
        {loss, group_bits_for(actions, is_small() ? tune("Q1", 1) : DoubleDqn::kLoads, kWarp)}});
  }
};

}  // namespace

void launch_single(const Stream& stream, const Term& term, float* total, bool adds_to_total) {
  const LabelBits labels = term.label_bits();
  const LabelCounter counter{labels, static_cast<Index>(term.samples.input.rows), Divisor::of(labels.cols)};
  term.visit(SingleLaunch{stream, {term.samples, counter, stream.faults(), total, adds_to_total}});
}

}  // namespace wl::losses
#endif
