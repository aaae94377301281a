// Fill, copy, cast and maximum, for any dtype and any view.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl {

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

  void check() const { require(source.size() == target.size(), "source and target differ in size"); }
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
    require(a.size() == target.size() && b.size() == target.size(), "the sizes differ");
  }
};

// NaN wins, and +0 beats -0, so that the order of the arguments never shows.
template <class T>
WL_HD T greater_of(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return larger(a, b);
  } else {
    const double x = convert<double>(a), y = convert<double>(b);
    if (x != x || y != y) return convert<T>(kNaN);
    return x > y || (x == y && bit_cast<int64_t>(x) >= 0) ? a : b;
  }
}

void fill(const Stream& stream, const Fill& arguments);
void fill_from(const Stream& stream, const FillFrom& arguments);
void cast(const Stream& stream, const Cast& arguments);
void maximum(const Stream& stream, const Maximum& arguments);

}  // namespace wl
