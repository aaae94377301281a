#include "elementwise.h"
#include "map.h"

namespace wl {
namespace {

template <class T>
struct Constant {
  T value;
  WL_HD T operator()(T, T) const { return value; }
};

template <class To>
struct Convert {
  template <class From>
  WL_HD To operator()(From value, From) const {
    return convert<To>(value);
  }
};

struct Greater {
  template <class T>
  WL_HD T operator()(T a, T b) const {
    return greater_of(a, b);
  }
};

// A conversion between any two dtypes, which looks up the source's for every element.
template <class T>
struct CastElement {
  AnyInput source;
  Matrix<T> target;
  int64_t source_step;  // 0 repeats the source's one element
  WL_HD void operator()(int64_t index) const {
    target.data[target.offset(index)] =
        load_as<T>(source.data, source.dtype, source.offset(index * source_step));
  }
};

template <class From, class To>
void cast_as(const Stream& stream, const Cast& arguments) {
  Map<Convert<To>, 1, From, To>{{}, arguments.target.as<To>(), {arguments.source.as<const From>()}}.run(
      stream);
}

void convert_elements(const Stream& stream, const AnyInput& source, const AnyOutput& target, int64_t step) {
  with_type(target.dtype, [&]<class T>(T) {
    parallel_for(stream, target.size(), CastElement<T>{source, target.as<T>(), step});
  });
}

}  // namespace

void fill(const Stream& stream, const Fill& arguments) {
  with_bits(arguments.target.dtype, [&]<class T>(T) {
    Map<Constant<T>, 0, T, T>{{static_cast<T>(arguments.bits)}, arguments.target.as<T>(), {}}.run(stream);
  });
}

void fill_from(const Stream& stream, const FillFrom& arguments) {
  convert_elements(stream, arguments.value, arguments.target, 0);
}

// Copies, and conversions to and from f32, have a kernel each. One for every pair would triple the build.
void cast(const Stream& stream, const Cast& arguments) {
  const wl_dtype from = arguments.source.dtype, to = arguments.target.dtype;
  if (from == to) return with_bits(to, [&]<class T>(T) { cast_as<T, T>(stream, arguments); });
  if (from == WL_F32) return with_type(to, [&]<class T>(T) { cast_as<float, T>(stream, arguments); });
  if (to == WL_F32) return with_type(from, [&]<class T>(T) { cast_as<T, float>(stream, arguments); });
  convert_elements(stream, arguments.source, arguments.target, 1);
}

void maximum(const Stream& stream, const Maximum& arguments) {
  const AnyInput &a = arguments.a, &b = arguments.b;
  const AnyOutput& target = arguments.target;
  with_type(target.dtype, [&]<class T>(T) {
    Map<Greater, 2, T, T>{{}, target.as<T>(), {a.as<const T>(), b.as<const T>()}}.run(stream);
  });
}

}  // namespace wl
