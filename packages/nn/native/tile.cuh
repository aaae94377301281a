// Matrices as kernels see them: in shared or global memory, four columns at a time.
#pragma once

#include <warpline/collectives.cuh>
#include <warpline/ptx.cuh>

#include "filter.h"
#include "program.h"

namespace wl::nn {

struct __align__(16) Quad {
  float at[4];

  WL_HD Quad operator*(const Quad& other) const {
    return {{at[0] * other.at[0], at[1] * other.at[1], at[2] * other.at[2], at[3] * other.at[3]}};
  }
  WL_HD void operator+=(const Quad& other) {
    WL_UNROLL
    for (int i = 0; i < 4; ++i) at[i] += other.at[i];
  }
};

WL_DEVICE Quad load_quad(const float* address) {
  const float4 value = *reinterpret_cast<const float4*>(address);
  return {{value.x, value.y, value.z, value.w}};
}

WL_DEVICE void store_quad(float* address, const Quad& quad) {
  *reinterpret_cast<float4*>(address) = make_float4(quad.at[0], quad.at[1], quad.at[2], quad.at[3]);
}

// A thread's share of a result: the same four columns of up to four evenly spaced rows.
inline constexpr int kShareRows = kFilterSpan;

struct Share {
  Quad sums[kShareRows];
  int row, row_step, count, col;

  WL_DEVICE int row_of(int i) const { return row + i * row_step; }
};

// In shared memory, rows and columns are padded to a multiple of this.
inline constexpr int kTileGrain = 16;

WL_HD constexpr int padded(int length) {
  return (length + kTileGrain - 1) & -kTileGrain;
}

// Strides at which the loads of product.cuh meet no bank conflict.
WL_HD constexpr int activation_stride(int cols) {
  return padded(cols) + 8;
}

WL_HD constexpr int weight_stride(int cols) {
  return padded(cols) + 4;
}

struct SharedTile {
  using Index = int;
  using Lanes = Quad;

  int offset = kAbsent, stride = 0;

  WL_HD explicit operator bool() const { return offset != kAbsent; }
  WL_DEVICE float* at(int row, int col) const {
    return ptx::dynamic_shared<float>() + (offset + row * stride + col);
  }
  WL_DEVICE Quad read(const float* address, int) const { return load_quad(address); }

  WL_DEVICE void store(const Share& share) const {
    float* first = at(share.row, share.col);
    WL_UNROLL
    for (int i = 0; i < kShareRows; ++i) {
      if (i < share.count) store_quad(first + i * share.row_step * stride, share.sums[i]);
    }
  }
};

// Columns past the last read as zero, and are not written.
struct GlobalTile {
  using Index = int64_t;
  using Lanes = Quad;

  float* data = nullptr;
  int64_t stride = 0;
  int cols = 0;
  bool aligned = false;

  static GlobalTile of(const float* data, int64_t cols, int64_t stride) {
    const bool aligned = is_aligned(data, sizeof(Quad)) && cols % 4 == 0 && stride % 4 == 0;
    return {const_cast<float*>(data), stride, static_cast<int>(cols), aligned};
  }
  static GlobalTile of(const Matrix<float>& matrix) { return of(matrix.data, matrix.cols, matrix.stride); }

  WL_HD explicit operator bool() const { return data != nullptr; }
  WL_HD float* at(int64_t row, int col) const { return data + row * stride + col; }
  WL_HD GlobalTile moved(int64_t floats) const {
    return {data ? data + floats : data, stride, cols, aligned};
  }
  WL_HD GlobalTile from_row(int64_t row) const { return moved(row * stride); }

  WL_DEVICE Quad read(const float* address, int col) const {
    if (aligned && col < cols) return load_quad(address);
    Quad quad;
    WL_UNROLL
    for (int i = 0; i < 4; ++i) quad.at[i] = col + i < cols ? address[i] : 0;
    return quad;
  }

