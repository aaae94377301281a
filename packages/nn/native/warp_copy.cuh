// One warp's asynchronous copy of a box of a matrix into shared memory.
#pragma once

#include "mlp_plan.cuh"

namespace wl::nn {

// Making one touches no global memory, so it can be done while the previous kernel still runs.
class WarpCopy {
 public:
  // The box counts from (top, left) of the matrix, which has `rows` rows, and its top is even. What lies
  // outside the matrix becomes zero.
  WL_DEVICE WarpCopy(const MlpMatrix& matrix, int rows, int top, int left, const Box& box,
                     const PairedTile& destination)
      : aligned_(matrix.aligned) {
    const int float_shift = aligned_ ? 2 : 0;
    // A power of two of lanes share a row, and the warp takes whole pairs of rows.
    const int lane_shift = 32 - __clz(smaller(box.cols >> float_shift, kWarp / 2) - 1),
              row_shift = 5 - lane_shift;
    const int lane_row = lane_index() >> lane_shift, lane_col = (lane_index() - (lane_row << lane_shift))
                                                                << float_shift;
    const int row = box.top + lane_row, col = box.left + lane_col;
    const auto copies_of = [&](int count) { return (count + (1 << row_shift) - 1) >> row_shift; };
    source_ = matrix.at(top + row, left + col);
    destination_ = ptx::dynamic_shared<float>() + destination.offset_of(row, col);
    source_step_ = matrix.stride << row_shift;
    destination_step_ = destination.pair_stride << (row_shift - 1);
    col_step_ = 1 << (float_shift + lane_shift);
    copies_ = copies_of(box.rows - lane_row);
    valid_copies_ = copies_of(rows - top - row);
    cols_ = box.cols - lane_col;
    valid_cols_ = matrix.cols - left - col;
  }

  // Depends on all the set-up, which PreviousKernel::wait can thus be made to come after.
  WL_DEVICE uint32_t checksum() const {
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(source_) >> 32) + source_step_ +
           destination_step_ + col_step_ + copies_ + valid_copies_ + cols_ + valid_cols_;
  }

  WL_DEVICE void start() const {
    aligned_ ? start_by<16>() : start_by<4>();
    ptx::commit_copies();
  }

 private:
  template <int bytes>
  WL_DEVICE void start_by() const {
    constexpr int kUnrolled = 4;
    WL_NO_UNROLL
    for (int col = 0; col < cols_; col += col_step_) {
      const float* source = source_ + col;
      float* destination = destination_ + col;
      int valid = col < valid_cols_ ? valid_copies_ : 0;
      WL_NO_UNROLL
      for (int left = copies_; left > 0; left -= kUnrolled, valid -= kUnrolled) {
        WL_UNROLL
        for (int i = 0; i < kUnrolled; ++i, source += source_step_, destination += destination_step_) {
          if (i == 0 || i < left) ptx::copy_async<bytes>(destination, source, i < valid);
        }
      }
    }
  }

  const float* source_;
  float* destination_;
  int source_step_, destination_step_, col_step_, copies_, valid_copies_, cols_, valid_cols_;
  bool aligned_;
};

}  // namespace wl::nn
