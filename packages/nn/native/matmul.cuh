// Warp-level matrix multiplication of two tiles in shared memory, on tensor cores (TF32) or in plain f32.
//
// An mma instruction gives the same result under any permutation of rows, columns or k, as long as both
// operands use the same one. The permutation used here makes every load 8 or 16 bytes wide, and leaves each
// lane's accumulators in the layout of a ThreadFragment.
#pragma once

#include "tf32.cuh"
#include "tile.cuh"

namespace wl::nn {

// Which operand is stored transposed.
enum class Transpose {
  none,   // a[row, k] b[k, col]
  right,  // a[row, k] b[col, k]
  left,   // a[k, row] b[k, col]
};

inline constexpr int kWarpTileRows = 2 * kTileAlignment, kWarpTileCols = kTileAlignment;

// One warp's 32 by 16 tile of the result.
template <Transpose transpose>
class WarpTile {
 public:
  WL_DEVICE WarpTile() {}
  // `height` is the height of the padded result. Lanes whose rows lie past it repeat the work of other lanes.
  WL_DEVICE WarpTile(int top, int left, int height)
      : top_(top), left_(left), lower_(top + kTileAlignment < height ? kTileAlignment : 0) {}

  // This lane's first column.
  WL_DEVICE int col() const { return left_ + 4 * thread_in_group(); }

  // This lane's accumulators plus the bias. Rows from `rows` on are left out of the fragment's count.
  WL_DEVICE ThreadFragment fragment(int rows, const Vec4& bias) const {
    const int count = kLeftTransposed ? rows - first_row() : (rows - first_row() + 7) >> 3;
    ThreadFragment fragment{{bias, bias, bias, bias}, first_row(), kLeftTransposed ? 1 : 8, count, col()};
    WL_UNROLL
    for (int i = 0; i < 4 * kFragmentRows; ++i)
      fragment.sums[i / 4].at[i % 4] += sums_[i / 8][i % 2][i % 8 / 2];
    return fragment;
  }

  // Accumulates over `depth` values of k, which is a multiple of kTileAlignment.
  template <bool tensor_cores>
  WL_DEVICE void accumulate(const SharedTile& a, const SharedTile& b, int depth) {
    if constexpr (tensor_cores) {
      accumulate_tf32(a, b, depth);
    } else {
      for (int k = 0; k < depth; ++k) fma_k1(a, b, k);
    }
  }

  // The same for a grid of neighbouring tiles, which load each operand only once.
  template <bool tensor_cores, int depth, int down, int across>
  WL_DEVICE static void accumulate(WarpTile (&tiles)[down][across], const SharedTile& a,
                                   const SharedTile& b) {
    if constexpr (tensor_cores) {
      const WarpTile& first = tiles[0][0];
      const float *left = first.left_operand(a), *right = first.right_operand(b);
      const int left_step = kWarpTileRows * (kLeftTransposed ? 1 : a.stride);
      const int right_step = kWarpTileCols * (kRightTransposed ? b.stride : 1);
      WL_UNROLL
      for (int k = 0; k < depth; k += 8, left += left_k8(a), right += right_k8(b)) {
        // The compiler drops the half of a load that a tile takes from another.
        Operands<uint32_t> operands[larger(down, across)];
        WL_UNROLL
        for (int i = 0; i < larger(down, across); ++i) {
          operands[i] = rounded(
              first.load(left + i % down * left_step, right + i % across * right_step, a.stride, b.stride));
        }
        WL_UNROLL
        for (int i = 0; i < down * across; ++i)
          tiles[i / across][i % across].mma_k8(operands[i / across], operands[i % across]);
      }
    } else {
      for (int k = 0; k < depth; ++k) {
        WL_UNROLL
        for (int i = 0; i < down * across; ++i) tiles[i / across][i % across].fma_k1(a, b, k);
      }
    }
  }

 private:
  static constexpr bool kLeftTransposed = transpose == Transpose::left;
  static constexpr bool kRightTransposed = transpose == Transpose::right;

  // A lane's operands for eight values of k, in the order that a 2 by 2 grid of mma instructions takes them.
  template <class Number>
  struct Operands {
    Number left[2][4], right[2][2];
  };

  WL_DEVICE int first_row() const {
    if (kLeftTransposed) return top_ + 4 * group_id();
    // Swapping the two low bits makes neighbouring groups store to different shared-memory banks.
    return top_ + (group_id() & 4) + (group_id() & 1) * 2 + (group_id() >> 1 & 1);
  }

  WL_DEVICE int row_to_read(int i) const {
    if (kLeftTransposed) return top_ + (4 * group_id() & (lower_ + kTileAlignment - 1)) + i;
    return first_row() + i % 2 * 8 + i / 2 * lower_;
  }

