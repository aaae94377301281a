#pragma once

#include <warpline/views.h>

namespace wl {

// Neighbouring elements that a GPU thread loads or stores together.
template <class T, int width>
struct alignas(sizeof(T) * width) Pack {
  T values[width];
};

// Keeps narrow elements together in registers until they are used.
template <class T, int width>
WL_HD Pack<T, width> load_pack(const Pack<T, width>* pack) {
  return bit_cast<Pack<T, width>>(*reinterpret_cast<const Pack<uint32_t, 4>*>(pack));
}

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