  // Leaves out rows from `rows` on.
  WL_DEVICE void store(const Share& share, int rows = INT32_MAX) const {
    if (share.col >= cols) return;
    float* first = at(share.row, share.col);
    const int64_t step = share.row_step * stride;
    if (aligned) {
      WL_UNROLL
      for (int i = 0; i < kShareRows; ++i) {
        if (i < share.count && share.row_of(i) < rows) store_quad(first + i * step, share.sums[i]);
      }
      return;
    }
    WL_UNROLL
    for (int i = 0; i < kShareRows; ++i) {
      const int width = i < share.count && share.row_of(i) < rows ? cols - share.col : 0;
      WL_UNROLL
      for (int j = 0; j < 4; ++j) {
        if (j < width) first[i * step + j] = share.sums[i].at[j];
      }
    }
  }
};

// A tile's elements at a share's places, and zeros past its count.
template <class Tile>
WL_DEVICE void load_share(const Tile& tile, const Share& share, Quad (&quads)[kShareRows]) {
  Cursor<Tile> rows(tile, share.row, share.col, share.count, share.row_step);
  WL_UNROLL
  for (Quad& quad : quads) quad = rows.next();
}

template <class Tile>
WL_DEVICE void add_tile(const Tile& tile, Share& share) {
  Quad terms[kShareRows];
  load_share(tile, share, terms);
  WL_UNROLL
  for (int i = 0; i < kShareRows; ++i) share.sums[i] += terms[i];
}

template <class Function>
WL_DEVICE void activate(const Function& function, Share& share) {
  WL_UNROLL
  for (int i = 0; i < 4 * kShareRows; ++i)
    share.sums[i / 4].at[i % 4] = function(share.sums[i / 4].at[i % 4]);
}

template <class Function>
WL_DEVICE void apply_slope(const Function& function, const Quad (&outputs)[kShareRows], Share& share) {
  WL_UNROLL
  for (int i = 0; i < 4 * kShareRows; ++i) {
    float& gradient = share.sums[i / 4].at[i % 4];
    gradient = function.back(outputs[i / 4].at[i % 4], gradient);
  }
}

// What every step does to its sums: see Step. A product adds the bias itself.
template <class Tile>
struct Epilogue {
  Tile bias, addend, gate;
  Activation activation, gate_activation;

  WL_DEVICE Quad bias_at(int col) const { return bias ? bias.read(bias.at(0, col), col) : Quad{}; }

  WL_DEVICE void operator()(Share& share) const {
    if (addend) add_tile(addend, share);
    with_activation(activation, [&](auto function) { activate(function, share); });
    if (!gate) return;
    Quad outputs[kShareRows];
    load_share(gate, share, outputs);
    with_activation(gate_activation, [&](auto function) { apply_slope(function, outputs, share); });
  }
};

// `rows` by `cols` of a global matrix, to go into a larger shared tile whose rest becomes zero.
struct TileCopy {
  const float* source;
  int64_t stride;
  int rows, cols;
  SharedTile target;
  int target_rows, target_cols;
};

template <int threads, int floats>
WL_DEVICE void start_copy_by(const TileCopy& copy) {
  // Sixteen lanes a row: half a warp reads 256 bytes in a piece, and no thread has to divide.
  constexpr int kAcross = 16, kDown = threads / kAcross, kTurns = floats;
  const int first_row = threadIdx.x % threads / kAcross;
  if (first_row >= copy.target_rows) return;
#pragma unroll 1
  for (int col = threadIdx.x % kAcross * floats; col < copy.target_cols; col += kAcross * floats) {
    const float* source = copy.source + first_row * copy.stride + col;
    float* target = copy.target.at(first_row, col);
    const int valid_rows = col < copy.cols ? copy.rows : 0;
#pragma unroll 1
    for (int row = first_row; row < copy.target_rows; row += kDown * kTurns) {
      WL_UNROLL
      for (int turn = 0; turn < kTurns; ++turn) {
        const int next = row + turn * kDown;
        if (next < copy.target_rows) ptx::copy_async<floats * 4>(target, source, next < valid_rows);
        source += kDown * copy.stride;
        target += kDown * copy.target.stride;
      }
    }
  }
}

// Called by `threads` consecutive threads.
template <int threads>
WL_DEVICE void start_copy(const TileCopy& copy, bool aligned) {
  if (aligned) {
    start_copy_by<threads, 4>(copy);
  } else {
    start_copy_by<threads, 1>(copy);
  }
}

}  // namespace wl::nn
