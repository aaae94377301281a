// Helpers for kernels that go through every element of a matrix, which may be a view.
#pragma once

#include <warpline/divisor.h>

#include <algorithm>
#include <bit>
#include <warpline/launch.cuh>

namespace wl::nn {

// A block size that spreads `tasks` threads over all multiprocessors. Warps that share a scheduler take
// turns, so a small kernel is quickest with few of them per block.
inline int block_threads(const Stream& stream, int64_t tasks, int max_threads) {
  const int64_t wanted = std::clamp<int64_t>(tasks / stream.processors(), 128, max_threads);
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted)));
}

// A grid-stride loop over rows and columns, with no division after its start.
struct StridedRows {
  Divisor cols;
  uint32_t row_step, col_step;

  struct Position {
    int64_t row;
    uint32_t col;
  };

  // Both numbers are below 2^31.
  static StridedRows of(int64_t cols, int64_t threads) {
    return {Divisor::of(cols), static_cast<uint32_t>(threads / cols), static_cast<uint32_t>(threads % cols)};
  }

  WL_DEVICE Position start(uint32_t thread) const { return {cols.divide(thread), cols.remainder(thread)}; }

  WL_DEVICE void advance(Position& at) const {
    const bool wraps = at.col + col_step >= cols.value;
    at = {at.row + row_step + wraps, at.col + col_step - (wraps ? cols.value : 0)};
  }
};

// Four floats, of which `count` exist if they are not a whole, aligned vector. The rest read as zero.
template <bool is_aligned>
WL_DEVICE void load_four(const float* address, int count, float (&values)[4]) {
  if constexpr (is_aligned) {
    const float4 vector = *reinterpret_cast<const float4*>(address);
    values[0] = vector.x, values[1] = vector.y, values[2] = vector.z, values[3] = vector.w;
  } else {
    WL_UNROLL
    for (int item = 0; item < 4; ++item) values[item] = item < count ? address[item] : 0;
  }
}

template <bool is_aligned>
WL_DEVICE void store_four(float* address, int count, const float (&values)[4]) {
  if constexpr (is_aligned) {
    *reinterpret_cast<float4*>(address) = make_float4(values[0], values[1], values[2], values[3]);
  } else {
    WL_UNROLL
    for (int item = 0; item < 4; ++item) {
      if (item < count) address[item] = values[item];
    }
  }
}

}  // namespace wl::nn
