// Packed matrices: copies in the order and the precision in which tensor cores read them, so that a product
// loads its operands as long runs of bytes, whatever the width, stride and alignment of the originals.
//
// A packed matrix has lines, which are the original's rows or, if it is transposed, its columns. Both axes
// are padded with zeros to a multiple of kPackedAlignment. It is cut into square blocks whose lines have 128
// bytes, and each block into core matrices of 8 lines of 16 bytes. Both lie in row-major order.
//
// A TF32 copy holds each value times kTf32Scale, ready for the tensor cores to truncate. Other readers divide
// by that, and so get the f32 value back.
#pragma once

#include <warpline/numeric.h>
#include <warpline/collectives.cuh>
#include <warpline/ptx.cuh>

#include "packed.h"
#include "tf32.cuh"

namespace wl::nn {

inline constexpr int kLineBytes = 128, kCoreBytes = 128, kLineGroupBytes = 8 * kLineBytes;

// The elements are bf16, or float for TF32.
template <class T>
inline constexpr int kBlockSize = kLineBytes / sizeof(T);
template <class T>
inline constexpr int kBlockBytes = kBlockSize<T>* kLineBytes;

WL_DEVICE float low_bf16(uint32_t word) {
  return __uint_as_float(word << 16);
}

WL_DEVICE float high_bf16(uint32_t word) {
  return __uint_as_float(word & 0xffff0000);
}

struct PackedMatrix {
  uint8_t* data;
  int64_t stride, member_stride;  // in bytes; `stride` leads from one block to the one below it

  static PackedMatrix of(uint8_t* data, int64_t line_length, int64_t member_stride) {
    return {data, ceil_div(line_length, kPackedAlignment) * kPackedAlignment * kLineBytes, member_stride};
  }

  WL_HD explicit operator bool() const { return data != nullptr; }

  // Offsets add up, as long as the lines or the positions that are added have no bits in common.
  template <class T>
  WL_DEVICE int64_t offset(uint64_t line, uint64_t position) const {
    const uint64_t byte = position * sizeof(T);
    return line / kBlockSize<T> * stride + byte / kLineBytes * kBlockBytes<T> +
           line % kBlockSize<T> / 8 * kLineGroupBytes + byte % kLineBytes / 16 * kCoreBytes + line % 8 * 16 +
           byte % 16;
  }

  template <class T>
  WL_DEVICE uint8_t* at(int64_t line, int64_t position) const {
    return data + blockIdx.y * member_stride + offset<T>(line, position);
  }
};

// An f32 matrix in row-major order.
struct PlainMatrix {
  float* data;
  int64_t stride, member_stride;

  WL_HD explicit operator bool() const { return data != nullptr; }
  WL_DEVICE float* at(int64_t row, int col) const {
    return data + blockIdx.y * member_stride + row * stride + col;
  }
};

// One word for each lane of each patch of a matrix, whose bits say which of the lane's values are positive.
struct SignMatrix {
  uint32_t* words;
  int64_t member_stride;

  WL_HD explicit operator bool() const { return words != nullptr; }
};

// Values in the layout of tensor core accumulators: a warp's 16 by 64 are 8 results of mma_tf32 side by side.
using PatchValues = float[8][4];

// The place of a warp's values in a matrix.
class Patch {
 public:
  static constexpr int kRows = 16, kCols = 64;

  WL_DEVICE Patch(int64_t top, int left, int64_t rows, int cols)
      : row_(top + lane_index() / 4),
        col_(left + lane_index() % 4 * 2),
        rows_left_(static_cast<int>(smaller<int64_t>(rows - row_, kRows))),
        cols_left_(cols - col_),
        number_(top / kRows * ((cols + kCols - 1u) / kCols) + left / kCols),
        is_whole_(top + kRows <= rows && left + kCols <= cols) {}

  // What lies outside the matrix reads as zero.
  WL_DEVICE void load(const PlainMatrix& matrix, PatchValues& values) const {
    const float* const rows[2] = {matrix.at(row_, col_), matrix.at(row_ + 8, col_)};
    if (has_aligned_pairs(matrix)) {
      return for_each_pair(values,
                           [&](int row, int col, float* pair) { load_pair(rows[row / 8] + col, pair); });
    }
    for_each(values, [&](int row, int col, float& value) { value = has(row, col) ? rows[row / 8][col] : 0; });
  }

