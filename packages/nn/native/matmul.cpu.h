// A register-blocked matrix multiplication for one CPU thread. Every output element sums over k in order, so
// the result does not depend on how the work is divided.
#pragma once

#include <warpline/views.h>

#include <cstring>

namespace wl::nn {

// The accumulators that fit an instruction set's registers: `rows` by `vectors` vectors of `lanes` floats.
template <int lanes, int rows, int vectors>
struct RegisterBlock {
  static constexpr int kLanes = lanes, kRows = rows, kVectors = vectors;
  typedef float Vector __attribute__((vector_size(lanes * sizeof(float))));

  static Vector load(const float* source, int64_t count = lanes) {
    Vector vector{};
    if (count >= lanes) [[likely]] {
      std::memcpy(&vector, source, sizeof vector);
      return vector;
    }
    float part[lanes] = {};
    std::memcpy(part, source, count * sizeof(float));
    return load(part);
  }

  static void store(float* destination, Vector vector, int64_t count = lanes) {
    if (count >= lanes) [[likely]] {
      std::memcpy(destination, &vector, sizeof vector);
      return;
    }
    float part[lanes];
    store(part, vector);
    std::memcpy(destination, part, count * sizeof(float));
  }
};

// The left operand is read one scalar at a time, so it can have any strides, including transposed ones.
struct StridedMatrix {
  const float* data;
  int64_t row_step, term_step;

  StridedMatrix from(int64_t row, int64_t term) const {
    return {data + row * row_step + term * term_step, row_step, term_step};
  }
};

template <class R, int rows, int vectors>
void multiply_block(const StridedMatrix& a, const Matrix<const float>& b, float* c, int64_t c_stride,
                    bool add) {
  typename R::Vector sums[rows][vectors];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    const int row = i / vectors, col = i % vectors * R::kLanes;
    sums[row][i % vectors] = add ? R::load(c + row * c_stride + col, b.cols - col) : typename R::Vector{};
  }
  for (int64_t k = 0; k < b.rows; ++k) {
    typename R::Vector right[vectors];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) right[v] = R::load(b.row(k) + v * R::kLanes);
#pragma GCC unroll 32
    for (int i = 0; i < rows * vectors; ++i) {
      sums[i / vectors][i % vectors] += *a.from(i / vectors, k).data * right[i % vectors];
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    const int row = i / vectors, col = i % vectors * R::kLanes;
    R::store(c + row * c_stride + col, sums[row][i % vectors], b.cols - col);
  }
}

// `b` is at most `vectors` vectors wide. Its rows must be readable up to a whole number of vectors.
template <class R, int vectors = R::kVectors>
void multiply_panel(const StridedMatrix& a, const Matrix<const float>& b, const Matrix<float>& c, bool add) {
  if constexpr (vectors > 1) {
    if (b.cols <= (vectors - 1) * R::kLanes) return multiply_panel<R, vectors - 1>(a, b, c, add);
  }
  int64_t row = 0;
  for (; row + R::kRows <= c.rows; row += R::kRows) {
    multiply_block<R, R::kRows, vectors>(a.from(row, 0), b, c.row(row), c.stride, add);
  }
  for (; row < c.rows; ++row) multiply_block<R, 1, vectors>(a.from(row, 0), b, c.row(row), c.stride, add);
}

// Computes c = a b, or c += a b if `add` is set.
template <class R>
void multiply(const StridedMatrix& a, const Matrix<const float>& b, const Matrix<float>& c, bool add) {
  constexpr int64_t kPanelCols = R::kVectors * R::kLanes, kPanelRows = 128;
  alignas(64) float packed[kPanelRows * kPanelCols];
  for (int64_t left = 0; left < b.cols; left += kPanelCols) {
    const int64_t cols = smaller(kPanelCols, b.cols - left);
    for (int64_t k = 0; k < b.rows; k += kPanelRows) {
      Matrix<const float> panel{b.row(k) + left, smaller(kPanelRows, b.rows - k), cols, b.stride};
      // Packing keeps the panel in the L1 cache, and pads a panel whose width is not a whole number of
      // vectors.
      if (cols % R::kLanes != 0 || (c.rows > 2 * R::kRows && b.stride > kPanelCols)) {
        for (int64_t row = 0; row < panel.rows; ++row) {
          for (int64_t col = 0; col < cols; col += R::kLanes) {
            R::store(packed + row * kPanelCols + col, R::load(panel.row(row) + col, cols - col));
          }
        }
        panel = {packed, panel.rows, cols, kPanelCols};
      }
      multiply_panel<R>(a.from(0, k), panel, {c.data + left, c.rows, cols, c.stride}, add || k > 0);
    }
  }
}

}  // namespace wl::nn
