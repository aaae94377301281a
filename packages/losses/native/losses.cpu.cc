// On the CPU, terms run one after another, each cut into ranges that do not depend on the number of threads.
#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>

#include "losses.h"

namespace wl::losses {
namespace {

constexpr int kChunk = 256;
constexpr int64_t kElementsPerRange = 8192;
constexpr int64_t kMaxRanges = 64;

// The items from `begin` to `end`. They are elements for an element-wise loss, and rows for any other.
struct Range {
  int64_t begin, end;
  float scale;
  double* column_sums;  // null unless they are wanted
  Faults faults;
};

// Calls visit(row, first_col, end_col) on each row's part of the elements from `begin` to `end`.
template <class Visitor>
void for_each_row(int64_t begin, int64_t end, int64_t cols, const Visitor& visit) {
  for (int64_t row = begin / cols; row * cols < end; ++row) {
    visit(row, larger<int64_t>(begin - row * cols, 0), smaller(end - row * cols, cols));
  }
}

// Folds term(0) to term(count - 1) in independent lanes, which the compiler keeps in vector registers.
template <class T, class Term, class Combine>
T fold_lanes(int64_t count, T identity, const Term& term, const Combine& combine) {
  constexpr int kLanes = 16;
  T total = identity;
  int64_t first = 0;
  if (count >= kLanes) {
    T lanes[kLanes];
    std::fill_n(lanes, kLanes, identity);
    for (; first + kLanes <= count; first += kLanes) {
#pragma GCC unroll 1
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = combine(lanes[lane], T{term(first + lane)});
    }
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane) lanes[lane] = combine(lanes[lane], lanes[lane + half]);
    }
    total = lanes[0];
  }
  for (; first < count; ++first) total = combine(total, T{term(first)});
  return total;
}

template <class Term>
float sum_of(int64_t count, const Term& term) {
  return fold_lanes(count, 0.0, term, std::plus{});
}

void store_gradients(const Samples& samples, int64_t row, int64_t first_col, int64_t count, float scale,
                     const float* derivatives) {
  if (!samples.gradient) return;
  float* gradient = samples.gradient.row(row) + first_col;
  if (samples.accumulate) {
    for (int64_t at = 0; at < count; ++at) gradient[at] += scale * derivatives[at];
  } else {
    for (int64_t at = 0; at < count; ++at) gradient[at] = 0 + scale * derivatives[at];  // never -0
  }
}

WL_VECTORIZED int64_t count_range(const LabelBits labels, int64_t begin, int64_t end) {
  int count = 0;
  const bool is_contiguous = labels.stride == labels.cols;
  for_each_row(begin, end, is_contiguous ? end : labels.cols,
               [&](int64_t row, int64_t first_col, int64_t end_col) {
                 const uint32_t* bits = labels.data + row * labels.stride;
                 for (int64_t col = first_col; col < end_col; ++col) count += labels.is_label(bits[col]);
               });
  return count;
}

int64_t count_labels(const Stream& stream, const LabelBits& labels, int64_t rows) {
  std::atomic<int64_t> total = 0;
  stream.on_ranges(rows * labels.cols, 8 * kElementsPerRange,
                   [&](int64_t begin, int64_t end) { total += count_range(labels, begin, end); });
  return total;
}

// A loop with nothing in it but arithmetic, so that it is vectorised.
template <class Loss, class InputsAt>
void evaluate_all(Loss loss, int count, const InputsAt& inputs_at, float* losses, float* derivatives) {
  const auto run = [&] {
    for (int at = 0; at < count; ++at) {
      const LossAndGradient result = loss.evaluate(inputs_at(at));
      losses[at] = result.loss, derivatives[at] = result.derivative;
    }
  };
  if constexpr (std::is_same_v<Loss, Smoothness>) {
    // Each branch gets a loop of its own, in which from_logits is a constant.
    if (loss.from_logits) return run();
  }
  run();
}

