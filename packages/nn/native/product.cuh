// One warp's patch of a product of two shared tiles, on tensor cores or in plain f32.
//
// An mma does not care which row, column or term is called which, as long as its operands agree. They are
// numbered here so that every load is 8 or 16 bytes, and each lane ends with a Share.
#pragma once

#include "tile.cuh"

namespace wl::nn {

enum class Form {
  plain,             // a[row, k] b[k, col]
  right_transposed,  // a[row, k] b[col, k]
  left_transposed,   // a[k, row] b[k, col]
};

inline constexpr int kPatchRows = 2 * kTileGrain, kPatchCols = kTileGrain;

struct __align__(8) Pair {
  float first, second;
};

WL_DEVICE Pair load_pair(const float* address) {
  return *reinterpret_cast<const Pair*>(address);
}

// Tensor cores drop a factor's last 13 bits. Growing it by 0.36 to 0.72 of the last kept place makes that a
// rounding without bias, which leaves TF32 numbers as they are, in one instruction where cvt.rna takes three.
WL_DEVICE uint32_t tf32(float value) {
  return __float_as_uint(value * (1 + 0x17p-16f));
}

template <Form form>
class Patch {
 public:
  // `height` is that of the padded result. Lanes whose rows lie past it repeat others' work.
  WL_DEVICE Patch(int top, int left, int height) : top_(top), left_(left), height_(height) {}

  // This lane's sums, less those of rows from `rows` on.
  WL_DEVICE Share share(int rows) const {
    Share share{
        {}, first_row(), kRowStep, (rows - first_row() + kRowStep - 1) / kRowStep, left_ + 4 * member()};
    // Added rather than copied, or nvcc moves the sums between the two layouts on every turn of the loop.
    WL_UNROLL
    for (int i = 0; i < 4 * kShareRows; ++i) share.sums[i / 4].at[i % 4] += sums_[i / 8][i % 2][i % 8 / 2];
    return share;
  }

  // `depth` is a multiple of kTileGrain.
  template <bool tensor_cores>
  WL_DEVICE void accumulate(const SharedTile& a, const SharedTile& b, int depth) {
    if constexpr (tensor_cores) {
      accumulate_tf32(a, b, depth);
    } else {
      for (int k = 0; k < depth; ++k) multiply_one(a, b, k);
    }
  }

 private:
  static constexpr bool kLeftTransposed = form == Form::left_transposed;
  static constexpr int kRowStep = kLeftTransposed ? 1 : 8;

  WL_DEVICE static int group() { return lane_index() / 4; }
  WL_DEVICE static int member() { return lane_index() % 4; }

  WL_DEVICE int first_row() const {
    if (kLeftTransposed) return top_ + 4 * group();
    // With the two low bits swapped, neighbouring groups store to different banks.
    return top_ + (group() & 4) + (group() & 1) * 2 + (group() >> 1 & 1);
  }

  WL_DEVICE int row_to_read(int i) const {
    const int row = first_row() + i * kRowStep;
    return row < height_ ? row : row - kTileGrain;
  }

  WL_DEVICE void accumulate_tf32(const SharedTile& a, const SharedTile& b, int depth) {
    const int col = left_ + 2 * group();
    const int a_step = kLeftTransposed ? 8 * a.stride : 8;
    const int b_step = form == Form::right_transposed ? 8 : 8 * b.stride;
    const float *lefts[kShareRows], *rights[2];
    WL_UNROLL
    for (int i = 0; i < kShareRows; ++i) {
      lefts[i] =
          kLeftTransposed ? a.at(member() + 4 * (i % 2), row_to_read(0)) : a.at(row_to_read(i), 2 * member());
    }
    WL_UNROLL
    for (int i = 0; i < 2; ++i) {
      const int term = kLeftTransposed ? member() + 4 * i : 2 * member() + i;
      rights[i] = form == Form::right_transposed ? b.at(col + i, 2 * member()) : b.at(term, col);
    }
#pragma unroll 1
    for (int k = 0; k < depth; k += 16) {
      multiply_eight(lefts, 0, rights, 0);
      multiply_eight(lefts, a_step, rights, b_step);
      WL_UNROLL
      for (const float*& left : lefts) left += 2 * a_step;
      WL_UNROLL
      for (const float*& right : rights) right += 2 * b_step;
    }
  }

  WL_DEVICE void multiply_eight(const float* const (&lefts)[kShareRows], int a_offset,
                                const float* const (&rights)[2], int b_offset) {
    uint32_t left[2][4], right[2][2];
    WL_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Pair pair = load_pair(rights[i] + b_offset);
      (form == Form::right_transposed ? right[i][0] : right[0][i]) = tf32(pair.first);
      (form == Form::right_transposed ? right[i][1] : right[1][i]) = tf32(pair.second);
    }
    WL_UNROLL
    for (int i = 0; i < (kLeftTransposed ? 2 : kShareRows); ++i) {
      if constexpr (kLeftTransposed) {
        const Quad rows = *reinterpret_cast<const Quad*>(lefts[i] + a_offset);
        WL_UNROLL
        for (int row = 0; row < kShareRows; ++row) left[row / 2][row % 2 + 2 * i] = tf32(rows.at[row]);
      } else {
        const Pair terms = load_pair(lefts[i] + a_offset);
        left[i / 2][i % 2] = tf32(terms.first);
        left[i / 2][i % 2 + 2] = tf32(terms.second);
      }
    }
    WL_UNROLL
    for (int i = 0; i < 4; ++i) ptx::mma_tf32(sums_[i / 2][i % 2], left[i / 2], right[i % 2]);
  }

  WL_DEVICE void multiply_one(const SharedTile& a, const SharedTile& b, int k) {
    WL_UNROLL
    for (int i = 0; i < 4 * kShareRows; ++i) {
      const int row = row_to_read(i / 4), col = left_ + 4 * member() + i % 4;
      const float left = kLeftTransposed ? *a.at(k, row) : *a.at(row, k);
      sums_[i / 8][i % 2][i % 8 / 2] +=
          left * (form == Form::right_transposed ? *b.at(col, k) : *b.at(k, col));
    }
  }

  int top_, left_, height_;
  float sums_[2][2][4] = {};
};

// The sums of eight columns from `left`. Every lane gets that of column left + lane / 4.
WL_DEVICE float column_sum(const SharedTile& tile, int rows, int left) {
  const float* column = tile.at(lane_index() % 4, left + lane_index() / 4);
  float sum = 0;
#pragma unroll 1
  for (int row = 0; row < rows; row += kTileGrain, column += kTileGrain * tile.stride) {
    sum += (column[0] + column[4 * tile.stride]) + (column[8 * tile.stride] + column[12 * tile.stride]);
  }
  return warp_reduce<4>(sum);
}

}  // namespace wl::nn
