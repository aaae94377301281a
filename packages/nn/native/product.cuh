// One warp's patch of a product of two shared tiles, on tensor cores or in plain f32.
//
// An mma does not care which row, column or term is called which, as long as its operands agree. They are
// numbered here so that every load is 8 bytes, and each lane ends with four neighbouring columns.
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

template <Form form>
class Patch {
 public:
  static constexpr int kQuads = 4;

  // `rows` is the padded height of the result. A patch that has only its upper half computes that twice.
  WL_DEVICE Patch(int top, int left, int rows)
      : top_(top), left_(left), lower_(top + kTileGrain < rows ? kTileGrain : 0) {}

  // Where this lane's quads belong.
  WL_DEVICE bool has(int quad) const { return quad < 2 || lower_ != 0; }
  WL_DEVICE int col() const { return left_ + 4 * member(); }
  WL_DEVICE int row(int quad) const {
    const int half = top_ + quad / 2 * lower_;
    if (form == Form::left_transposed) return half + 2 * group() + quad % 2;
    // With the two low bits swapped, neighbouring groups store to different banks.
    return half + (group() & 4) + (group() & 1) * 2 + (group() >> 1 & 1) + quad % 2 * 8;
  }

  WL_DEVICE Quad sums(int quad) const {
    const auto& half = sums_[quad / 2];
    const int first = quad % 2 * 2;
    return {{half[0][first], half[1][first], half[0][first + 1], half[1][first + 1]}};
  }

  // `depth` is a multiple of kTileGrain.
  template <bool tensor_cores>
  WL_DEVICE void accumulate(const SharedTile& a, const SharedTile& b, int depth) {
    if constexpr (tensor_cores) {
      for (int k = 0; k < depth; k += 16) {
        multiply_eight(a, b, k);
        multiply_eight(a, b, k + 8);
      }
    } else {
      for (int k = 0; k < depth; ++k) multiply_one(a, b, k);
    }
  }

 private:
  WL_DEVICE static int group() { return lane_index() / 4; }
  WL_DEVICE static int member() { return lane_index() % 4; }

  WL_DEVICE void load_right(const SharedTile& b, int k, uint32_t (&fragments)[2][2]) const {
    const int col = left_ + 2 * group();
    WL_UNROLL
    for (int i = 0; i < 2; ++i) {
      if constexpr (form == Form::right_transposed) {
        const Pair terms = load_pair(b.at(col + i, 2 * member()) + k);
        fragments[i][0] = ptx::to_tf32(terms.first);
        fragments[i][1] = ptx::to_tf32(terms.second);
      } else {
        const int term = form == Form::plain ? 2 * member() + i : member() + 4 * i;
        const Pair cols = load_pair(b.at(term, col) + k * b.stride);
        fragments[0][i] = ptx::to_tf32(cols.first);
        fragments[1][i] = ptx::to_tf32(cols.second);
      }
    }
  }

  WL_DEVICE void load_left(const SharedTile& a, int k, int half, uint32_t (&fragment)[4]) const {
    WL_UNROLL
    for (int i = 0; i < 2; ++i) {
      if constexpr (form == Form::left_transposed) {
        const Pair rows = load_pair(a.at(member() + 4 * i, row(2 * half)) + k * a.stride);
        fragment[2 * i] = ptx::to_tf32(rows.first);
        fragment[2 * i + 1] = ptx::to_tf32(rows.second);
      } else {
        const Pair terms = load_pair(a.at(row(2 * half + i), 2 * member()) + k);
        fragment[i] = ptx::to_tf32(terms.first);
        fragment[i + 2] = ptx::to_tf32(terms.second);
      }
    }
  }

  WL_DEVICE void multiply_eight(const SharedTile& a, const SharedTile& b, int k) {
    uint32_t left[4], right[2][2];
    load_right(b, k, right);
    WL_UNROLL
    for (int half = 0; half < 2; ++half) {
      load_left(a, k, half, left);
      ptx::mma_tf32(sums_[half][0], left, right[0]);
      ptx::mma_tf32(sums_[half][1], left, right[1]);
    }
  }

  WL_DEVICE void multiply_one(const SharedTile& a, const SharedTile& b, int k) {
    WL_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      const float left = form == Form::left_transposed ? *a.at(k, row(quad)) : *a.at(row(quad), k);
      WL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float right = form == Form::right_transposed ? *b.at(col() + i, k) : *b.at(k, col() + i);
        sums_[quad / 2][i % 2][quad % 2 * 2 + i / 2] += left * right;
      }
    }
  }

  int top_, left_, lower_;
  float sums_[2][2][4] = {};
};

// The sums of eight columns from `left`. Every lane gets that of column left + lane / 4.
WL_DEVICE float column_sum(const SharedTile& tile, int rows, int left) {
  const float* column = tile.at(lane_index() % 4, left + lane_index() / 4);
  float sum = 0;
  for (int row = 0; row < rows; row += kTileGrain, column += kTileGrain * tile.stride) {
    sum += (column[0] + column[4 * tile.stride]) + (column[8 * tile.stride] + column[12 * tile.stride]);
  }
  return warp_reduce<4>(sum);
}

}  // namespace wl::nn
