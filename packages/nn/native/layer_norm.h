// Layer normalization (Ba, Kiros and Hinton, 2016) along each row, and its gradients.
#pragma once

#include <warpline/stream.h>

#include "activation.h"
#include "members.h"

namespace wl::nn {

struct RowStatistics {
  float mean, inverse_deviation;

  WL_HD float normalize(float value) const { return (value - mean) * inverse_deviation; }
};

// What both passes take. Each member's row of `parameters` holds the scales and then the biases.
struct LayerNormInput {
  MemberMatrix<const float> values;
  Matrix<const float> parameters;
  WL_FIELDS(values, parameters)

  WL_HD int64_t members() const { return parameters.rows; }
  WL_HD int64_t rows() const { return values.layout.rows; }
  WL_HD int64_t cols() const { return values.layout.cols; }

  bool has_whole_vectors() const { return values.has_whole_vectors() && has_aligned_rows(parameters); }

  template <class Statistics>
  void check(const Optional<MemberMatrix<Statistics>>& statistics) const {
    values.check(members(), rows(), cols());
    require(cols() <= 1 << 24 && parameters.cols == 2 * cols(),
            "there must be a scale and a bias per column");
    if (statistics) statistics.check(members(), rows(), 2);
  }
};

struct LayerNorm {
  LayerNormInput input;
  MemberMatrix<float> output;
  Optional<MemberMatrix<float>> statistics;  // each row's RowStatistics, for the backward pass
  float epsilon;
  Activation activation;
  WL_FIELDS(input, output, statistics, epsilon, activation)

  void check() const {
    input.check(statistics);
    output.check(input.members(), input.rows(), input.cols());
  }

  WL_HD RowStatistics statistics_of(float mean, float variance) const {
    return {mean, 1 / sqrtf(variance + epsilon)};
  }

  WL_HD void save(int64_t member, int64_t row, const RowStatistics& of_row) const {
    if (!statistics) return;
    statistics.of(member)(row, 0) = of_row.mean;
    statistics.of(member)(row, 1) = of_row.inverse_deviation;
  }
};

// With g = output_grad × scale and n the normalized input, a row's gradient is
// (g - mean(g) - n × mean(g n)) × inverse_deviation.
struct LayerNormBackward {
  LayerNormInput input;
  MemberMatrix<const float> output_grad;
  Optional<MemberMatrix<const float>> statistics;
  Optional<MemberMatrix<float>> input_grad;
  Optional<Matrix<float>> gradients;  // like `parameters`
  WL_FIELDS(input, output_grad, statistics, input_grad, gradients)

  void check() const {
    require(statistics.present, "needs the statistics of the forward pass");
    input.check(statistics);
    output_grad.check(input.members(), input.rows(), input.cols());
    if (input_grad) input_grad.check(input.members(), input.rows(), input.cols());
    require(!gradients || (gradients.rows == input.members() && gradients.cols == 2 * input.cols()),
            "there must be one gradient per parameter");
  }

  WL_HD RowStatistics saved(int64_t member, int64_t row) const {
    return {statistics.of(member)(row, 0), statistics.of(member)(row, 1)};
  }
};

// The parameters' gradients are sums over all rows. Each split of the rows leaves partial sums, which are
// then added in order. A single split writes straight to the gradients.
struct ParameterSums {
  Matrix<float> gradients;
  float* partials;
  int64_t splits;

  static ParameterSums of(const Stream& stream, const Matrix<float>& gradients, int64_t wanted) {
    const int64_t room = Stream::scratch_capacity<float>() / larger<int64_t>(1, gradients.size());
    return {gradients, stream.scratch<float>(0), larger<int64_t>(1, smaller(wanted, room))};
  }

  WL_HD float* partial(int64_t member, int64_t split) const {
    return splits == 1 ? gradients.row(member)
                       : partials + (split * gradients.rows + member) * gradients.cols;
  }
};

void layer_norm(const Stream& stream, const LayerNorm& arguments);
void layer_norm_backward(const Stream& stream, const LayerNormBackward& arguments);
void layer_norm_on_cpu(const Stream& stream, const LayerNorm& arguments);
void layer_norm_backward_on_cpu(const Stream& stream, const LayerNormBackward& arguments);

}  // namespace wl::nn
