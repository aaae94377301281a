#include <algorithm>
#include <functional>

#include "layer_norm.h"

namespace wl::nn {
namespace {

constexpr int64_t kNormGrain = 32768, kMaxNormSplits = 32;

// Always uses sixteen accumulators, so that the result does not depend on the processor's vector width.
template <class Term>
float mean_of(int64_t count, const Term& term) {
  constexpr int kSums = 16;
  float sums[kSums] = {};
  int64_t index = 0;
  for (; index + kSums <= count; index += kSums) {
#pragma GCC unroll 1
    for (int i = 0; i < kSums; ++i) sums[i] += term(index + i);
  }
  for (int i = 0; index + i < count; ++i) sums[i] += term(index + i);
  for (int i = 0; i < 8; ++i) sums[i] += sums[i + 8];
  for (int i = 0; i < 4; ++i) sums[i] += sums[i + 4];
  return ((sums[0] + sums[2]) + (sums[1] + sums[3])) / static_cast<float>(count);
}

WL_VECTORIZED void normalize_row(const LayerNorm& norm, int64_t member, int64_t row) {
  const int64_t cols = norm.input.cols();
  const float *values = norm.input.values.of(member).row(row), *scales = norm.input.parameters.row(member);
  float* __restrict__ output = norm.output.of(member).row(row);
  const float mean = mean_of(cols, [&](int64_t col) { return values[col]; });
  const float variance =
      mean_of(cols, [&](int64_t col) { return (values[col] - mean) * (values[col] - mean); });
  const RowStatistics statistics = norm.statistics_of(mean, variance);
  norm.save(member, row, statistics);
  for (int64_t col = 0; col < cols; ++col) {
    output[col] = statistics.normalize(values[col]) * scales[col] + scales[cols + col];
  }
  with_activation(norm.activation, [&](auto function) {
    for (int64_t col = 0; col < cols; ++col) output[col] = function(output[col]);
  });
}

// Writes a row's input gradient, and adds its terms to the parameters' `sums`, where each is wanted.
WL_VECTORIZED void backward_row(const LayerNormBackward& norm, int64_t member, int64_t row,
                                float* __restrict__ sums) {
  const int64_t cols = norm.input.cols();
  const float *values = norm.input.values.of(member).row(row), *scales = norm.input.parameters.row(member);
  const float* grads = norm.output_grad.of(member).row(row);
  const RowStatistics statistics = norm.saved(member, row);
  const auto normalized = [&](int64_t col) { return statistics.normalize(values[col]); };
  if (sums) {
    for (int64_t col = 0; col < cols; ++col) sums[col] += grads[col] * normalized(col);
    for (int64_t col = 0; col < cols; ++col) sums[cols + col] += grads[col];
  }
  if (!norm.input_grad) return;
  float* __restrict__ result = norm.input_grad.of(member).row(row);
  const auto scaled = [&](int64_t col) { return grads[col] * scales[col]; };
  const float mean = mean_of(cols, scaled);
  const float slope = mean_of(cols, [&](int64_t col) { return scaled(col) * normalized(col); });
  for (int64_t col = 0; col < cols; ++col) {
    result[col] = (scaled(col) - mean - normalized(col) * slope) * statistics.inverse_deviation;
  }
}

}  // namespace

void layer_norm_on_cpu(const Stream& stream, const LayerNorm& norm) {
  const int64_t rows = norm.input.rows();
  stream.on_ranges(norm.input.members() * rows, ceil_div(kNormGrain, norm.input.cols()),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t index = begin; index < end; ++index)
                       normalize_row(norm, index / rows, index % rows);
                   });
}

void layer_norm_backward_on_cpu(const Stream& stream, const LayerNormBackward& norm) {
  const int64_t rows = norm.input.rows(), cols = norm.input.cols();
  const int64_t wanted = smaller(smaller(rows, kMaxNormSplits), ceil_div(rows * cols, kNormGrain));
  const ParameterSums sums = ParameterSums::of(stream, norm.gradients, wanted);
  stream.on_threads(norm.input.members() * sums.splits, [&](int64_t part) {
    const int64_t member = part / sums.splits, split = part % sums.splits;
    float* partial = norm.gradients ? sums.partial(member, split) : nullptr;
    if (partial) std::fill_n(partial, 2 * cols, 0.0f);
    for (int64_t row = rows * split / sums.splits; row < rows * (split + 1) / sums.splits; ++row) {
      backward_row(norm, member, row, partial);
    }
  });
  if (!norm.gradients || sums.splits == 1) return;
  stream.on_ranges(norm.input.members(), ceil_div(kNormGrain, sums.splits * cols),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t member = begin; member < end; ++member) {
                       float* gradients = norm.gradients.row(member);
                       std::copy_n(sums.partial(member, 0), 2 * cols, gradients);
                       for (int64_t split = 1; split < sums.splits; ++split) {
                         std::transform(gradients, gradients + 2 * cols, sums.partial(member, split),
                                        gradients, std::plus<>());
                       }
                     }
                   });
}

}  // namespace wl::nn
