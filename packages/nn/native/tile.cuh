// Matrix tiles in shared and global memory, which kernels access as vectors of four floats.
#pragma once

#include <warpline/collectives.cuh>
#include <warpline/ptx.cuh>

#include "filter.h"
#include "program.h"

namespace wl::nn {

struct __align__(16) Vec4 {
  float at[4];

  WL_HD Vec4 operator*(const Vec4& other) const {
    return {{at[0] * other.at[0], at[1] * other.at[1], at[2] * other.at[2], at[3] * other.at[3]}};
  }
  WL_HD void operator+=(const Vec4& other) {
    WL_UNROLL
    for (int i = 0; i < 4; ++i) at[i] += other.at[i];
  }
};

WL_DEVICE Vec4 load_vec4(const float* address) {
  const float4 value = *reinterpret_cast<const float4*>(address);
  return {{value.x, value.y, value.z, value.w}};
}

WL_DEVICE void store_vec4(float* address, const Vec4& vec) {
  *reinterpret_cast<float4*>(address) = make_float4(vec.at[0], vec.at[1], vec.at[2], vec.at[3]);
}

// One thread's accumulators: the same four columns of up to four evenly spaced rows of a result.
inline constexpr int kFragmentRows = kFilterChunk;

struct ThreadFragment {
  Vec4 sums[kFragmentRows];
  int row, row_step, count, col;

  WL_DEVICE int row_of(int i) const { return row + i * row_step; }
};

// In shared memory, rows and columns are padded to a multiple of this.
inline constexpr int kTileAlignment = 16;

WL_HD constexpr int padded(int length) {
  return (length + kTileAlignment - 1) & -kTileAlignment;
}

// These strides keep the loads in matmul.cuh free of shared-memory bank conflicts.
WL_HD constexpr int activation_stride(int cols) {
  return padded(cols) + 8;
}

WL_HD constexpr int weight_stride(int cols) {
  return padded(cols) + 4;
}

struct SharedTile {
  using Index = int;
  using Vector = Vec4;

  int offset = kAbsent, stride = 0;

  WL_HD explicit operator bool() const { return offset != kAbsent; }
  WL_DEVICE float* at(int row, int col) const {
    return ptx::dynamic_shared<float>() + (offset + row * stride + col);
  }
  WL_DEVICE Vec4 read(const float* address, int) const { return load_vec4(address); }

  WL_DEVICE void store(const ThreadFragment& fragment) const {
    float* first = at(fragment.row, fragment.col);
    WL_UNROLL
    for (int i = 0; i < kFragmentRows; ++i) {
      if (i < fragment.count) store_vec4(first + i * fragment.row_step * stride, fragment.sums[i]);
    }
  }
};

// A matrix in global memory. Columns past the last one read as zero and are never written.
struct GlobalTile {
  using Index = int64_t;
  using Vector = Vec4;

  float* data = nullptr;
  int64_t stride = 0;
  int cols = 0;
  bool aligned = false;

  static GlobalTile of(const float* data, int64_t cols, int64_t stride) {
    const bool aligned = is_aligned(data, sizeof(Vec4)) && cols % 4 == 0 && stride % 4 == 0;
    return {const_cast<float*>(data), stride, static_cast<int>(cols), aligned};
  }
  static GlobalTile of(const Matrix<float>& matrix) { return of(matrix.data, matrix.cols, matrix.stride); }
  // The first member's matrix. It counts as aligned only if every member's is.
  static GlobalTile of(const Program& program, int matrix) {
    GlobalTile tile = of(program.matrix(matrix));
    tile.aligned &= program.member_stride(matrix) % 4 == 0;
    return tile;
  }

  WL_HD explicit operator bool() const { return data != nullptr; }
  WL_HD float* at(int64_t row, int col) const { return data + row * stride + col; }
  WL_HD GlobalTile moved(int64_t floats) const {
    return {data ? data + floats : data, stride, cols, aligned};
  }
  WL_HD GlobalTile from_row(int64_t row) const { return moved(row * stride); }

  WL_DEVICE Vec4 read(const float* address, int col) const {
    if (aligned && col < cols) return load_vec4(address);
    Vec4 vec;
    WL_UNROLL
    for (int i = 0; i < 4; ++i) vec.at[i] = col + i < cols ? address[i] : 0;
    return vec;
  }

