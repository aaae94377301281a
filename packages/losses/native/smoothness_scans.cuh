// The scans (see by_columns.cuh) of a large smoothness term, for either layout and any view. Each input is
// read, and goes through the sigmoid, about once.
#pragma once

#include "by_columns.cuh"

namespace wl::losses {

// Calls work(condition) with a constant, so that its unrolled loops have no branches.
template <class Work>
WL_DEVICE void with_constant(bool condition, const Work& work) {
  condition ? work(std::true_type{}) : work(std::false_type{});
}

// Some values of a column, a fixed number of rows apart. The distance between two is below 2^32 bytes.
struct ColumnItems {
  Index first_row, step_rows, col, count;

  template <class T>
  WL_DEVICE T& at(const Matrix<T>& matrix, Index item) const {
    const Index step_bytes = step_rows * static_cast<Index>(matrix.stride) * Index{sizeof(T)};
    constexpr bool kIsInput = std::is_const_v<T>;
    auto* first =
        reinterpret_cast<std::conditional_t<kIsInput, const char, char>*>(row_of(matrix, first_row) + col);
    return *reinterpret_cast<T*>(first + uint64_t{item} * step_bytes);
  }

  // Items past the count repeat the last one.
  template <class T, int items>
  WL_DEVICE void load(const Matrix<T>& matrix, float (&values)[items]) const {
    WL_UNROLL
    for (int item = 0; item < items; ++item) values[item] = at(matrix, smaller<Index>(item, count - 1));
  }

  template <int items>
  WL_DEVICE void store(const Matrix<float>& matrix, const float (&values)[items]) const {
    with_constant(count >= items, [&](auto is_full) {
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        if (is_full || static_cast<Index>(item) < count) at(matrix, item) = values[item];
      }
    });
  }
};

// Only a short scan has the registers for sample weights.
inline constexpr int kShortScan = 4;

// A thread follows one element through a segment of time. A warp's accesses are neighbours
// only if a step has at least as many elements as a warp has threads.
template <int items, int resident_blocks>
struct TimeSegments {
  static constexpr int kResidentBlocks = resident_blocks;

  Smoothness loss;
  Index steps, task_count;
  Divisor tasks_per_segment, segments;

  static TimeSegments of(const Samples& samples, const Smoothness& loss) {
    const int64_t steps = loss.sequence_rows / loss.step_rows, segments = ceil_div(steps, items);
    return {loss, static_cast<Index>(steps), static_cast<Index>(samples.input.rows / steps * segments),
            Divisor::of(loss.step_rows), Divisor::of(segments)};
  }

  int64_t tasks(int64_t) const { return task_count; }

  WL_DEVICE void run_segment(const Samples& samples, Index task, Index col, float scale, float& sum) const {
    const Index segment = tasks_per_segment.divide(task), start = segments.remainder(segment) * items;
    const Index step = tasks_per_segment.value;
    const Index first_row =
        (segments.divide(segment) * steps + start) * step + tasks_per_segment.remainder(task);
    const ColumnItems own{first_row, step, col, smaller<Index>(steps - start, items + 1)};
    float inputs[items + 1], gradients[items] = {};
    // At either end of time, the missing neighbour is the row itself: a change of 0.
    const float before =
        ColumnItems{start > 0 ? first_row - step : first_row, step, col, 1}.at(samples.input, 0);
    own.load(samples.input, inputs);
    if (samples.gradient && samples.accumulate) own.load(samples.gradient, gradients);
    float weights[items + 1];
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
  }

  WL_DEVICE float run(const Samples& samples, const ColumnPlace& place, Index col, float scale,
                      const Faults&) const {
    float sum = 0;
    place.each_of(task_count, [&](Index task) { run_segment(samples, task, col, scale, sum); });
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
    __shared__ float tile[(1 + items) * kColumnThreads + kWarp];
    const Index rows = samples.input.rows, step_rows = loss.step_rows, tile_rows = items * place.rows;
    const Index sequence = loss.sequence.value, advance = loss.sequence.remainder(place.rows);
    // Each item has a row of the tile to itself, so that offsets are constants. The neighbours of the first
    // and last threads are in the row before or after.
    const int step = step_rows * samples.input.cols, gap = kColumnThreads - place.rows * samples.input.cols;
    const int own_at = kColumnThreads + threadIdx.x;
    const int before_at = own_at - step - (place.row < step_rows ? gap : 0);
    const int after_at = own_at + step + (place.row + step_rows >= place.rows ? gap : 0);
    float sum = 0;
    WL_NO_UNROLL
    for (Index first = place.row_block * tile_rows; first < rows; first += place.row_blocks * tile_rows) {
      const Index own_row = first + place.row;
      const bool takes_part = place.is_active && own_row < rows;
      ColumnItems own{own_row, place.rows, col, items};
      float values[items], gradients[items] = {};
      if (takes_part) {
        if (own_row + tile_rows > rows) own.count = (rows - own_row - 1) / place.rows + 1;
        own.load(samples.input, values);
        if (samples.gradient && samples.accumulate) own.load(samples.gradient, gradients);
        // The step before the tile, and the step after it. Rows that do not exist are never used.
        if (place.row < step_rows) {
          const float before = row_of(samples.input, smaller(own_row - step_rows, rows - 1))[col];
          const float after = row_of(samples.input, smaller(own_row + tile_rows, rows - 1))[col];
          tile[before_at] = Probability::of(before, loss.from_logits).value;
          tile[own_at + items * kColumnThreads] = Probability::of(after, loss.from_logits).value;
        }
        with_constant(loss.from_logits, [&](auto from_logits) {
          WL_UNROLL
          for (int item = 0; item < items; ++item) {
            const Probability here = Probability::of(values[item], from_logits);
            tile[own_at + item * kColumnThreads] = here.value;
            values[item] = here.derivative;
          }
        });
      }
      __syncthreads();
      if (takes_part) {
        with_constant(items == kShortScan && samples.sample_weights, [&](auto is_weighted) {
          Index within = loss.sequence.remainder(own_row);
          WL_UNROLL
          for (int item = 0; item < items; ++item) {
            const float* of_item = tile + item * kColumnThreads;
            const float here = of_item[own_at], before = of_item[before_at], after = of_item[after_at];
            const bool has_after = within < sequence - step_rows;
            const float change = here - (within >= step_rows ? before : here);
            const float next_change = (has_after ? after : here) - here;
            const Index row = own_row + item * place.rows;
            const float weight = is_weighted ? samples.weight_of(smaller(row, rows - 1)) : 1;
            const float next_weight =
                is_weighted ? samples.weight_of(smaller(has_after ? row + step_rows : row, rows - 1)) : 1;
            const LossAndGradient result =
                Smoothness::of_changes(change, weight, next_change, next_weight, {here, values[item]});
            sum += static_cast<Index>(item) < own.count ? result.loss : 0;
            gradients[item] += scale * result.derivative;
            within = smaller(within + advance, within + advance - sequence);
          }
        });
        if (samples.gradient) own.store(samples.gradient, gradients);
      }
      __syncthreads();
    }
    return sum;
  }
};

}  // namespace wl::losses