// For a loss with labels, on long rows. Tensors without strides or weights are one row of `cols` elements.
template <IsElementWise Loss>
WL_VECTORIZED double run_rows(const Samples samples, const Loss loss, const Range range, int64_t cols) {
  double sum = 0;
  for_each_row(range.begin, range.end, cols, [&](int64_t index, int64_t first_col, int64_t end_col) {
    const float *inputs = samples.input.row(index), *labels = loss.label_matrix().row(index),
                weight = samples.weight_of(index);
    for (int64_t first = first_col; first < end_col; first += kChunk) {
      const int count = smaller<int64_t>(kChunk, end_col - first);
      float losses[kChunk], derivatives[kChunk];
      const auto inputs_at = [&](int at) {
        return loss.flat_inputs(inputs[first + at], labels[first + at], weight);
      };
      evaluate_all(loss, count, inputs_at, losses, derivatives);
      int bad_labels = 0;
      for (int at = 0; at < count; ++at) bad_labels += loss.has_bad_label(inputs_at(at));
      sum += sum_of(count, [&](int64_t at) { return losses[at]; });
      store_gradients(samples, index, first, count, range.scale, derivatives);
      for (int at = 0; bad_labels > 0 && at < count; ++at) {
        if (loss.has_bad_label(inputs_at(at)))
          range.faults.raise(Loss::kBadLabelFault, index * cols + first + at);
      }
    }
  });
  return sum;
}

// Rows are often a few columns of a wider tensor, so a chunk of elements is packed before the arithmetic.
template <IsElementWise Loss>
WL_VECTORIZED double run_packed(const Samples samples, const Loss loss, const Range range) {
  const int64_t cols = samples.input.cols;
  double sum = 0;
  for (int64_t begin = range.begin; begin < range.end; begin += kChunk) {
    const int count = smaller<int64_t>(kChunk, range.end - begin);
    typename Loss::Inputs inputs[kChunk];
    float losses[kChunk], derivatives[kChunk];
    int64_t index = begin / cols, col = begin % cols;
    auto row = loss.row(samples, index);
    for (int at = 0; at < count; ++at, ++col) {
      if (col == cols) {
        row = loss.row(samples, ++index);
        col = 0;
      }
      inputs[at] = loss.load(row, col);
    }
    evaluate_all(
        loss, count, [&](int at) { return inputs[at]; }, losses, derivatives);
    index = begin / cols;
    col = begin % cols;
    for (int at = 0; at < count; ++at, ++col) {
      if (col == cols) {
        ++index;
        col = 0;
      }
      if (loss.has_bad_label(inputs[at])) range.faults.raise(Loss::kBadLabelFault, begin + at);
      if (range.column_sums) range.column_sums[col] += losses[at];
      sum += loss.column_weight(col) * losses[at];
      samples.store_gradient(index, col, range.scale * loss.column_weight(col) * derivatives[at]);
    }
  }
  return sum;
}

