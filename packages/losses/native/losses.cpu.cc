// On the CPU, terms run one after another, each cut into ranges that do not depend on the number of threads.
#include <numeric>

#include "losses.h"

namespace wl::losses {
namespace {

constexpr int kChunk = 256;
constexpr int64_t kElementsPerRange = 8192;
constexpr int64_t kMostRanges = 64;

// Work on the places from `begin` to `end`: elements of an element-wise loss, rows of any other.
struct Range {
  int64_t begin, end;
  float scale;
  double* column_sums;  // null unless they are wanted
  Faults faults;
};

// Calls visit(row, first_col, end_col) on each row's share of the places from `begin` to `end`.
template <class Visitor>
void for_each_row(int64_t begin, int64_t end, int64_t cols, const Visitor& visit) {
  for (int64_t row = begin / cols; row * cols < end; ++row) {
    visit(row, larger<int64_t>(begin - row * cols, 0), smaller(end - row * cols, cols));
  }
}

template <class Loss>
int64_t count_labels(const Loss& loss, int64_t begin, int64_t end, int64_t cols) {
  int64_t count = 0;
  for_each_row(begin, end, cols, [&](int64_t row, int64_t first_col, int64_t end_col) {
    for (int64_t col = first_col; col < end_col; ++col) count += loss.has_label(row, col);
  });
  return count;
}

// Rows are often a few columns of a wider tensor, so a chunk of elements is packed before the arithmetic.
template <IsElementWise Loss>
WL_VECTORIZED double run_range(const Samples samples, const Loss loss, const Range range) {
  const int64_t cols = samples.input.cols;
  double sum = 0;
  for (int64_t begin = range.begin; begin < range.end; begin += kChunk) {
    const int64_t end = smaller(begin + kChunk, range.end);
    typename Loss::Inputs inputs[kChunk];
    Point points[kChunk];
    int at = 0;
    for_each_row(begin, end, cols, [&](int64_t index, int64_t first_col, int64_t end_col) {
      const auto row = loss.row(samples, index);
      for (int64_t col = first_col; col < end_col; ++col) inputs[at++] = loss.load(row, col);
    });
    for (int index = 0; index < at; ++index) points[index] = loss.evaluate(inputs[index]);
    at = 0;
    for_each_row(begin, end, cols, [&](int64_t row, int64_t first_col, int64_t end_col) {
      for (int64_t col = first_col; col < end_col; ++col, ++at) {
        if (loss.has_bad_label(inputs[at])) range.faults.raise(Fault::label_out_of_range, row * cols + col);
        if (range.column_sums) range.column_sums[col] += points[at].loss;
        sum += loss.column_weight(col) * points[at].loss;
        samples.store_gradient(row, col, range.scale * loss.column_weight(col) * points[at].slope);
      }
    });
  }
  return sum;
}

Softmax softmax_of(const float* logits, int64_t classes) {
  float largest = -kInfinity;
  for (int64_t col = 0; col < classes; ++col) largest = larger(largest, logits[col]);
  double sum = 0;
  for (int64_t first = 0; first < classes; first += kChunk) {
    const int count = smaller<int64_t>(kChunk, classes - first);
    float powers[kChunk];
    for (int at = 0; at < count; ++at) powers[at] = exp_of_negative(logits[first + at] - largest);
    sum = std::accumulate(powers, powers + count, sum);
  }
  return {largest, static_cast<float>(sum)};
}

WL_VECTORIZED double run_range(const Samples samples, const SoftmaxCrossEntropy loss, const Range range) {
  const int64_t classes = samples.input.cols;
  double sum = 0;
  for (int64_t row = range.begin; row < range.end; ++row) {
    const int32_t label = loss.label_of(row);
    if (!loss.counts(label, row, classes, range.faults)) {
      for (int64_t col = 0; col < classes; ++col) samples.store_gradient(row, col, 0);
      continue;
    }
    const float *logits = samples.input.row(row), weight = samples.weight_of(row);
    const Softmax softmax = softmax_of(logits, classes);
    sum += weight * softmax.loss(logits[label]);
    for (int64_t col = 0; col < classes; ++col) {
      samples.store_gradient(row, col, range.scale * weight * softmax.slope(logits[col], col == label));
    }
  }
  return sum;
}

double run_range(const Samples samples, const DoubleDqn loss, const Range range) {
  double sum = 0;
  for (int64_t row = range.begin; row < range.end; ++row)
    sum += loss.run_row(samples, row, range.scale, range.faults);
  return sum;
}

template <class Loss>
float run_term(const Stream& stream, const Samples& samples, const Loss& loss) {
  const int64_t cols = samples.input.cols, per_row = labels_per_row<Loss>(samples);
  const int64_t places = samples.input.rows * per_row;
  const int64_t least = IsElementWise<Loss> ? kElementsPerRange : ceil_div(kElementsPerRange, cols);
  const int64_t grain = larger(least, ceil_div(places, kMostRanges)), ranges = ceil_div(places, grain);

  int64_t count = samples.count;
  if (samples.counts_labels) {
    int64_t counts[kMostRanges];
    stream.on_ranges(places, grain, [&](int64_t begin, int64_t end) {
      counts[begin / grain] = count_labels(loss, begin, end, per_row);
    });
    count = std::accumulate(counts, counts + ranges, int64_t{0});
  }

  float* column_means = nullptr;
  if constexpr (IsElementWise<Loss>) column_means = loss.column_means();
  std::vector<double> column_sums(column_means ? ranges * cols : 0);
  double sums[kMostRanges];
  const float share = share_of_each(count), scale = samples.weight.value() * share;
  stream.on_ranges(places, grain, [&](int64_t begin, int64_t end) {
    double* own_columns = column_means ? &column_sums[begin / grain * cols] : nullptr;
    sums[begin / grain] = run_range(samples, loss, {begin, end, scale, own_columns, stream.faults()});
  });
  for (int64_t col = 0; column_means && col < cols; ++col) {
    double sum = 0;
    for (int64_t range = 0; range < ranges; ++range) sum += column_sums[range * cols + col];
    column_means[col] = sum * share;
  }
  return std::accumulate(sums, sums + ranges, 0.0) * scale;
}

}  // namespace

void compute_losses_on_cpu(const Stream& stream, const Losses& losses) {
  float total = 0;
  for (const Term& term : losses.terms_with_gradients()) {
    const float value = term.visit([&](const auto& loss) { return run_term(stream, term.samples, loss); });
    if (term.samples.loss) term.samples.loss[0] = value;
    total += value;
  }
  if (losses.total) losses.total[0] = total;
}

}  // namespace wl::losses