  WL_DEVICE Operands<float> load(const float* left, const float* right, int a_stride, int b_stride) const {
    Operands<float> operands;
    WL_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Vec2 pair = load_vec2(right + i * (kLeftTransposed ? 4 : 1) * b_stride);
      (kRightTransposed ? operands.right[i][0] : operands.right[0][i]) = pair.first;
      (kRightTransposed ? operands.right[i][1] : operands.right[1][i]) = pair.second;
    }
    WL_UNROLL
    for (int i = 0; i < (kLeftTransposed ? 2 : kFragmentRows); ++i) {
      if constexpr (kLeftTransposed) {
        const Vec4 rows = load_vec4(left + i * 4 * a_stride);
        WL_UNROLL
        for (int row = 0; row < kFragmentRows; ++row) operands.left[row / 2][row % 2 + 2 * i] = rows.at[row];
      } else {
        const Vec2 terms = load_vec2(left + (i % 2 * 8 + i / 2 * lower_) * a_stride);
        operands.left[i / 2][i % 2] = terms.first;
        operands.left[i / 2][i % 2 + 2] = terms.second;
      }
    }
    return operands;
  }

  WL_DEVICE static Operands<uint32_t> rounded(const Operands<float>& operands) {
    Operands<uint32_t> bits;
    WL_UNROLL
    for (int i = 0; i < 8; ++i) bits.left[i / 4][i % 4] = tf32(operands.left[i / 4][i % 4]);
    WL_UNROLL
    for (int i = 0; i < 4; ++i) bits.right[i / 2][i % 2] = tf32(operands.right[i / 2][i % 2]);
    return bits;
  }

  // This lane's first operands, and the distance to those for the next eight values of k.
  WL_DEVICE static int first_k() { return kLeftTransposed ? thread_in_group() : 2 * thread_in_group(); }
  WL_DEVICE const float* left_operand(const SharedTile& a) const {
    return kLeftTransposed ? a.at(first_k(), row_to_read(0)) : a.at(row_to_read(0), first_k());
  }
  WL_DEVICE const float* right_operand(const SharedTile& b) const {
    const int col = left_ + 2 * group_id();
    return kRightTransposed ? b.at(col, first_k()) : b.at(first_k(), col);
  }
  WL_DEVICE static int left_k8(const SharedTile& a) { return kLeftTransposed ? 8 * a.stride : 8; }
  WL_DEVICE static int right_k8(const SharedTile& b) { return kRightTransposed ? 8 : 8 * b.stride; }

  // Software pipeline: the operands for the next 16 values of k load while the current 16 are multiplied.
  WL_DEVICE void accumulate_tf32(const SharedTile& a, const SharedTile& b, int depth) {
    const int a_step = left_k8(a), b_step = right_k8(b);
    const float *left = left_operand(a), *right = right_operand(b);
    Operands<float> next[2] = {load(left, right, a.stride, b.stride),
                               load(left + a_step, right + b_step, a.stride, b.stride)};
    WL_NO_UNROLL
    for (int k = 16; k < depth; k += 16) {
      left += 2 * a_step;
      right += 2 * b_step;
      WL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const Operands<uint32_t> operands = rounded(next[half]);
        next[half] = load(left + half * a_step, right + half * b_step, a.stride, b.stride);
        mma_k8(operands);
      }
    }
    mma_k8(rounded(next[0]));
    mma_k8(rounded(next[1]));
  }

  WL_DEVICE void mma_k8(const Operands<uint32_t>& operands) { mma_k8(operands, operands); }

  WL_DEVICE void mma_k8(const Operands<uint32_t>& a, const Operands<uint32_t>& b) {
    WL_UNROLL
    for (int i = 0; i < 4; ++i) ptx::mma_tf32(sums_[i / 2][i % 2], a.left[i / 2], b.right[i % 2]);
  }

  WL_DEVICE void fma_k1(const SharedTile& a, const SharedTile& b, int k) {
    WL_UNROLL
    for (int i = 0; i < 4 * kFragmentRows; ++i) {
      const int row = row_to_read(i / 4), col = left_ + 4 * thread_in_group() + i % 4;
      const float left = kLeftTransposed ? *a.at(k, row) : *a.at(row, k);
      sums_[i / 8][i % 2][i % 8 / 2] +=
          left * (transpose == Transpose::right ? *b.at(col, k) : *b.at(k, col));
    }
  }

  int top_, left_, lower_;
  float sums_[2][2][4] = {};
};

// Sums one column of a tile. `rows` is a multiple of kTileAlignment.
WL_DEVICE float column_sum(const SharedTile& tile, int rows, int col) {
  const float* column = tile.at(0, col);
  float sums[4] = {};
  WL_NO_UNROLL
  for (int row = 0; row < rows; row += kTileAlignment) {
    WL_UNROLL
    for (int i = 0; i < kTileAlignment; ++i, column += tile.stride) sums[i % 4] += *column;
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

}  // namespace wl::nn
