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

// An element of a view, and how many its row has from there on.
template <class T>
struct Cursor {
  T* address;
  int64_t room;

  WL_HD static Cursor at(T* data, const Positions& positions, int64_t index) {
    const auto [row, col] = positions(index);
    return {data + row * positions.stride + col, positions.cols - col};
  }

  // Calls visit(at, element) on `count` consecutive elements, from this one on.
  template <int count, class Visitor>
  WL_HD void each(const Positions& positions, const Visitor& visit) const {
    const int whole_row = smaller<int64_t>(positions.cols, count);
    int next_row = smaller<int64_t>(room, count);
    T* start = address;
    WL_UNROLL
    for (int at = 0; at < count; ++at) {
      if (at > 0 && at == next_row) start += positions.stride - positions.cols, next_row += whole_row;
      visit(at, start + at);
    }
  }
};

// Moves a cursor on by a fixed number of elements.
struct CursorStep {
  int64_t distance, cols;  // if it passes no more ends of rows than it must
  int64_t longer_distance, row_cols;

  static CursorStep of(const Positions& positions, int64_t elements) {
    const int64_t distance = positions.offset(elements);
    return {distance, positions(elements).col, distance + positions.stride - positions.cols, positions.cols};
  }

  template <class T>
  WL_HD Cursor<T> operator()(const Cursor<T>& cursor) const {
    const int64_t room = cursor.room - cols;
    return {cursor.address + (room > 0 ? distance : longer_distance), room > 0 ? room : room + row_cols};
  }
};

}  // namespace wl
