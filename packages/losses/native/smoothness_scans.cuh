// The scans (see by_columns.cuh) of a large smoothness term, for either layout and any view. Each input is
// read, and goes through the sigmoid, about once.
#pragma once

#include "by_columns.cuh"

namespace wl::losses {

// Up to `items` elements of a column, a fixed number of rows apart. Items past the count repeat the last one,
// so that loads need no conditions. The distance between two items is below 2^32 bytes.
template <int items>
struct ColumnItems {
  Index first_row, step_rows, col, count;

  template <class T>
  WL_DEVICE T& at(const Matrix<T>& matrix, Index item) const {
    const Index step_bytes = step_rows * static_cast<Index>(matrix.stride) * Index{sizeof(T)};
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    return *reinterpret_cast<T*>(reinterpret_cast<Byte*>(row_of(matrix, first_row) + col) +
                                 uint64_t{item} * step_bytes);
  }

  template <class T, int loads>
  WL_DEVICE void load(const Matrix<T>& matrix, float (&values)[loads]) const {
    WL_UNROLL
    for (int item = 0; item < loads; ++item) values[item] = at(matrix, smaller<Index>(item, count - 1));
  }

  WL_DEVICE void store(const Matrix<float>& matrix, const float (&values)[items]) const {
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (static_cast<Index>(item) < count) at(matrix, item) = values[item];
    }
  }
};

// Calls work(condition) with a constant, so that its unrolled loops have no branches.
template <class Work>
WL_DEVICE void with_constant(bool condition, const Work& work) {
  condition ? work(std::true_type{}) : work(std::false_type{});
}

// Only a short scan has the registers for sample weights.
inline constexpr int kShortScan = 4, kLongScan = 16;

// A thread follows one element through a segment of time. A warp's accesses are neighbours only if a step has
// at least as many elements as a warp has threads.
template <int items, int resident_blocks = 2>
struct TimeSegments {
  static constexpr int kResidentBlocks = resident_blocks;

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
    const ColumnItems<items> own{first_row, step, col, smaller<Index>(steps - start, items + 1)};
    float inputs[items + 1], gradients[items] = {}, weights[items + 1], sum = 0;
    // At either end of time, the missing neighbour is the row itself: a change of 0.
    const float before = row_of(samples.input, start > 0 ? first_row - step : first_row)[col];
    own.load(samples.input, inputs);
    if (samples.gradient && samples.accumulate) own.load(samples.gradient, gradients);
    WL_UNROLL
    for (float& weight : weights) weight = 1;
    if (items == kShortScan && samples.sample_weights) {
      WL_UNROLL
      for (int item = 0; item <= items; ++item)
        weights[item] = samples.weight_of(first_row + smaller<Index>(item, own.count - 1) * step);
    }
    with_constant(loss.from_logits, [&](auto from_logits) {
      Probability here = Probability::of(inputs[0], from_logits);
      float change = here.value - Probability::of(before, from_logits).value;
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        const Probability next = Probability::of(inputs[item + 1], from_logits);
        const float next_change = next.value - here.value;
        const LossAndGradient result =
            Smoothness::of_changes(change, weights[item], next_change, weights[item + 1], here);
        sum += result.loss;
        gradients[item] += scale * result.derivative;
        here = next;
        change = next_change;
      }
    });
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
template <int items, int resident_blocks = 2>
struct SharedNeighbours {
  static constexpr int kResidentBlocks = resident_blocks;

  Smoothness loss;

  int64_t tasks(int64_t rows) const { return ceil_div(rows, items); }

  WL_DEVICE float run(const Samples& samples, const ColumnPlace& place, Index col, float scale,
                      const Faults&) const {
    __shared__ float tile[kWarp + items * kColumnThreads + kWarp];
    const Index rows = samples.input.rows, cols = samples.input.cols, step_rows = loss.step_rows;
    const Index tile_rows = items * place.rows, sequence = loss.sequence.value,
                advance = loss.sequence.remainder(place.rows);
    const int step = step_rows * cols, spacing = place.rows * cols;
    float* probabilities = tile + kWarp + threadIdx.x;
    float sum = 0;
    WL_NO_UNROLL
    for (Index first = place.row_block * tile_rows; first < rows; first += place.row_blocks * tile_rows) {
      const Index own_row = first + place.row;
      const bool takes_part = place.is_active && own_row < rows;
      ColumnItems<items> own{own_row, place.rows, col, takes_part ? items : 0u};
      if (takes_part && own_row + tile_rows > rows) own.count = (rows - own_row - 1) / place.rows + 1;
      float values[items] = {}, gradients[items] = {};
      if (takes_part) own.load(samples.input, values);
      if (takes_part && samples.gradient && samples.accumulate) own.load(samples.gradient, gradients);
      // The step before the tile, and the step after it. Rows that do not exist are never used.
      if (place.row < step_rows) {
        const float before = row_of(samples.input, smaller(own_row - step_rows, rows - 1))[col];
        const float after = row_of(samples.input, smaller(own_row + tile_rows, rows - 1))[col];
        probabilities[-step] = Probability::of(before, loss.from_logits).value;
        probabilities[items * spacing] = Probability::of(after, loss.from_logits).value;
      }
      if (takes_part) {
        with_constant(loss.from_logits, [&](auto from_logits) {
          WL_UNROLL
          for (int item = 0; item < items; ++item) {
            const Probability here = Probability::of(values[item], from_logits);
            probabilities[item * spacing] = here.value;
            values[item] = here.derivative;
          }
        });
      }
      __syncthreads();
      with_constant(items == kShortScan && samples.sample_weights, [&](auto is_weighted) {
        Index within = loss.sequence.remainder(own_row);
        WL_UNROLL
        for (int item = 0; item < items; ++item) {
          const bool exists = static_cast<Index>(item) < own.count;
          const Index row = smaller(own_row + item * place.rows, rows - 1);
          const float* here = probabilities + item * spacing;
          const bool has_after = within < sequence - step_rows;
          const float change = exists & (within >= step_rows) ? *here - here[-step] : 0;
          const float next_change = exists & has_after ? here[step] - *here : 0;
          const float weight = is_weighted ? samples.weight_of(row) : 1;
          const float next_weight =
              is_weighted ? samples.weight_of(exists & has_after ? row + step_rows : row) : 1;
          const LossAndGradient result =
              Smoothness::of_changes(change, weight, next_change, next_weight, {0, values[item]});
          sum += result.loss;
          gradients[item] += scale * result.derivative;
          within = smaller(within + advance, within + advance - sequence);
        }
      });
      if (samples.gradient) own.store(samples.gradient, gradients);
      __syncthreads();
    }
    return sum;
  }
};

}  // namespace wl::losses
