// Computes a rectangle of one step's result, on one CPU thread.
#pragma once

#include "filter.h"
#include "matmul.cpu.h"
#include "program.h"

namespace wl::nn {

// A Step with its addresses. `operand_b` is the weights, already transposed if needed, or, for a weight
// gradient, the gradient of the layer's output.
struct CpuStep {
  const Step& step;
  Matrix<float> input, operand_b, destination, addend, saved_output;
  float* bias;
  int window;
  bool adds;  // whether a weight gradient is added to its destination
};

// The rows and columns of the destination to compute. A weight gradient sums over the batch rows in `terms`.
struct Part {
  Range rows, cols, terms;
};

template <class R>
struct CpuTile : Matrix<float> {
  using Index = int64_t;
  using Vector = typename R::Vector;

  float* at(int64_t row, int col) const { return data + row * stride + col; }
  Vector read(const float* address, int col) const { return R::load(address, cols - col); }
  void store(int64_t row, int col, Vector lanes) const { R::store(at(row, col), lanes, cols - col); }
};

template <class R>
class CpuKernel {
 public:
  CpuKernel(const CpuStep& step, const Part& part)
      : s_(step), rows_(part.rows), cols_(part.cols), terms_(part.terms) {}

  void run() const {
    if (s_.step.kind == StepKind::dense_weight_gradient) return dense_weight_gradient();
    if (s_.step.kind == StepKind::filter_weight_gradient) return filter_weight_gradient();
    if (s_.step.kind == StepKind::pointwise) {
      pointwise();
    } else if (is_filter(s_.step.kind)) {
      filter();
    } else {
      multiply<R>({s_.input.row(rows_.begin), s_.input.stride, 1}, columns_of_b({0, s_.operand_b.rows}),
                  destination(), false);
    }
    for (int64_t row = rows_.begin; row < rows_.end; ++row) finish(row);
  }

 private:
  using Tile = CpuTile<R>;

  Matrix<float> destination() const {
    return {&s_.destination(rows_.begin, cols_.begin), rows_.size(), cols_.size(), s_.destination.stride};
  }

  Matrix<const float> columns_of_b(const Range& rows) const {
    return {&s_.operand_b(rows.begin, cols_.begin), rows.size(), cols_.size(), s_.operand_b.stride};
  }

  void add_row(float* __restrict__ sums, const float* __restrict__ terms) const {
    for (int64_t col = 0, cols = cols_.size(); col < cols; ++col) sums[col] += terms[col];
  }

  void finish(int64_t row) const {
    float* values = &s_.destination(row, cols_.begin);
    if (s_.bias) add_row(values, s_.bias + cols_.begin);
    if (s_.addend.data) add_row(values, &s_.addend(row, cols_.begin));
    const int64_t cols = cols_.size();
    with_activation(s_.step.activation, [&](auto function) {
      for (int64_t col = 0; col < cols; ++col) values[col] = function(values[col]);
    });
    if (!s_.saved_output.data) return;
    const float* outputs = &s_.saved_output(row, cols_.begin);
    with_activation(s_.step.backward_activation, [&](auto function) {
      for (int64_t col = 0; col < cols; ++col) values[col] = function.backward(outputs[col], values[col]);
    });
  }

  void pointwise() const {
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      std::memcpy(&s_.destination(row, cols_.begin), &s_.input(row, cols_.begin),
                  cols_.size() * sizeof(float));
    }
  }

  void dense_weight_gradient() const {
    const Matrix<const float> gradient = columns_of_b(terms_);
    multiply<R>({&s_.input(terms_.begin, rows_.begin), 1, s_.input.stride}, gradient, destination(), s_.adds);
    if (!s_.bias || rows_.begin != 0) return;
    if (!s_.adds) std::memset(s_.bias + cols_.begin, 0, cols_.size() * sizeof(float));
    for (int64_t row = 0; row < gradient.rows; ++row) add_row(s_.bias + cols_.begin, gradient.row(row));
  }

  void filter() const {
    const bool looks_back = s_.step.kind == StepKind::filter;
    for (int64_t first = rows_.begin / s_.window * s_.window; first < rows_.end; first += s_.window) {
      const int from = larger(rows_.begin, first) - first, to = smaller(rows_.end, first + s_.window) - first;
      const int begin = looks_back ? s_.window - to : from, end = begin + to - from;
      for (int col = cols_.begin; col < cols_.end; col += R::kLanes) {
        for (int start = begin; start < end; start += kFilterChunk) {
          const auto [row, direction, length] = WindowSlice(s_.window, start, looks_back);
          typename R::Vector sums[kFilterChunk] = {};
          correlate<Tile>({{s_.operand_b}, 0, col, static_cast<int>(s_.step.lags)},
                          {{s_.input}, first + row, col, length, direction}, sums);
          for (int i = 0; i < kFilterChunk; ++i) {
            if (start + i < end) Tile{s_.destination}.store(first + row + i * direction, col, sums[i]);
          }
        }
      }
    }
  }

  void filter_weight_gradient() const {
    const Tile destination{s_.destination};
    for (int col = cols_.begin; col < cols_.end; col += R::kLanes) {
      for (int start = rows_.begin; start < rows_.end; start += kFilterChunk) {
        typename R::Vector sums[kFilterChunk] = {};
        correlate_rows(Tile{s_.input}, Tile{s_.operand_b}, terms_.begin, terms_.end, s_.window, col, start,
                       sums);
        for (int i = 0; i < kFilterChunk; ++i) {
          if (start + i >= rows_.end) break;
          destination.store(
              start + i, col,
              s_.adds ? destination.read(destination.at(start + i, col), col) + sums[i] : sums[i]);
        }
      }
    }
  }

  const CpuStep& s_;
  const Range rows_, cols_, terms_;
};

}  // namespace wl::nn
