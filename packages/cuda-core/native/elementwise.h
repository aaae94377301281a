// Fill, copy, cast and maximum, for any dtype and any view.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl {

template <class A, class B>
bool same_shape(const AnyMatrix<A>& a, const AnyMatrix<B>& b) {
  return a.rows == b.rows && a.cols == b.cols;
}

struct Fill {
  AnyOutput target;
  uint64_t bits;  // one element, as the target stores it
  WL_FIELDS(target, bits)
};

struct Cast {
  AnyInput source;
  AnyOutput target;
  WL_FIELDS(source, target)
  static constexpr bool in_place = true;

  void check() const { require(same_shape(source, target), "source and target differ in shape"); }
};

struct FillFrom {
  AnyInput value;
  AnyOutput target;
  WL_FIELDS(value, target)

  void check() const { require(value.size() == 1, "value must have one element"); }
};

struct Maximum {
  AnyInput a, b;
  AnyOutput target;
  WL_FIELDS(a, b, target)
  static constexpr bool in_place = true;

  void check() const {
    require(a.dtype == target.dtype && b.dtype == target.dtype, "the dtypes differ");
    require(same_shape(a, target) && same_shape(b, target), "the shapes differ");
  }
};

// NaN wins, and +0 beats -0, so that the order of the arguments never shows.
template <class T>
WL_HD T greater_of(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return larger(a, b);
  } else {
#if __CUDA_ARCH__ >= 800
    if constexpr (is_half<T>) {
      if constexpr (std::is_same_v<T, f16>) asm("max.NaN.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
      if constexpr (std::is_same_v<T, bf16>) asm("max.NaN.bf16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
      return a;
    }
#endif
    // Floats are in the order of their bits as signed integers, except that two negative ones are reversed.
    using Bits =
        std::conditional_t<sizeof(T) == 8, int64_t, std::conditional_t<sizeof(T) == 4, int32_t, int16_t>>;
    constexpr Bits kMagnitude = detail::kHighest<Bits>;
    const Bits x = bit_cast<Bits>(a), y = bit_cast<Bits>(b);
    const Bits greater = (x & y) < 0 ? smaller(x, y) : larger(x, y);
    const bool has_nan = larger<Bits>(x & kMagnitude, y & kMagnitude) > bit_cast<Bits>(convert<T>(kInfinity));
    return bit_cast<T>(choose(has_nan, bit_cast<Bits>(convert<T>(kNaN)), greater));
  }
}

void fill(const Stream& stream, const Fill& arguments);
void fill_from(const Stream& stream, const FillFrom& arguments);
void cast(const Stream& stream, const Cast& arguments);
void maximum(const Stream& stream, const Maximum& arguments);

}  // namespace wl
