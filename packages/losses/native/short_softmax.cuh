// Softmax cross-entropy on rows that fit in the registers of one warp or a part of it (see rows.cuh). Here
// the instructions around a row cost more than its memory traffic, so it does without the chunks of
// SoftmaxRows.
#pragma once

#include "rows.cuh"

namespace wl::losses {

// The lanes of a group take packs of `width` columns in turn. A width above 1 needs aligned rows.
template <int items, int width, bool is_soft>
struct ShortSoftmaxRows {
  static constexpr int kPacks = items / width;
  // As many as the registers allow, or blocks would gather on the multiprocessors that come free first.
  static constexpr int kResidentThreads = items == 4 ? 1536 : 1024, kClusterThreads = 3072;

  SoftmaxCrossEntropy loss;
  int group_bits;

  static ShortSoftmaxRows of(const SoftmaxCrossEntropy& loss, int64_t classes, int) {
    return {loss, group_bits_for(classes, items, kWarp)};
  }

  // The packs of one thread, in any row.
  struct Share {
    Index member, count, step_bytes;

    template <class T>
    WL_DEVICE auto& pack_of(T* row, int pack) const {
      using Pack = std::conditional_t<std::is_const_v<T>, const Floats<width>, Floats<width>>;
      using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
      return *reinterpret_cast<Pack*>(reinterpret_cast<Byte*>(row + member * width) +
                                      uint64_t{step_bytes} * pack);
    }

    WL_DEVICE void load(const float* row, float padding, float (&values)[items]) const {
      WL_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        Floats<width> loaded;
        WL_UNROLL
        for (float& value : loaded.values) value = padding;
        if (static_cast<Index>(pack) < count) loaded = pack_of(row, pack);
        memcpy(values + pack * width, loaded.values, sizeof loaded);
      }
    }

    WL_DEVICE void store(float* row, const float (&values)[items]) const {
      WL_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        Floats<width> stored;
        memcpy(stored.values, values + pack * width, sizeof stored);
        if (static_cast<Index>(pack) < count) pack_of(row, pack) = stored;
      }
    }
  };

  template <class Scale>
  WL_DEVICE float run(const Samples& samples, const RowRange& rows, Scale& scaling,
                      const Faults& faults) const {
    const Index classes = samples.input.cols, lanes = 1 << group_bits, member = threadIdx.x & (lanes - 1);
    const Share share{member, (classes / width + lanes - 1 - member) >> group_bits,
                      lanes * width * Index{sizeof(float)}};
    float scale = 0, sum = 0;
    Index bad_row = rows.end;
    WL_NO_UNROLL
    for (Index first = rows.first; first < rows.end; first += rows.step) {
      const Index wanted = first + (threadIdx.x >> group_bits), row = smaller(wanted, rows.end - 1);
      const float* row_logits = row_of(samples.input, row);
      float values[items], labels[items];
      share.load(row_logits, -kInfinity, values);
      if (is_soft) share.load(row_of(loss.soft_labels, row), 0, labels);
      const int32_t label = is_soft ? loss.soft_label_of(row) : loss.label_of(row);
      const float weight = samples.weight_of(row);
      if (first == rows.first) scaling.request();
      const bool is_class = static_cast<Index>(label) < classes;
      const float logit_of_label = is_soft ? 0 : row_logits[is_class ? label : 0];

      // A finite start keeps a row of -Infinity from making a NaN.
      Softmax softmax{-FLT_MAX, 0};
      float label_sum = is_soft ? 0 : 1;
      WL_UNROLL
      for (const float value : values) softmax.largest = fmaxf(softmax.largest, value);
      if constexpr (is_soft) {
        float least = 0;
        WL_UNROLL
        for (const float each : labels) label_sum += each, least = fminf(least, each);
        label_sum += loss.checked(least, false);
        if (label == loss.kMasked) {
          label_sum = 0;
          WL_UNROLL
          for (int item = 0; item < items; ++item)
            label_sum +=
                static_cast<Index>(item / width) < share.count ? loss.checked(labels[item], true) : 0;
        }
      }
      softmax.largest = lanes_reduce(softmax.largest, lanes, [](float a, float b) { return fmaxf(a, b); });
      float largest = softmax.largest, powers[items];
      if (largest == kInfinity) {
        WL_UNROLL
        for (float& value : values) value = softmax.shifted(value);
        largest = 0;
      }
      WL_UNROLL
      for (int item = 0; item < items; ++item)
        softmax.sum += powers[item] = exp_of_negative(values[item] -= largest);
      if constexpr (is_soft) {
        const Floats<2> sums =
            lanes_reduce(Floats<2>{softmax.sum, label_sum}, lanes, [](Floats<2> a, Floats<2> b) {
              return Floats<2>{a.values[0] + b.values[0], a.values[1] + b.values[1]};
            });
        softmax.sum = sums.values[0], label_sum = sums.values[1];
      } else {
        softmax.sum = lanes_reduce(softmax.sum, lanes);
      }

      const bool is_own = wanted == row, counts = is_class && is_finite(label_sum);
      if (!is_finite(label_sum) || (!is_class && label != loss.kMasked)) bad_row = smaller(bad_row, row);
      const float log_sum = logf(softmax.sum);
      if (first == rows.first) scale = scaling.value();
      const float row_scale = scale * weight, factor = row_scale * quotient(label_sum, softmax.sum);
      const Index to_label = label - member * width;
      float row_loss = is_soft || member > 0 ? 0 : log_sum - softmax.shifted(logit_of_label);
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        if (is_soft) row_loss += Softmax::cost(labels[item], log_sum - values[item]);
        const bool is_label = to_label == item / width * width * lanes + item % width;
        values[item] = factor * powers[item] - (is_soft    ? row_scale * labels[item]
                                                : is_label ? row_scale
                                                           : 0);
      }
      if (counts && is_own) sum += weight * row_loss;
      if (!samples.gradient) continue;
      if (!counts) {
        WL_UNROLL
        for (float& value : values) value = 0;
      }
      float* gradients = row_of(samples.gradient, row);
      if (samples.accumulate && is_own) {
        share.load(gradients, 0, powers);
        WL_UNROLL
        for (int item = 0; item < items; ++item) values[item] += powers[item];
      }
      if (is_own) share.store(gradients, values);
    }
    if (bad_row < rows.end) faults.raise(Fault::label_out_of_range, bad_row);
    return sum;
  }
};

}  // namespace wl::losses
