// Part of one step, on one thread.
#pragma once

#include "filter.h"
#include "product.cpu.h"
#include "program.h"

namespace wl::nn {

// A Step's matrices. `other` is its weights, already transposed if need be, or a weight gradient's g.
struct CpuStep {
  const Step& step;
  Matrix<float> input, other, target, addend, gate;
  float* bias;
  int window;
  bool adds;  // a weight gradient adds to what its target holds
};

// Rows and columns of a step's target; for a weight gradient, also which of the batch's rows to sum.
struct Part {
  Range rows, cols, terms;
};

template <class R>
struct CpuTile : Matrix<float> {
  using Index = int64_t;
  using Lanes = typename R::Vector;

  float* at(int64_t row, int col) const { return data + row * stride + col; }
  Lanes read(const float* address, int col) const { return R::load(address, cols - col); }
  void store(int64_t row, int col, Lanes lanes) const { R::store(at(row, col), lanes, cols - col); }
};

template <class R>
class CpuPart {
 public:
  CpuPart(const CpuStep& step, const Part& part)
      : s_(step), rows_(part.rows), cols_(part.cols), terms_(part.terms) {}

  void run() const {
    if (s_.step.kind == StepKind::dense_weight_gradient) return dense_weight_gradient();
    if (s_.step.kind == StepKind::filter_weight_gradient) return filter_weight_gradient();
    if (s_.step.kind == StepKind::pointwise) {
      pointwise();
    } else if (is_filter(s_.step.kind)) {
      filter();
    } else {
      multiply<R>({s_.input.row(rows_.begin), s_.input.stride, 1}, columns_of_other({0, s_.other.rows}),
                  target(), false);
    }
    for (int64_t row = rows_.begin; row < rows_.end; ++row) finish(row);
  }

 private:
  using Tile = CpuTile<R>;

  Matrix<float> target() const {
    return {&s_.target(rows_.begin, cols_.begin), rows_.size(), cols_.size(), s_.target.stride};
  }

  Matrix<const float> columns_of_other(const Range& rows) const {
    return {&s_.other(rows.begin, cols_.begin), rows.size(), cols_.size(), s_.other.stride};
  }

  void add_row(float* __restrict__ sums, const float* __restrict__ terms) const {
    for (int64_t col = 0, cols = cols_.size(); col < cols; ++col) sums[col] += terms[col];
  }

  void finish(int64_t row) const {
    float* values = &s_.target(row, cols_.begin);
    if (s_.bias) add_row(values, s_.bias + cols_.begin);
    if (s_.addend.data) add_row(values, &s_.addend(row, cols_.begin));
    const int64_t cols = cols_.size();
    with_activation(s_.step.activation, [&](auto function) {
      for (int64_t col = 0; col < cols; ++col) values[col] = function(values[col]);
    });
    if (!s_.gate.data) return;
    const float* outputs = &s_.gate(row, cols_.begin);
    with_activation(s_.step.gate_activation, [&](auto function) {
      for (int64_t col = 0; col < cols; ++col) values[col] = function.back(outputs[col], values[col]);
    });
  }

  void pointwise() const {
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      std::memcpy(&s_.target(row, cols_.begin), &s_.input(row, cols_.begin), cols_.size() * sizeof(float));
    }
  }

  void dense_weight_gradient() const {
    const Matrix<const float> gradient = columns_of_other(terms_);
    multiply<R>({&s_.input(terms_.begin, rows_.begin), 1, s_.input.stride}, gradient, target(), s_.adds);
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
        for (int start = begin; start < end; start += kFilterSpan) {
          const auto [row, direction, length] = Walk(s_.window, start, looks_back);
          typename R::Vector sums[kFilterSpan] = {};
          correlate<Tile>({{s_.other}, 0, col, static_cast<int>(s_.step.lags)},
                          {{s_.input}, first + row, col, length, direction}, sums);
          for (int i = 0; i < kFilterSpan; ++i) {
            if (start + i < end) Tile{s_.target}.store(first + row + i * direction, col, sums[i]);
          }
        }
      }
    }
  }

  void filter_weight_gradient() const {
    const Tile target{s_.target};
    for (int col = cols_.begin; col < cols_.end; col += R::kLanes) {
      for (int start = rows_.begin; start < rows_.end; start += kFilterSpan) {
        typename R::Vector sums[kFilterSpan] = {};
        correlate_rows(Tile{s_.input}, Tile{s_.other}, terms_.begin, terms_.end, s_.window, col, start, sums);
        for (int i = 0; i < kFilterSpan; ++i) {
          if (start + i >= rows_.end) break;
          target.store(start + i, col,
                       s_.adds ? target.read(target.at(start + i, col), col) + sums[i] : sums[i]);
        }
      }
    }
  }

  const CpuStep& s_;
  const Range rows_, cols_, terms_;
};

}  // namespace wl::nn