  // Skips the rows from `rows` on.
  WL_DEVICE void store(const ThreadFragment& fragment, int rows = INT32_MAX) const {
    if (fragment.col >= cols) return;
    float* first = at(fragment.row, fragment.col);
    const int64_t step = fragment.row_step * stride;
    if (aligned) {
      WL_UNROLL
      for (int i = 0; i < kFragmentRows; ++i) {
        if (i < fragment.count && fragment.row_of(i) < rows) store_vec4(first + i * step, fragment.sums[i]);
      }
      return;
    }
    WL_UNROLL
    for (int i = 0; i < kFragmentRows; ++i) {
      const int width = i < fragment.count && fragment.row_of(i) < rows ? cols - fragment.col : 0;
      WL_UNROLL
      for (int j = 0; j < 4; ++j) {
        if (j < width) first[i * step + j] = fragment.sums[i].at[j];
      }
    }
  }
};

// Loads the elements of a tile at a fragment's positions, with zeros for rows past its count.
template <class Tile>
WL_DEVICE void load_fragment(const Tile& tile, const ThreadFragment& fragment, Vec4 (&vecs)[kFragmentRows]) {
  RowIterator<Tile> rows(tile, fragment.row, fragment.col, fragment.count, fragment.row_step);
  WL_UNROLL
  for (Vec4& vec : vecs) vec = rows.next();
}

template <class Tile>
WL_DEVICE void add_tile(const Tile& tile, ThreadFragment& fragment) {
  Vec4 terms[kFragmentRows];
  load_fragment(tile, fragment, terms);
  WL_UNROLL
  for (int i = 0; i < kFragmentRows; ++i) fragment.sums[i] += terms[i];
}

template <class Function>
WL_DEVICE void activate(const Function& function, ThreadFragment& fragment) {
  WL_UNROLL
  for (int i = 0; i < 4 * kFragmentRows; ++i)
    fragment.sums[i / 4].at[i % 4] = function(fragment.sums[i / 4].at[i % 4]);
}

template <class Function>
WL_DEVICE void apply_derivative(const Function& function, const Vec4 (&outputs)[kFragmentRows],
                                ThreadFragment& fragment) {
  WL_UNROLL
  for (int i = 0; i < 4 * kFragmentRows; ++i) {
    float& gradient = fragment.sums[i / 4].at[i % 4];
    gradient = function.backward(outputs[i / 4].at[i % 4], gradient);
  }
}

// What every step applies to its accumulators; see Step. The matrix multiplications add the bias themselves.
template <class Tile>
struct Epilogue {
  Tile bias, addend, saved_output;
  Activation activation, backward_activation;

  WL_DEVICE Vec4 bias_at(int col) const { return bias ? bias.read(bias.at(0, col), col) : Vec4{}; }

  WL_DEVICE void operator()(ThreadFragment& fragment) const {
    if (addend) add_tile(addend, fragment);
    with_activation(activation, [&](auto function) { activate(function, fragment); });
    if (!saved_output) return;
    Vec4 outputs[kFragmentRows];
    load_fragment(saved_output, fragment, outputs);
    with_activation(backward_activation,
                    [&](auto function) { apply_derivative(function, outputs, fragment); });
  }
};

// A copy of `rows` by `cols` floats from global memory into a larger shared tile, whose remainder is zeroed.
struct TileCopy {
  const float* source;
  int64_t stride;
  int rows, cols;
  SharedTile destination;
  int padded_rows, padded_cols;
};

template <int threads, int floats>
WL_DEVICE void start_copy_by(const TileCopy& copy) {
  // With sixteen lanes per row, a half-warp reads up to 256 contiguous bytes, and no thread needs a division.
  constexpr int kLanesPerRow = 16, kRowsPerIteration = threads / kLanesPerRow, kIterations = floats;
  const int first_row = threadIdx.x % threads / kLanesPerRow;
  if (first_row >= copy.padded_rows) return;
  WL_NO_UNROLL
  for (int col = threadIdx.x % kLanesPerRow * floats; col < copy.padded_cols; col += kLanesPerRow * floats) {
    const float* source = copy.source + first_row * copy.stride + col;
    float* destination = copy.destination.at(first_row, col);
    const int valid_rows = col < copy.cols ? copy.rows : 0;
    WL_NO_UNROLL
    for (int row = first_row; row < copy.padded_rows; row += kRowsPerIteration * kIterations) {
      WL_UNROLL
      for (int iteration = 0; iteration < kIterations; ++iteration) {
        const int next = row + iteration * kRowsPerIteration;
        if (next < copy.padded_rows) ptx::copy_async<floats * 4>(destination, source, next < valid_rows);
        source += kRowsPerIteration * copy.stride;
        destination += kRowsPerIteration * copy.destination.stride;
      }
    }
  }
}

// Starts an asynchronous copy. `threads` consecutive threads must call it together.
template <int threads>
WL_DEVICE void start_copy(const TileCopy& copy, bool aligned) {
  if (aligned) {
    start_copy_by<threads, 4>(copy);
  } else {
    start_copy_by<threads, 1>(copy);
  }
}

}  // namespace wl::nn
