// What every loss has: an input with a row for each sample, weights, and where its results go.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl::losses {

// A loss at one place, and its derivative there.
struct Point {
  float loss, slope;
};

// Division in 32 bits is several times quicker, on a GPU above all.
WL_HD int64_t modulo(int64_t value, int64_t divisor) {
  if ((value | divisor) >> 32) return value % divisor;
  return static_cast<uint32_t>(value) % static_cast<uint32_t>(divisor);
}

// Where a sample finds its entry, when each of `size` entries serves `repeat` samples in a row, over and
// over.
WL_HD int64_t broadcast(int64_t row, int64_t repeat, int64_t size) {
  if (size == 1) return 0;
  const int64_t entry = repeat == 1 ? row : row / repeat;
  return entry < size ? entry : modulo(entry, size);
}

template <class A, class B>
bool same_shape(const Matrix<A>& a, const Matrix<B>& b) {
  return a.rows == b.rows && a.cols == b.cols;
}

struct Samples {
  Matrix<const float> input;
  Optional<Matrix<float>> gradient;
  Optional<Column<const float>> sample_weights;
  int64_t sample_weight_repeat;
  Scalar<float> weight;
  Optional<Span<float>> loss;
  int64_t count;  // that the mean is over, unless counts_labels
  bool counts_labels, accumulate;
  WL_FIELDS(input, gradient, sample_weights, sample_weight_repeat, weight, loss, count, counts_labels,
            accumulate)

  void check() const {
    require(!gradient || same_shape(gradient, input), "gradient must have the shape of the input");
    require(!sample_weights || (sample_weight_repeat > 0 && (sample_weights.size > 0 || input.rows == 0)),
            "sampleWeights must not be empty");
    require(!loss || loss.size == 1, "loss must have one element");
  }

  WL_HD float weight_of(int64_t row) const {
    return sample_weights ? sample_weights[broadcast(row, sample_weight_repeat, sample_weights.size)] : 1.f;
  }

  // What a new gradient is added to.
  WL_HD float earlier_gradient(int64_t row, int64_t col) const {
    return gradient && accumulate ? gradient(row, col) : 0.f;
  }

  WL_HD void store_gradient(int64_t row, int64_t col, float value) const {
    if (gradient) gradient(row, col) = earlier_gradient(row, col) + value;
  }
};

// The mean of nothing is 0.
WL_HD float share_of_each(int64_t count) {
  return count > 0 ? 1.f / static_cast<float>(count) : 0.f;
}

// A loss is element-wise if it derives from this, and has:
//   Row row(samples, index)          where a sample's values lie
//   Inputs load(row, col)            the floats that one element needs
//   Point evaluate(inputs)           with the sample's weight applied
// Loading is apart from arithmetic so that a GPU thread has many loads in flight, and a CPU can vectorise.
// The members here are the defaults of the rest.
struct ElementWise {
  WL_HD bool has_label(int64_t, int64_t) const { return true; }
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
