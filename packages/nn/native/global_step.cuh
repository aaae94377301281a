#pragma once

#include "tile.cuh"

namespace wl::nn {

// A Step with its operands in global memory. `operand_b` is the weights or, for a weight gradient, the
// gradient of the layer's output. A weight gradient writes one split-K partial per split.
struct GlobalStep {
  GlobalTile input, operand_b, destination;
  Epilogue<GlobalTile> epilogue;
  float* bias_destination;
  int64_t rows, rows_per_split, partial_size;
  int splits, window, lags;
  StepKind kind;

  // Applies the epilogue and stores the fragment, whose rows count from `first`.
  WL_DEVICE void finish(int64_t first, ThreadFragment& fragment, int split = 0) const {
    const auto& [bias, addend, saved_output, activation, backward_activation] = epilogue;
    Epilogue<GlobalTile>{bias, addend.from_row(first), saved_output.from_row(first), activation,
                         backward_activation}(fragment);
    partial(split).from_row(first).store(fragment);
  }
  WL_DEVICE GlobalTile partial(int split) const { return destination.moved(split * partial_size); }
  WL_DEVICE int64_t split_begin(int split) const { return split * rows_per_split; }
  WL_DEVICE int64_t split_end(int split) const { return smaller(rows, split_begin(split) + rows_per_split); }
};

}  // namespace wl::nn