  WL_DEVICE void store(const PlainMatrix& matrix, PatchValues& values) const {
    float* const rows[2] = {matrix.at(row_, col_), matrix.at(row_ + 8, col_)};
    if (has_aligned_pairs(matrix)) {
      return for_each_pair(values, [&](int row, int col, const float* pair) {
        *reinterpret_cast<float2*>(rows[row / 8] + col) = make_float2(pair[0], pair[1]);
      });
    }
    for_each(values, [&](int row, int col, float value) {
      if (has(row, col)) rows[row / 8][col] = value;
    });
  }

  template <class T>
  WL_DEVICE void unpack(const PackedMatrix& matrix, PatchValues& values) const {
    const uint8_t* first = matrix.at<T>(row_, col_);
    for_each_pair(values, [&](int row, int col, float* pair) {
      const uint8_t* source = first + matrix.offset<T>(row, col);
      if constexpr (std::is_same_v<T, bf16>) {
        const uint32_t word = *reinterpret_cast<const uint32_t*>(source);
        pair[0] = low_bf16(word);
        pair[1] = high_bf16(word);
      } else {
        load_pair(source, pair);
        pair[0] *= 1 / kTf32Scale;
        pair[1] *= 1 / kTf32Scale;
      }
    });
  }

  // The values outside the matrix must be zeros. Each store of a warp fills whole core matrices.
  template <class T, bool transposed>
  WL_DEVICE void pack(const PackedMatrix& matrix, PatchValues& values) const {
    const int odd = row_ % 2;
    uint8_t* first = transposed ? matrix.at<T>(col_ + odd, row_ - odd) : matrix.at<T>(row_, col_);
    for_each_pair(values, [&](int row, int col, const float* pair) {
      float low = pair[0], high = pair[1];
      if (transposed) {
        // The lanes of two neighbouring rows transpose their 2 by 2 values.
        const float received = __shfl_xor_sync(kAllLanes, odd ? low : high, 4);
        low = odd ? received : low;
        high = odd ? high : received;
      }
      uint8_t* target = first + (transposed ? matrix.offset<T>(col, row) : matrix.offset<T>(row, col));
      if constexpr (std::is_same_v<T, bf16>) {
        *reinterpret_cast<uint32_t*>(target) = ptx::pack_bf16(low, high);
      } else {
        *reinterpret_cast<float2*>(target) = make_float2(low * kTf32Scale, high * kTf32Scale);
      }
    });
  }

  WL_DEVICE void store_signs(const SignMatrix& matrix, const PatchValues& values) const {
    uint32_t word = 0;
    WL_UNROLL
    for (int i = 0; i < 32; ++i) word |= values[i / 4][i % 4] > 0 ? 1u << i : 0;
    sign_word(matrix) = word;
  }

  // Gives 1 for a positive value, and otherwise 0.
  WL_DEVICE void load_signs(const SignMatrix& matrix, PatchValues& values) const {
    const uint32_t word = sign_word(matrix);
    WL_UNROLL
    for (int i = 0; i < 32; ++i) values[i / 4][i % 4] = word & 1u << i ? 1.f : 0.f;
  }

  WL_DEVICE uint32_t& sign_word(const SignMatrix& matrix) const {
    return matrix.words[blockIdx.y * matrix.member_stride + int64_t{number_} * kWarp + lane_index()];
  }

  WL_DEVICE void clear_padding(PatchValues& values) const {
    if (is_whole_) return;
    for_each(values, [&](int row, int col, float& value) { value = has(row, col) ? value : 0; });
  }

  // Calls work(row, col, value), where the row and the column count from this lane's first.
  template <class Work>
  WL_DEVICE static void for_each(PatchValues& values, const Work& work) {
    WL_UNROLL
    for (int i = 0; i < 32; ++i) work(i % 4 / 2 * 8, i / 4 * 8 + i % 2, values[i / 4][i % 4]);
  }

 private:
  template <class Work>
  WL_DEVICE static void for_each_pair(PatchValues& values, const Work& work) {
    WL_UNROLL
    for (int i = 0; i < 16; ++i) work(i % 2 * 8, i / 2 * 8, &values[i / 2][i % 2 * 2]);
  }

  WL_DEVICE static void load_pair(const void* source, float* pair) {
    const float2 loaded = *static_cast<const float2*>(source);
    pair[0] = loaded.x;
    pair[1] = loaded.y;
  }

  WL_DEVICE bool has(int row, int col) const { return row < rows_left_ && col < cols_left_; }
  WL_DEVICE bool has_aligned_pairs(const PlainMatrix& matrix) const {
    return is_whole_ && is_aligned(matrix.at(0, 0), 8) && matrix.stride % 2 == 0;
  }

  int64_t row_;
  int col_, rows_left_, cols_left_;
  unsigned number_;
  bool is_whole_;
};

}  // namespace wl::nn
