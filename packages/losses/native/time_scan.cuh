// Smoothness in a launch of its own, for either layout and any view. A thread follows `width` neighbouring
// elements through a segment of time, so each input is read, and goes through the sigmoid, about once.
#pragma once

#include "tiles.cuh"

namespace wl::losses {

// It is tiled as a matrix with a row for each segment of each `width` samples. A width above 1 needs samples
// that are flat, aligned and time-major, and a whole row of them in one band.
template <int width, int segment_steps>
struct TimeScan {
  Smoothness smoothness;
  Index steps, rows;
  Divisor rows_per_step, segments;

  static TimeScan of(const Samples& samples, const Smoothness& smoothness) {
    const int64_t steps = smoothness.sequence_rows / smoothness.step_rows,
                  segments = ceil_div(steps, segment_steps);
    return {smoothness, static_cast<Index>(steps),
            static_cast<Index>(samples.input.rows / steps / width * segments),
            Divisor::of(smoothness.step_rows / width), Divisor::of(segments)};
  }

  // A multiple of 8 keeps the warps' stores in whole sectors of memory.
  WL_HD static Index rows_at_once(Index row_step) { return row_step >= 32 ? row_step & ~7u : row_step; }

  int64_t wanted_tiles(const Matrix<const float>& input) const {
    return ceil_div(rows, rows_at_once(kThreads / smaller<int64_t>(input.cols, kThreads))) *
           ceil_div(input.cols, kThreads);
  }

  // Adds the weighted squared changes that end in the segment to `sums`.
  WL_DEVICE void run_segment(const Samples& samples, Index index, Index col, const Floats<width>& scales,
                             Floats<width>& sums) const {
    const Index segment = rows_per_step.divide(index), start = segments.remainder(segment) * segment_steps;
    const Index step_rows = rows_per_step.value * width;
    const Index first_row =
        (segments.divide(segment) * steps + start) * step_rows + rows_per_step.remainder(index) * width;
    const int length = smaller<Index>(steps - start, segment_steps + 1);
    // At either end of time, the missing neighbour is the row itself: a change of 0.
    const auto row_at = [&](int step) { return first_row + smaller(step, length - 1) * step_rows; };
    const auto input_at = [&](Index row) {
      return *reinterpret_cast<const Floats<width>*>(row_of(samples.input, row) + col * width);
    };
    const auto gradient_at = [&](int step) {
      return reinterpret_cast<Floats<width>*>(row_of(samples.gradient, row_at(step)) + col * width);
    };
    Floats<width> inputs[segment_steps + 1], gradients[segment_steps] = {};
    if (samples.gradient && samples.accumulate) {
      WL_UNROLL
      for (int step = 0; step < segment_steps; ++step) gradients[step] = *gradient_at(step);
    }
    const Floats<width> before = input_at(start > 0 ? first_row - step_rows : first_row);
    float weights[segment_steps + 1];
    WL_UNROLL
    for (int step = 0; step <= segment_steps; ++step) {
      inputs[step] = input_at(row_at(step));
      weights[step] = 1;
    }
    if (width == 1 && samples.sample_weights) {
      WL_UNROLL
      for (int step = 0; step <= segment_steps; ++step) weights[step] = samples.weight_of(row_at(step));
    }
    WL_UNROLL
    for (int at = 0; at < width; ++at) {
      Probability here = Probability::of(inputs[0].values[at], smoothness.from_logits);
      float change = here.value - Probability::of(before.values[at], smoothness.from_logits).value;
      WL_UNROLL
      for (int step = 0; step < segment_steps; ++step) {
        const Probability next = Probability::of(inputs[step + 1].values[at], smoothness.from_logits);
        const float next_change = next.value - here.value;
        const LossAndGradient result =
            Smoothness::of_changes(change, weights[step], next_change, weights[step + 1], here);
        sums.values[at] += step < length ? result.loss : 0;
        gradients[step].values[at] += scales.values[at] * result.derivative;
        here = next;
        change = next_change;
      }
    }
    WL_UNROLL
    for (int step = 0; step < segment_steps; ++step) {
      if (step < length && samples.gradient) *gradient_at(step) = gradients[step];
    }
  }
};

// The blocks take rows in turn, so that the steps which two segments share are still in the cache.
template <int width, int segment_steps>
WL_DEVICE float run_tile(const Samples& samples, const TimeScan<width, segment_steps>& scan, const Tile& tile,
                         const TermContext& context) {
  const Index row_step = scan.rows_at_once(tile.row_step);
  float sum = 0;
  WL_NO_UNROLL
  for (Index first_col = tile.first_col; first_col < tile.end_col; first_col += kThreads) {
    const Index col = smaller(first_col + tile.own_col, tile.end_col - 1);
    const bool takes_part = tile.own_row < row_step && first_col + tile.own_col < tile.end_col;
    Floats<width> lambdas, scales, sums = {};
    WL_UNROLL
    for (int at = 0; at < width; ++at) {
      lambdas.values[at] =
          scan.smoothness.column_weight(width == 1 ? col : (col * width + at) % tile.band_cols);
      scales.values[at] = context.scale * lambdas.values[at];
    }
    WL_NO_UNROLL
    for (Index index = tile.row_tile * row_step + tile.own_row; takes_part && index < scan.rows;
         index += tile.row_tiles * row_step) {
      scan.run_segment(samples, index, col, scales, sums);
    }
    if (scan.smoothness.raw) post_column_sums(context, tile, first_col, sums);
    WL_UNROLL
    for (int at = 0; at < width; ++at) sum += lambdas.values[at] * sums.values[at];
  }
  return sum;
}

}  // namespace wl::losses
