// The method (see single_term.cuh) of an element-wise loss with no weights by sample or column. Threads take
// packs of `width` elements in row-major order, and have `items` of them in flight.
#pragma once

#include "single_term.cuh"

namespace wl::losses {

// With a width above 1, every pack must be aligned and lie within a row, unless all tensors are contiguous.
// There must then be at least one.
template <class Loss, int width, int items>
struct ByPacks {
  static constexpr int kThreads = 512, kResidentBlocks = 2;
  static constexpr ReductionLimits kLimits{
      .block = width == 1 ? 512 : 256, .cluster = width == 1 ? 8192 : 3072, .spread = 32};
  static constexpr bool kHasMasks = true;

  using Pack = Floats<width>;

  Loss loss;
  Index size;
  Divisor row_packs;
  bool keeps_in_step;

  Grid arrange(const Stream& stream, const Matrix<const float>& input, int min_threads) {
    size = input.size();
    row_packs = Divisor::of(input.cols / width);
    keeps_in_step = width == 1 && is_beyond_cache(input);
    // A few packs for each thread are quicker than a second block on each multiprocessor.
    const int64_t packs = size / width, threads = stream.processors() * kThreads;
    const bool is_long = packs > threads * (width == 1 ? 4 : 8);
    return grid_for<ByPacks>(stream, is_long ? packs : smaller(packs, threads), min_threads);
  }

  template <class T>
  WL_DEVICE static auto& pack_of(const Matrix<T>& matrix, Index index, Index row) {
    using Own = std::conditional_t<std::is_const_v<T>, const Pack, Pack>;
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    const Index gap = static_cast<Index>(matrix.stride - matrix.cols) * Index{sizeof(T)};
    return *reinterpret_cast<Own*>(reinterpret_cast<Byte*>(reinterpret_cast<Own*>(matrix.data) + index) +
                                   uint64_t{row} * gap);
  }

  template <class Wait, class Scale>
  WL_DEVICE float run(const Samples& samples, const Wait& wait, Scale& scaling, const Faults& faults) const {
    Index packs = size / width, thread = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
    const Matrix<const float>& labels = loss.label_matrix();
    const bool accumulates = samples.gradient && samples.accumulate;
    compute_now(packs, thread, step);
    wait();
    float scale = 0, sum = 0;
    Index bad_index = size;
    const auto run_element = [&](Index index, float input, float label, float& gradient) {
      const auto given = loss.flat_inputs(input, label);
      const LossAndGradient result = loss.evaluate(given);
      sum += result.loss;
      gradient += scale * result.derivative;
      if (loss.has_bad_label(given)) bad_index = smaller(bad_index, index);
    };
    WL_NO_UNROLL
    for (Index pass = 0; pass < packs; pass += items * step) {
      Pack input[items], label[items], gradient[items] = {};
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        const Index index = pass + thread + item * step, row = row_packs.divide(index);
        if (index >= packs) break;
        input[item] = pack_of(samples.input, index, row);
        label[item] = pack_of(labels, index, row);
        if (accumulates) gradient[item] = pack_of(samples.gradient, index, row);
      }
      if (pass == 0) scale = scale_now(scaling);
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        const Index index = pass + thread + item * step;
        if (index >= packs) break;
        WL_UNROLL
        for (int at = 0; at < width; ++at)
          run_element(index * width + at, input[item].values[at], label[item].values[at],
                      gradient[item].values[at]);
        if (samples.gradient) pack_of(samples.gradient, index, row_packs.divide(index)) = gradient[item];
      }
      if (keeps_in_step) __syncthreads();
    }
    if (const Index last = packs * width + thread; width > 1 && last < size) {
      float gradient = accumulates ? samples.gradient.data[last] : 0;
      run_element(last, samples.input.data[last], labels.data[last], gradient);
      if (samples.gradient) samples.gradient.data[last] = gradient;
    }
    if (bad_index < size) faults.raise(Loss::kBadLabelFault, bad_index);
    return sum;
  }
};

}  // namespace wl::losses