// Without strides or sample weights, an element's neighbours in time lie a fixed distance away, and nothing
// needs packing. A chunk holds whole rows, so each position in it always belongs to the same column.
template <bool from_logits>
WL_VECTORIZED double run_flat(const Samples samples, Smoothness loss, const Range range) {
  loss.from_logits = from_logits;  // a constant, so that the loop has no branch
  const int64_t cols = samples.input.cols, chunk = kChunk / cols * cols;
  const int64_t step = loss.step_rows * cols, sequence = loss.sequence_rows * cols;
  // A chunk ends where a sequence's first or last step does. Short sequences are joined, and masked instead.
  const bool is_short = sequence < 8 * kChunk;
  const int64_t period = is_short ? samples.input.size() : sequence;
  const int cycle = is_short ? sequence : 1, edge = is_short ? step : 0;
  int places[9 * kChunk];
  for (int at = 0, place = 0; at < cycle + kChunk; ++at, place = place + 1 == cycle ? 0 : place + 1)
    places[at] = place;
  float scales[kChunk], discarded[kChunk];
  double sums[kChunk] = {};
  for (int at = 0; at < chunk; ++at) scales[at] = range.scale * loss.column_weight(at % cols);
  for (int64_t begin = range.begin, count = 0; begin < range.end; begin += count) {
    const int64_t within = begin % period;
    const int phase = begin % cycle;
    const bool is_first = within < step, is_last = within >= period - step;
    const int64_t same_kind = (is_first ? step : is_last ? period : period - step) - within;
    count = std::min({chunk, same_kind, range.end - begin});
    const float* here = samples.input.data + begin;
    const float *before = is_first ? here : here - step, *after = is_last ? here : here + step;
    float* gradient = samples.gradient ? samples.gradient.data + begin : discarded;
    if (!samples.gradient || !samples.accumulate) std::fill_n(gradient, count, 0.f);
#pragma GCC ivdep
    for (int at = 0; at < count; ++at) {
      const int place = places[phase + at];
      const float earlier = before[at], own = here[at], later = after[at];
      const LossAndGradient result = loss.evaluate(
          {choose(place >= edge, earlier, own), own, choose(place + edge < cycle, later, own), 1, 1});
      sums[at] += result.loss;
      gradient[at] += scales[at] * result.derivative;
    }
  }
  double sum = 0;
  for (int at = 0; at < chunk; ++at) {
    if (range.column_sums) range.column_sums[at % cols] += sums[at];
    sum += loss.column_weight(at % cols) * sums[at];
  }
  return sum;
}

template <IsElementWise Loss>
double run_range(const Samples& samples, const Loss& loss, const Range& range) {
  if constexpr (std::is_same_v<Loss, Smoothness>) {
    if (samples.is_flat() && samples.input.cols <= kChunk) {
      return loss.from_logits ? run_flat<true>(samples, loss, range) : run_flat<false>(samples, loss, range);
    }
  } else if (!loss.has_element_weights()) {
    if (samples.is_flat() && loss.label_matrix().contiguous())
      return run_rows(samples, loss, range, samples.input.size());
    if (samples.input.cols >= 16) return run_rows(samples, loss, range, samples.input.cols);
  }
  return run_packed(samples, loss, range);
}

// Stores a row's gradient, given its powers, which are overwritten. Returns its weighted loss.
float finish_softmax_row(const Samples& samples, const SoftmaxCrossEntropy& loss, const Range& range,
                         int64_t row, Softmax softmax, float* powers) {
  const int64_t classes = samples.input.cols;
  const float *logits = samples.input.row(row),
              *labels = loss.soft_labels ? loss.soft_labels.row(row) : nullptr;
  const int32_t label = labels ? loss.soft_label_of(row) : loss.label_of(row);
  const bool is_class = label >= 0 && label < classes, is_masked = label == loss.kMasked;
  const float label_sum =
      labels ? sum_of(classes, [&](int64_t col) { return loss.checked(labels[col], is_masked); }) : 1;
  if (!is_finite(label_sum) || (!is_class && !is_masked)) range.faults.raise(Fault::label_out_of_range, row);
  float row_loss = 0, scale = 0;
  if (is_class && is_finite(label_sum)) {
    softmax.sum = sum_of(classes, [&](int64_t col) { return powers[col]; });
    const float log_sum = logf(softmax.sum), to_probability = label_sum / softmax.sum,
                weight = samples.weight_of(row);
    for (int64_t col = 0; col < classes; ++col)
      powers[col] = powers[col] * to_probability - (labels ? labels[col] : 0);
    if (!labels) powers[label] -= 1;
    const auto soft_loss = [&](int64_t col) {
      return Softmax::cost(labels[col], log_sum - softmax.shifted(logits[col]));
    };
    row_loss = weight * (labels ? sum_of(classes, soft_loss) : log_sum - softmax.shifted(logits[label]));
    scale = range.scale * weight;
  } else {
    std::fill_n(powers, classes, 0.f);
  }
  store_gradients(samples, row, 0, classes, scale, powers);
  return row_loss;
}

