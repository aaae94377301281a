// Matrices as kernels see them: in shared or global memory, four columns at a time.
#pragma once

#include <warpline/collectives.cuh>
#include <warpline/ptx.cuh>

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

// Columns are padded with zeros to a multiple of kTileGrain, and so are rows.
inline constexpr int kTileGrain = 16;

WL_HD constexpr int padded(int64_t length) {
  return static_cast<int>((length + kTileGrain - 1) / kTileGrain * kTileGrain);
}

// Strides at which the loads of product.cuh meet no bank conflict.
WL_HD constexpr int activation_stride(int64_t cols) {
  return padded(cols) + 8;
}

WL_HD constexpr int weight_stride(int64_t cols) {
  return padded(cols) + 4;
}

struct SharedTile {
  using Index = int;
  using Lanes = Quad;

  int offset = kAbsent, stride = 0;

  WL_HD explicit operator bool() const { return offset != kAbsent; }
  WL_DEVICE float* at(int row, int col) const {
    return ptx::dynamic_shared<float>() + offset + row * stride + col;
  }
  WL_DEVICE Quad load(int row, int col) const { return *reinterpret_cast<const Quad*>(at(row, col)); }
  WL_DEVICE void store(int row, int col, const Quad& quad) const {
    *reinterpret_cast<Quad*>(at(row, col)) = quad;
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

  WL_HD static GlobalTile of(const float* data, int64_t cols, int64_t stride) {
    const bool aligned = is_aligned(data, sizeof(Quad)) && cols % 4 == 0 && stride % 4 == 0;
    return {const_cast<float*>(data), stride, static_cast<int>(cols), aligned};
  }
  WL_HD static GlobalTile of(const Matrix<float>& matrix) {
    return of(matrix.data, matrix.cols, matrix.stride);
  }

  WL_HD explicit operator bool() const { return data != nullptr; }
  WL_HD float* at(int64_t row, int col) const { return data + row * stride + col; }

  WL_DEVICE Quad load(int64_t row, int col) const {
    if (aligned && col < cols) return *reinterpret_cast<const Quad*>(at(row, col));
    Quad quad;
    WL_UNROLL
    for (int i = 0; i < 4; ++i) quad.at[i] = col + i < cols ? *at(row, col + i) : 0;
    return quad;
  }

  WL_DEVICE void store(int64_t row, int col, const Quad& quad) const {
    if (aligned) {
      if (col < cols) *reinterpret_cast<Quad*>(at(row, col)) = quad;
      return;
    }
    WL_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (col + i < cols) *at(row, col + i) = quad.at[i];
    }
  }
};

// What every step does to its sums: see Step.
template <class Tile>
struct Epilogue {
  Tile bias, addend, gate;
  Activation activation, gate_activation;

  WL_DEVICE Quad operator()(Quad sums, typename Tile::Index row, int col) const {
    if (bias) sums += bias.load(0, col);
    if (addend) sums += addend.load(row, col);
    activate(activation, sums.at, 4);
    if (gate) apply_slope(gate_activation, gate.load(row, col).at, sums.at, 4);
    return sums;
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
  constexpr int kAcross = 16, kDown = threads / kAcross;
  const int first_row = threadIdx.x / kAcross;
  for (int col = threadIdx.x % kAcross * floats; col < copy.target_cols; col += kAcross * floats) {
    const float* source = copy.source + first_row * copy.stride + col;
    float* target = copy.target.at(first_row, col);
    const int valid_rows = col < copy.cols ? copy.rows : 0;
    for (int row = first_row; row < copy.target_rows; row += kDown) {
      ptx::copy_async<floats * 4>(target, source, row < valid_rows);
      source += kDown * copy.stride;
      target += kDown * copy.target.stride;
    }
  }
}

template <int threads>
WL_DEVICE void start_copy(const TileCopy& copy, bool aligned) {
  if (aligned) {
    start_copy_by<threads, 4>(copy);
  } else {
    start_copy_by<threads, 1>(copy);
  }
}

}  // namespace wl::nn
