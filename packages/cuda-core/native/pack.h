#pragma once

#include <warpline/views.h>

// For a function on a rare path, of which kernels share one copy.
#ifdef __CUDACC__
#define WL_HD_SHARED __host__ __device__ __noinline__
#else
#define WL_HD_SHARED
#endif

namespace wl {

// Neighbouring elements that a GPU thread loads or stores together.
template <class T, int width>
struct alignas(sizeof(T) * width) Pack {
  T values[width];
};

// A pack as whole words, where it has some. Until it is used, narrow elements then need no register each.
template <class T, int width>
using PackedWords = std::conditional_t<(sizeof(T) < 4 && width >= 4),
                                       Pack<uint32_t, larger<int>(sizeof(T) * width / 4, 1)>, Pack<T, width>>;

// Whether every row of a matrix starts at a whole pack, and only a contiguous one ends within a pack.
template <int width, class T>
WL_HD bool has_packs(const Matrix<T>& matrix) {
  return is_aligned(matrix.data, width * sizeof(T)) &&
         (matrix.contiguous() || (matrix.cols % width == 0 && matrix.stride % width == 0));
}

// Calls work(T{}) with the unsigned integer type that is as wide as dtype.
template <class Work>
void with_bits(wl_dtype dtype, const Work& work) {
  const int bytes = dtype_bytes(dtype);
  if (bytes == 1) work(uint8_t{});
  if (bytes == 2) work(uint16_t{});
  if (bytes == 4) work(uint32_t{});
  if (bytes == 8) work(uint64_t{});
}

}  // namespace wl
