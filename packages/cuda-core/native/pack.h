#pragma once

#include <warpline/views.h>

namespace wl {

// Neighbouring elements that a GPU thread loads or stores together.
template <class T, int width>
struct alignas(sizeof(T) * width) Pack {
  T values[width];
};

// Whether every row of a matrix starts at a whole pack, and only a contiguous one ends within a pack.
template <int width, class T>
WL_HD bool has_packs(const Matrix<T>& matrix) {
  return is_aligned(matrix.data, width * sizeof(T)) &&
         (matrix.contiguous() || (matrix.cols % width == 0 && matrix.stride % width == 0));
}

}  // namespace wl
