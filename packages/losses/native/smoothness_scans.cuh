// The scans (see by_columns.cuh) of a large smoothness term, for either layout and any view. Each input is
// read, and goes through the sigmoid, about once.
#pragma once

#include "by_columns.cuh"

namespace wl::losses {

// Up to `items` elements of a column that lie a fixed number of rows apart.
template <int items>
struct ColumnItems {
  Index first_row, step_rows, col;
  int count;

  template <class T, class Visitor>
  WL_DEVICE void each(const Matrix<T>& matrix, const Visitor& visit) const {
    T* element = row_of(matrix, first_row) + col;
    const uint64_t step = uint64_t{step_rows} * static_cast<Index>(matrix.stride);
    WL_UNROLL
    for (int item = 0; item < items; ++item, element += step) {
      if (item < count) visit(item, *element);
    }
  }

  template <class T>
  WL_DEVICE void load(const Matrix<T>& matrix, float (&values)[items]) const {
    each(matrix, [&](int item, float value) { values[item] = value; });
  }

  WL_DEVICE void store(const Matrix<float>& matrix, const float (&values)[items]) const {
    each(matrix, [&](int item, float& element) { element = values[item]; });
  }
};

// A thread follows one element through a segment of time. A warp's accesses are neighbours only if a step has
// at least as many elements as a warp has threads.
template <int items, bool is_weighted>
struct TimeSegments {
  Smoothness loss;
  Index steps, task_count;
  Divisor step_rows, segments;

  static TimeSegments of(const Samples& samples, const Smoothness& loss) {
    const int64_t steps = loss.sequence_rows / loss.step_rows, segments = ceil_div(steps, items);
    return {loss, static_cast<Index>(steps), static_cast<Index>(samples.input.rows / steps * segments),
            Divisor::of(loss.step_rows), Divisor::of(segments)};
  }

  int64_t tasks(int64_t) const { return task_count; }

  WL_DEVICE float run_segment(const Samples& samples, Index task, Index col, float scale) const {
    const Index segment = step_rows.divide(task), start = segments.remainder(segment) * items,
                step = step_rows.value;
    const Index first_row = (segments.divide(segment) * steps + start) * step + step_rows.remainder(task);
    const int length = smaller<Index>(steps - start, items + 1);
    const ColumnItems<items> own{first_row, step, col, length};
    float inputs[items + 1] = {}, gradients[items] = {}, weights[items + 1];
    // At either end of time, the missing neighbour is the row itself: a change of 0.
    const float before = row_of(samples.input, start > 0 ? first_row - step : first_row)[col];
    ColumnItems<items + 1>{first_row, step, col, length}.load(samples.input, inputs);
    if (samples.gradient && samples.accumulate) own.load(samples.gradient, gradients);
    WL_UNROLL
    for (int item = 0; item <= items; ++item) {
      weights[item] = is_weighted && item < length ? samples.weight_of(first_row + item * step) : 1;
    }
    Probability here = Probability::of(inputs[0], loss.from_logits);
    float change = here.value - Probability::of(before, loss.from_logits).value, sum = 0;
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const Probability next = Probability::of(inputs[item + 1], loss.from_logits);
      const float next_change = item + 1 < length ? next.value - here.value : 0;
      const LossAndGradient result =
          Smoothness::of_changes(change, weights[item], next_change, weights[item + 1], here);
      sum += result.loss;
      gradients[item] += scale * result.derivative;
      here = next;
      change = next_change;
    }
    if (samples.gradient) own.store(samples.gradient, gradients);
    return sum;
  }

  WL_DEVICE float run(const Samples& samples, const ColumnPlace& place, Index col, float scale,
                      const Faults&) const {
    const RowRange range = place.share_of(task_count);
    float sum = 0;
    WL_NO_UNROLL
    for (Index task = range.first; task < range.end; task += range.step)
      sum += run_segment(samples, task, col, scale);
    return sum;
  }
};

// For steps of fewer elements than a warp has threads. A block takes consecutive rows, and its threads find
// their neighbours in time in shared memory.
template <int items, bool is_weighted>
struct SharedNeighbours {
  Smoothness loss;

  int64_t tasks(int64_t rows) const { return ceil_div(rows, items); }

  WL_DEVICE float run(const Samples& samples, const ColumnPlace& place, Index col, float scale,
                      const Faults&) const {
    __shared__ float tile[kWarp + items * kColumnThreads + kWarp];
    const Index rows = samples.input.rows, cols = samples.input.cols, step_rows = loss.step_rows;
    const Index tile_rows = items * place.rows;
    const int step = step_rows * cols, spacing = place.rows * cols;
    float* probabilities = tile + kWarp + threadIdx.x;
    float sum = 0;
    WL_NO_UNROLL
    for (Index first = place.row_block * tile_rows; first < rows; first += place.row_blocks * tile_rows) {
      const Index own_row = first + place.row;
      int count = 0;
      if (place.is_active && own_row < rows)
        count = own_row + tile_rows <= rows ? items : (rows - own_row - 1) / place.rows + 1;
      const ColumnItems<items> own{own_row, place.rows, col, count};
      float values[items] = {}, gradients[items] = {};
      own.load(samples.input, values);
      if (samples.gradient && samples.accumulate) own.load(samples.gradient, gradients);
      // The step before the tile, and the step after it. Rows that do not exist are never used.
      if (place.row < step_rows) {
        const float before = row_of(samples.input, smaller(own_row - step_rows, rows - 1))[col];
        const float after = row_of(samples.input, smaller(own_row + tile_rows, rows - 1))[col];
        probabilities[-step] = Probability::of(before, loss.from_logits).value;
        probabilities[items * spacing] = Probability::of(after, loss.from_logits).value;
      }
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        const Probability here = Probability::of(values[item], loss.from_logits);
        if (place.is_active) probabilities[item * spacing] = here.value;
        values[item] = here.derivative;
      }
      __syncthreads();
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        if (item >= count) break;
        const Index row = own_row + item * place.rows;
        const auto [has_before, has_after] = loss.neighbours_of(row);
        const float* here = probabilities + item * spacing;
        const float weight = is_weighted ? samples.weight_of(row) : 1;
        const float next_weight = is_weighted && has_after ? samples.weight_of(row + step_rows) : 1;
        const LossAndGradient result =
            Smoothness::of_changes(*here - here[has_before ? -step : 0], weight,
                                   here[has_after ? step : 0] - *here, next_weight, {*here, values[item]});
        sum += result.loss;
        gradients[item] += scale * result.derivative;
      }
      if (samples.gradient) own.store(samples.gradient, gradients);
      __syncthreads();
    }
    return sum;
  }
};

}  // namespace wl::losses
