// What every loss has: an input with a row for each sample, weights, and where its results go.
#pragma once

#include <warpline/stream.h>

#include "broadcast.h"
#include "functions.h"

namespace wl::losses {

// The loss of one element, and its derivative by the input.
struct LossAndGradient {
  float loss, derivative;
};

template <class A, class B>
bool same_shape(const Matrix<A>& a, const Matrix<B>& b) {
  return a.rows == b.rows && a.cols == b.cols;
}

inline constexpr const char* kTooLarge = "samples, columns and row strides must each be below 2^31";

template <class T>
bool fits_indices(const Matrix<T>& matrix) {
  return matrix.rows < kIndexLimit && matrix.cols < kIndexLimit && matrix.stride < kIndexLimit;
}

template <class T>
bool fits_indices(const Column<T>& column) {
  return column.size < kIndexLimit && column.stride < kIndexLimit;
}

template <class... Views>
bool all_fit_indices(const Views&... views) {
  return (fits_indices(views) && ...);
}

struct Samples {
  Matrix<const float> input;
  Optional<Matrix<float>> gradient;
  Optional<Column<const float>> sample_weights;
  int64_t sample_weight_repeat;
  Scalar<float> weight;
  Optional<Span<float>> loss;
  int64_t count;  // the divisor of the mean, unless counts_labels
  bool counts_labels, accumulate;
  WL_FIELDS(input, gradient, sample_weights, sample_weight_repeat, weight, loss, count, counts_labels,
            accumulate)
  Broadcast sample_weight_index;

  void prepare() { sample_weight_index = Broadcast::of(sample_weight_repeat, sample_weights.size); }

  void check() const {
    require(input.cols > 0, "the input must have a column");
    require(all_fit_indices(input, gradient, sample_weights), kTooLarge);
    require(!gradient || same_shape(gradient, input), "gradient must have the shape of the input");
    require(!sample_weights || (sample_weight_repeat > 0 && sample_weight_repeat < kIndexLimit &&
                                (sample_weights.size > 0 || input.rows == 0)),
            "sampleWeights must not be empty");
    require(!loss || loss.size == 1, "loss must have one element");
  }

  // Whether the input and the gradient are contiguous, and all samples have the same weight.
  bool is_flat() const { return !sample_weights && input.contiguous() && gradient.contiguous(); }

  WL_HD float weight_of(Index row) const {
    return sample_weights ? entry_of(sample_weights, sample_weight_index(row)) : 1.f;
  }

  WL_HD bool overwrites() const { return gradient && !accumulate; }

  // What a new gradient is added to.
  WL_HD float existing_gradient(Index row, Index col) const {
    return gradient && accumulate ? row_of(gradient, row)[col] : 0.f;
  }

  WL_HD void store_gradient(Index row, Index col, float value) const {
    if (gradient) row_of(gradient, row)[col] = existing_gradient(row, col) + value;
  }
};

// The labels of a loss that can mask them, as their bits: an i32 is masked by -1, and an f32 by NaN.
struct LabelBits {
  static constexpr uint32_t kMasked = ~0u;

  const uint32_t* data;
  Index stride, cols;
  uint32_t shift, greatest_label;

  template <class T>
  static LabelBits of(const T* data, int64_t stride, int64_t cols) {
    return {reinterpret_cast<const uint32_t*>(data), static_cast<Index>(stride), static_cast<Index>(cols),
            !std::is_integral_v<T>, std::is_integral_v<T> ? kMasked - 1 : 0xff000000u};
  }

  WL_HD uint32_t at(Index row, Index col) const { return data[uint64_t{row} * stride + col]; }
  // The shift drops a float's sign.
  WL_HD bool is_label(uint32_t bits) const { return bits << shift <= greatest_label; }
  WL_HD bool has_label(Index row, Index col) const { return is_label(at(row, col)); }
};

// Whether every row of a matrix is made of whole and aligned packs of four floats.
template <class T>
bool has_packed_rows(const Matrix<T>& matrix) {
  return is_aligned(matrix.data, 16) && (matrix.cols | matrix.stride) % 4 == 0;
}

// The mean of no elements is 0.
WL_HD float inverse_of_count(float count) {
  return count > 0 ? quotient(1, count) : 0.f;
}

// A loss is element-wise if it derives from this, and has:
//   Row row(samples, index)          where a sample's values lie
//   Inputs load(row, col)            the floats that one element needs
//   LossAndGradient evaluate(inputs) with the sample's weight applied
// Loading is separate from arithmetic, so that a GPU thread has many loads in flight and a CPU can vectorise.
// The members below are defaults, which a loss may override.
struct ElementWise {
  static constexpr Fault kBadLabelFault = Fault::label_out_of_range;

  WL_HD float column_weight(int64_t) const { return 1; }
  // Where each column's own mean goes, if anywhere.
  WL_HD float* column_means() const { return nullptr; }
  template <class Inputs>
  WL_HD bool has_bad_label(const Inputs&) const {
    return false;
  }
};

template <class Loss>
concept IsElementWise = std::is_base_of_v<ElementWise, Loss>;

}  // namespace wl::losses
