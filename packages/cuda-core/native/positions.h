// Where the elements of a view lie, without the division that a GPU has no instruction for.
#pragma once

#include <warpline/philox.h>

namespace wl {

struct Position {
  int64_t row, col;
};

// Rows of `cols` elements that start `stride` elements apart.
struct Positions {
  int64_t cols, stride;
  uint64_t reciprocal;

  static Positions of(int64_t cols, int64_t stride) {
    return {larger<int64_t>(cols, 1), stride, UINT64_MAX / larger<int64_t>(cols, 1)};
  }

  // A contiguous tensor becomes one row.
  template <class View>
  static Positions of(const View& view) {
    return view.contiguous() ? of(view.size(), view.size()) : of(view.cols, view.stride);
  }

  // The reciprocal is rounded down, so the first quotient is at most 1 too small.
  WL_HD Position operator()(int64_t index) const {
    if (index < cols) return {0, index};
    const int64_t row = multiply_high(index, reciprocal), col = index - row * cols;
    return col < cols ? Position{row, col} : Position{row + 1, col - cols};
  }

  WL_HD int64_t offset(int64_t index) const {
    const auto [row, col] = (*this)(index);
    return row * stride + col;
  }

  // Calls visit(at, offset) on `count` consecutive elements.
  template <int count, class Visitor>
  WL_HD void each_from(Position first, const Visitor& visit) const {
    const auto [row, col] = first;
    const int whole_row = smaller<int64_t>(cols, count);
    int64_t start = row * stride + col;
    int next_row = smaller<int64_t>(cols - col, count);
    WL_UNROLL
    for (int at = 0; at < count; ++at) {
      if (at > 0 && at == next_row) start += stride - cols, next_row += whole_row;
      visit(at, start + at);
    }
  }

  // Calls visit(index, offset, count) on each row's part of the elements from `begin` to `end`.
  template <class Visitor>
  void each_run(int64_t begin, int64_t end, const Visitor& visit) const {
    for (auto [row, col] = (*this)(begin); begin < end; ++row, col = 0) {
      const int64_t count = smaller(cols - col, end - begin);
      visit(begin, row * stride + col, count);
      begin += count;
    }
  }
};

}  // namespace wl
