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
  WL_DEVICE Patch(int top, int left, int height)
      : top_(top), left_(left), lower_(top + kTileGrain < height ? kTileGrain : 0) {}

  // This lane's first column.
  WL_DEVICE int col() const { return left_ + 4 * member(); }

  // This lane's sums plus its biases, less those of rows from `rows` on.
  WL_DEVICE Share share(int rows, const Quad& bias) const {
    const int count = kLeftTransposed ? rows - first_row() : (rows - first_row() + 7) >> 3;
    Share share{{bias, bias, bias, bias}, first_row(), kLeftTransposed ? 1 : 8, count, col()};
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
  static constexpr bool kRightTransposed = form == Form::right_transposed;

  // A lane's part of eight terms, in the order that two by two mmas take them.
  template <class Number>
  struct Factors {
    Number left[2][4], right[2][2];
  };

  WL_DEVICE static int group() { return lane_index() / 4; }
  WL_DEVICE static int member() { return lane_index() % 4; }

  WL_DEVICE int first_row() const {
    if (kLeftTransposed) return top_ + 4 * group();
    // With the two low bits swapped, neighbouring groups store to different banks.
    return top_ + (group() & 4) + (group() & 1) * 2 + (group() >> 1 & 1);
  }

  WL_DEVICE int row_to_read(int i) const {
    if (kLeftTransposed) return top_ + (4 * group() & (lower_ + kTileGrain - 1)) + i;
    return first_row() + i % 2 * 8 + i / 2 * lower_;
  }

  WL_DEVICE Factors<float> load(const float* left, const float* right, int a_stride, int b_stride) const {
    Factors<float> factors;
    WL_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Pair pair = load_pair(right + i * (kLeftTransposed ? 4 : 1) * b_stride);
      (kRightTransposed ? factors.right[i][0] : factors.right[0][i]) = pair.first;
      (kRightTransposed ? factors.right[i][1] : factors.right[1][i]) = pair.second;
    }
    WL_UNROLL
    for (int i = 0; i < (kLeftTransposed ? 2 : kShareRows); ++i) {
      if constexpr (kLeftTransposed) {
        const Quad rows = load_quad(left + i * 4 * a_stride);
        WL_UNROLL
        for (int row = 0; row < kShareRows; ++row) factors.left[row / 2][row % 2 + 2 * i] = rows.at[row];
      } else {
        const Pair terms = load_pair(left + (i % 2 * 8 + i / 2 * lower_) * a_stride);
        factors.left[i / 2][i % 2] = terms.first;
        factors.left[i / 2][i % 2 + 2] = terms.second;
      }
    }
    return factors;
  }

  WL_DEVICE static Factors<uint32_t> rounded(const Factors<float>& factors) {
    Factors<uint32_t> bits;
    WL_UNROLL
    for (int i = 0; i < 8; ++i) bits.left[i / 4][i % 4] = tf32(factors.left[i / 4][i % 4]);
    WL_UNROLL
    for (int i = 0; i < 4; ++i) bits.right[i / 2][i % 2] = tf32(factors.right[i / 2][i % 2]);
    return bits;
  }

  // Sixteen terms are on their way from shared memory while the sixteen before are multiplied.
  WL_DEVICE void accumulate_tf32(const SharedTile& a, const SharedTile& b, int depth) {
    const int col = left_ + 2 * group(), term = kLeftTransposed ? member() : 2 * member();
    const int a_step = kLeftTransposed ? 8 * a.stride : 8, b_step = kRightTransposed ? 8 : 8 * b.stride;
    const float* left = kLeftTransposed ? a.at(term, row_to_read(0)) : a.at(row_to_read(0), term);
    const float* right = kRightTransposed ? b.at(col, term) : b.at(term, col);
    Factors<float> next[2] = {load(left, right, a.stride, b.stride),
                              load(left + a_step, right + b_step, a.stride, b.stride)};
#pragma unroll 1
    for (int k = 16; k < depth; k += 16) {
      left += 2 * a_step;
      right += 2 * b_step;
      WL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const Factors<uint32_t> factors = rounded(next[half]);
        next[half] = load(left + half * a_step, right + half * b_step, a.stride, b.stride);
        multiply_eight(factors);
      }
    }
    multiply_eight(rounded(next[0]));
    multiply_eight(rounded(next[1]));
  }

  WL_DEVICE void multiply_eight(const Factors<uint32_t>& factors) {
    WL_UNROLL
    for (int i = 0; i < 4; ++i) ptx::mma_tf32(sums_[i / 2][i % 2], factors.left[i / 2], factors.right[i % 2]);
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

  int top_, left_, lower_;
  float sums_[2][2][4] = {};
};

// `rows` is a multiple of kTileGrain.
WL_DEVICE float column_sum(const SharedTile& tile, int rows, int col) {
  const float* column = tile.at(0, col);
  float sums[4] = {};
#pragma unroll 1
  for (int row = 0; row < rows; row += kTileGrain) {
    WL_UNROLL
    for (int i = 0; i < kTileGrain; ++i, column += tile.stride) sums[i % 4] += *column;
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

}  // namespace wl::nn
