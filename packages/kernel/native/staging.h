// Transposes long rows between a tensor and local memory. src/backends/staging.ts says why.
#pragma once

#include <cstring>

#include "frame.h"

namespace wl::kernel {

// target[c][r] = source[r][c], for four rows and columns of 4 bytes each.
inline void transpose_four(const uint32_t* source, int64_t source_stride, uint32_t* target,
                           int64_t target_stride) {
  using Four = uint32_t __attribute__((vector_size(16)));
  constexpr Four kLow = {0, 4, 1, 5}, kHigh = {2, 6, 3, 7};
  Four rows[4];
  for (int row = 0; row < 4; ++row) std::memcpy(&rows[row], source + row * source_stride, sizeof(Four));
  const Four halves[4] = {
      __builtin_shuffle(rows[0], rows[2], kLow), __builtin_shuffle(rows[1], rows[3], kLow),
      __builtin_shuffle(rows[0], rows[2], kHigh), __builtin_shuffle(rows[1], rows[3], kHigh)};
  for (int column = 0; column < 4; ++column) {
    const Four gathered =
        __builtin_shuffle(halves[column & 2], halves[column | 1], column % 2 ? kHigh : kLow);
    std::memcpy(target + column * target_stride, &gathered, sizeof(Four));
  }
}

// Copies the active lanes' rows into `local`, or out of it, a cache line of each row at a time.
template <bool is_in, class Element>
void transpose_rows(const Frame& frame, Element* rows, int64_t lane_stride, Element* local, int length) {
  constexpr int kLine = 64 / sizeof(Element);
  const int lanes = frame.lanes;
  for (int first = 0; first < length; first += kLine) {
    const int end = smaller(first + kLine, length);
    int lane = 0;
    if constexpr (sizeof(Element) == 4) {
      for (; frame.all_active() && end == first + kLine && lane + 4 <= lanes; lane += 4) {
        for (int index = first; index < first + kLine; index += 4) {
          Element *row = rows + lane * lane_stride + index, *column = local + index * kBlockLanes + lane;
          is_in ? transpose_four(row, lane_stride, column, kBlockLanes)
                : transpose_four(column, kBlockLanes, row, lane_stride);
        }
      }
    }
    for (; lane < lanes; ++lane) {
      if (!frame.mask->lanes[lane]) continue;
      for (int index = first; index < end; ++index) {
        Element &in_row = rows[lane * lane_stride + index], &in_local = local[index * kBlockLanes + lane];
        is_in ? in_local = in_row : in_row = in_local;
      }
    }
  }
}

}  // namespace wl::kernel