// Short rows are taken several at a time, so that the exponentials fill whole vectors.
WL_VECTORIZED double run_range(const Samples samples, const SoftmaxCrossEntropy loss, const Range range) {
  const int64_t classes = samples.input.cols, batch = larger<int64_t>(kChunk / classes, 1);
  std::vector<float> all_powers(batch * classes);
  double sum = 0;
  for (int64_t first = range.begin; first < range.end; first += batch) {
    const int64_t rows = smaller(batch, range.end - first);
    Softmax softmaxes[kChunk];
    for (int64_t at = 0; at < rows; ++at) {
      const float* logits = samples.input.row(first + at);
      const auto logit_at = [&](int64_t col) { return logits[col]; };
      const Softmax softmax{
          fold_lanes(classes, -kInfinity, logit_at, [](float a, float b) { return larger(a, b); }), 0};
      for (int64_t col = 0; col < classes; ++col)
        all_powers[at * classes + col] = softmax.shifted(logits[col]);
      softmaxes[at] = softmax;
    }
    for (int64_t at = 0; at < rows * classes; ++at) all_powers[at] = exp_of_negative(all_powers[at]);
    for (int64_t at = 0; at < rows; ++at) {
      sum += finish_softmax_row(samples, loss, range, first + at, softmaxes[at], &all_powers[at * classes]);
    }
  }
  return sum;
}

double run_range(const Samples samples, const DoubleDqn loss, const Range range) {
  double sum = 0;
  for (int64_t row = range.begin; row < range.end; ++row) {
    if (samples.overwrites()) std::fill_n(samples.gradient.row(row), samples.input.cols, 0.f);
    sum += loss.run_row(samples, row, {0, 1, true}, std::identity{}, range.scale, range.faults);
  }
  return sum;
}

template <class Loss>
float run_term(const Stream& stream, const Samples& samples, const Loss& loss, int64_t count) {
  const int64_t cols = samples.input.cols, items = samples.input.rows * (IsElementWise<Loss> ? cols : 1);
  const int64_t least = IsElementWise<Loss> ? kElementsPerRange : ceil_div(kElementsPerRange, cols);
  const int64_t unit = IsElementWise<Loss> && cols <= kChunk ? cols : 1;  // keeps short rows whole
  const int64_t grain = ceil_div(larger(least, ceil_div(items, kMaxRanges)), unit) * unit,
                ranges = ceil_div(items, grain);

  float* column_means = nullptr;
  if constexpr (IsElementWise<Loss>) column_means = loss.column_means();
  std::vector<double> column_sums(column_means ? ranges * cols : 0);
  double sums[kMaxRanges];
  const float inverse_count = inverse_of_count(count), scale = samples.weight.value() * inverse_count;
  stream.on_ranges(items, grain, [&](int64_t begin, int64_t end) {
    double* own_columns = column_means ? &column_sums[begin / grain * cols] : nullptr;
    sums[begin / grain] = run_range(samples, loss, {begin, end, scale, own_columns, stream.faults()});
  });
  for (int64_t col = 0; column_means && col < cols; ++col) {
    double sum = 0;
    for (int64_t range = 0; range < ranges; ++range) sum += column_sums[range * cols + col];
    column_means[col] = sum * inverse_count;
  }
  return std::accumulate(sums, sums + ranges, 0.0) * scale;
}

}  // namespace

void compute_losses_on_cpu(const Stream& stream, const Losses& losses) {
  float total = 0;
  for (const Term& term : losses.prepared_terms()) {
    const Samples& samples = term.samples;
    const int64_t count =
        samples.counts_labels ? count_labels(stream, term.label_bits(), samples.input.rows) : samples.count;
    const float value = term.visit([&](const auto& loss) { return run_term(stream, samples, loss, count); });
    if (samples.loss) samples.loss[0] = value;
    total += value;
  }
  if (losses.total) losses.total[0] = total;
}

}  // namespace wl::losses
