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
    if constexpr (std::is_same_v<decltype(scan.loss), Smoothness>) {
      if (scan.loss.raw) {
        SingleTerm without_loss = term;
        without_loss.samples.loss = {};
        without_loss.total = nullptr;
        const auto method = launch_single_term(stream, without_loss, ByColumns<Scan>{scan});
        return ColumnMeans{term, scan.loss, method.column_sums, method.row_blocks}.run(stream);
      }
    }
    run(ByColumns<Scan>{scan});
  }

  // Whether every element can have a thread to itself, which makes for the shortest code.
  bool is_small() const { return term.samples.input.size() <= stream.processors() * 1024; }

  bool has_vectors() const {
    const Samples& samples = term.samples;
    return samples.is_flat() && is_aligned(samples.input.data, 16) && is_aligned(samples.gradient.data, 16);
  }

  template <class Loss>
  void run_element_wise(const Loss& loss) const {
    const int64_t size = term.samples.input.size();
    const Matrix<const float>& labels = loss.label_matrix();
    const bool is_flat =
        has_vectors() && labels.contiguous() && is_aligned(labels.data, 16) && !loss.has_element_weights();
    // Elements left over would cost a small term a second trip to memory.
    if (is_flat && size < kIndexLimit && (size % 4 == 0 || size > 8192) && size > 512) {
      return run(ByVectors<Loss>{loss, static_cast<Index>(size)});
    }
    is_small() ? run_columns(EachElement<Loss, 1>{loss}) : run_columns(EachElement<Loss, 4>{loss});
  }

  void operator()(const Huber& loss) const { run_element_wise(loss); }

  void operator()(const BinaryCrossEntropy& loss) const { run_element_wise(loss); }

  void operator()(const Smoothness& loss) const {
    const Samples& samples = term.samples;
    const int64_t per_processor = samples.input.size() / stream.processors();
    const int64_t farthest = larger<int64_t>(loss.step_rows, kColumnThreads) *
                             larger(samples.input.stride, samples.gradient.stride);
    if (per_processor <= 1024 || farthest >= 1 << 30) return run_columns(EachElement<Smoothness, 1>{loss});
    const bool may_be_long = per_processor > 2048 && !samples.sample_weights;
    if (loss.step_rows * samples.input.cols < kWarp) {
      return may_be_long ? run_columns(SharedNeighbours<16>{loss})
                         : run_columns(SharedNeighbours<kShortScan>{loss});
    }
    const int64_t steps = loss.sequence_rows / loss.step_rows;
    if (per_processor > 8192 && has_vectors() && loss.step_rows % 4 == 0 &&
        samples.input.cols <= kColumnThreads) {
      return run_columns(TimeSegments<8, 1, 4>::of(samples, loss));
    }
    // Long segments take fewer instructions, but short ones are quicker once the data outgrows the cache.
    const bool fills_segments = 4 * steps >= 3 * 16 * ceil_div(steps, 16);
    if (may_be_long && fills_segments && per_processor <= 65536)
      return run_columns(TimeSegments<16, 2>::of(samples, loss));
    run_columns(TimeSegments<kShortScan, 3>::of(samples, loss));
  }

  template <int items, bool is_soft, int threads = 512>
  void run_softmax(const SoftmaxCrossEntropy& loss) const {
    using Rows = SoftmaxRows<items, is_soft>;
    run(ByRows<Rows, threads>{Rows::of(loss, term.samples.input.cols, threads)});
  }

  // Few rows get many threads each, for short code. Many get few, since every thread repeats a row's
  // reductions.
  void operator()(const SoftmaxCrossEntropy& loss) const {
    const int64_t classes = term.samples.input.cols;
    const bool is_short = classes <= (is_small() ? 64 : 4);
    if (loss.soft_labels) {
      if (is_short) return run_softmax<2, true>(loss);
      return classes <= 256 ? run_softmax<8, true>(loss) : run_softmax<16, true>(loss);
    }
    if (is_short) return run_softmax<2, false>(loss);
    if (classes <= (is_small() ? 128 : 32)) return run_softmax<4, false>(loss);
    if (classes <= 256) return run_softmax<8, false>(loss);
    if (classes <= 512 || term.samples.input.size() <= stream.processors() * 8192)
      return run_softmax<16, false>(loss);
    run_softmax<32, false, 1024>(loss);
  }

  void operator()(const DoubleDqn& loss) const {
    const int64_t actions = term.samples.input.cols;
    const int items = (!is_small() && actions > 32 ? 2 : 1) * DoubleDqn::kLoads;
    run(ByRows<DoubleDqnRows>{{loss, group_bits_for(actions, items, kWarp)}});
  }
};

}  // namespace

void launch_single(const Stream& stream, const Term& term, float* total, bool adds_to_total) {
  const LabelCounter counter = LabelCounter::of(term.label_bits(), term.samples.input.rows);
  term.visit(SingleLaunch{stream, {term.samples, counter, stream.faults(), total, adds_to_total}});
}

}  // namespace wl::losses
#endif
