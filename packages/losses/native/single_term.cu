// Chooses the kernel for a term that has a launch of its own.
#include <warpline/config.h>

#ifdef WL_CUDA_SOURCE
#include "by_packs.cuh"
#include "short_softmax.cuh"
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

  bool has_packed_rows_for(const Matrix<const float>& labels) const {
    return has_packed_rows(term.samples.input) && has_packed_rows(term.samples.gradient) &&
           has_packed_rows(labels);
  }

  bool is_one_aligned_run(const Matrix<const float>& labels) const {
    const Samples& samples = term.samples;
    return samples.is_flat() && labels.contiguous() && is_aligned(samples.input.data, 16) &&
           is_aligned(samples.gradient.data, 16) && is_aligned(labels.data, 16);
  }

  template <class Loss>
  void run_element_wise(const Loss& loss) const {
    const Samples& samples = term.samples;
    const Matrix<const float>& labels = loss.label_matrix();
    const int64_t size = samples.input.size(),
                  stride = std::max({samples.input.stride, samples.gradient.stride, labels.stride});
    if (samples.sample_weights || loss.has_element_weights() || larger(size, stride) >= 1 << 30)
      return is_small() ? run_columns(EachElement<Loss, 1>{loss}) : run_columns(EachElement<Loss, 4>{loss});
    // Elements left over would cost a small term a second trip to memory.
    const bool is_flat = is_one_aligned_run(labels) && (size % 4 == 0 || size > 8192);
    if (size > 1024 && (is_flat || has_packed_rows_for(labels))) return run(ByPacks<Loss, 4, 2>{loss});
    run(ByPacks<Loss, 1, 8>{loss});
  }

  void operator()(const Huber& loss) const { run_element_wise(loss); }

  void operator()(const BinaryCrossEntropy& loss) const { run_element_wise(loss); }

  void operator()(const Smoothness& loss) const {
    const Samples& samples = term.samples;
    const int64_t per_processor = samples.input.size() / stream.processors();
    const int64_t farthest = larger<int64_t>(loss.step_rows, kColumnThreads) *
                             larger(samples.input.stride, samples.gradient.stride);
    if (per_processor <= 512 || farthest >= 1 << 30) return run_columns(EachElement<Smoothness, 1>{loss});
    const bool may_be_long = per_processor > 2048 && !samples.sample_weights;
    if (loss.step_rows * samples.input.cols < kWarp) {
      return may_be_long ? run_columns(SharedNeighbours<16>{loss})
                         : run_columns(SharedNeighbours<kShortScan>{loss});
    }
    const int64_t steps = loss.sequence_rows / loss.step_rows;
    // Long segments take fewer instructions, but short ones are quicker once the data outgrows the cache.
    const bool fills_segments = 8 * steps >= 5 * 16 * ceil_div(steps, 16);
    if (may_be_long && fills_segments && per_processor <= 65536)
      return run_columns(TimeSegments<16, 2>::of(samples, loss));
    run_columns(TimeSegments<kShortScan, 3>::of(samples, loss));
  }

  template <class Rows, int threads = 512>
  void run_rows(const SoftmaxCrossEntropy& loss) const {
    run(ByRows<Rows, threads>{Rows::of(loss, term.samples.input.cols, threads)});
  }

  template <int items, bool is_soft>
  void run_short_softmax(const SoftmaxCrossEntropy& loss) const {
    if (has_packed_rows_for(loss.soft_labels)) return run_rows<ShortSoftmaxRows<items, 4, is_soft>>(loss);
    run_rows<ShortSoftmaxRows<items, 1, is_soft>>(loss);
  }

  // Few rows get many threads each, for short code. Many get few, since every thread repeats a row's
  // reductions.
  template <bool is_soft>
  void run_softmax(const SoftmaxCrossEntropy& loss) const {
    const int64_t classes = term.samples.input.cols;
    // Without packs, a narrow group would store only parts of sectors.
    const int64_t most_for_four = term.samples.input.size() <= 8192       ? 128
                                  : has_packed_rows_for(loss.soft_labels) ? 4
                                                                          : 32;
    if (classes <= most_for_four) return run_short_softmax<4, is_soft>(loss);
    if (classes <= 256) return run_short_softmax<8, is_soft>(loss);
    if constexpr (!is_soft) {
      if (classes > 512 && term.samples.input.size() > stream.processors() * 8192)
        return run_rows<SoftmaxRows<32>, 1024>(loss);
    }
    run_rows<SoftmaxRows<16, is_soft>>(loss);
  }

  void operator()(const SoftmaxCrossEntropy& loss) const {
    loss.soft_labels ? run_softmax<true>(loss) : run_softmax<false>(loss);
  }

  void operator()(const DoubleDqn& loss) const {
    const int64_t actions = term.samples.input.cols;
    const int items =
        (term.samples.input.size() > stream.processors() * 2048 && actions > 8 ? 2 : 1) * DoubleDqn::kLoads;
    run(ByRows<DoubleDqnRows>{DoubleDqnRows::of(loss, items)});
  }
};

}  // namespace

void launch_single(const Stream& stream, const Term& term, float* total, bool adds_to_total) {
  const LabelCounter counter = LabelCounter::of(term.label_bits(), term.samples.input.rows);
  term.visit(SingleLaunch{stream, {term.samples, counter, stream.faults(), total, adds_to_total}});
}

}  // namespace wl::losses
#endif
