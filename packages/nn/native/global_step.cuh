#pragma once

#include "tile.cuh"

namespace wl::nn {

// A matrix of every member. The grid's second axis says which is a block's own.
struct MemberTiles {
  GlobalTile first;
  int64_t member_stride;

  static MemberTiles of(const float* data, int64_t cols, int64_t stride, int64_t member_stride) {
    GlobalTile first = GlobalTile::of(data, cols, stride);
    first.aligned &= member_stride % 4 == 0;
    return {first, member_stride};
  }

  static MemberTiles of(const Program& program, int index) {
    const Matrix<float> matrix = program.matrix(index);
    return of(matrix.data, matrix.cols, matrix.stride, program.member_stride(index));
  }

  WL_DEVICE GlobalTile own() const { return first.moved(blockIdx.y * member_stride); }
};

// A Step with its operands in global memory. `operand_b` is the weights or, for a weight gradient, the
// gradient of the layer's output. A weight gradient writes one split-K partial per split, and its `bias` is
// that of the first partial.
struct GlobalStep {
  MemberTiles input, operand_b, destination, bias, addend, saved_output;
  int64_t rows, rows_per_split, partial_size;
  int splits, window, lags;
  StepKind kind;
  Activation activation, backward_activation;

  WL_HD int cols() const { return destination.first.cols; }

  WL_DEVICE Epilogue<GlobalTile> epilogue(int64_t first_row) const {
    return {is_weight_gradient(kind) ? GlobalTile{} : bias.own(), addend.own().from_row(first_row),
            saved_output.own().from_row(first_row), activation, backward_activation};
  }

  // Applies the epilogue and stores the fragment, whose rows count from `first`.
  WL_DEVICE void finish(int64_t first, ThreadFragment& fragment, int split = 0) const {
    epilogue(first)(fragment);
    partial(split).from_row(first).store(fragment);
  }
  WL_DEVICE GlobalTile partial(int split) const { return destination.own().moved(split * partial_size); }
  WL_DEVICE int64_t split_begin(int split) const { return split * rows_per_split; }
  WL_DEVICE int64_t split_end(int split) const { return smaller(rows, split_begin(split) + rows_per_split); }
};

}  // namespace wl::nn
