#include <warpline/parallel.h>

#include "elementwise.h"

namespace wl {
namespace {

struct alignas(16) Bytes16 {
  uint64_t halves[2];
};

template <class T>
struct FillElement {
  Matrix<T> target;
  T value;
  WL_HD void operator()(int64_t index) const { target.data[target.offset(index)] = value; }
};

template <class T>
struct CopyElement {
  Matrix<const T> source;
  Matrix<T> target;
  WL_HD void operator()(int64_t index) const {
    target.data[target.offset(index)] = source.data[source.offset(index)];
  }
};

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

template <class T>
struct MaximumElement {
  Matrix<const T> a, b;
  Matrix<T> target;
  WL_HD void operator()(int64_t index) const {
    target.data[target.offset(index)] = greater_of(a.data[a.offset(index)], b.data[b.offset(index)]);
  }
};

// The same memory in 16-byte pieces, if it divides into them; otherwise no rows.
template <class Piece, class Byte>
Matrix<Piece> in_pieces(const AnyMatrix<Byte>& matrix) {
  const int64_t per_piece = sizeof(Piece) / dtype_bytes(matrix.dtype);
  const int64_t cols = matrix.contiguous() ? matrix.size() : matrix.cols;
  const int64_t stride = matrix.contiguous() ? cols : matrix.stride;
  if (!is_aligned(matrix.data, sizeof(Piece)) || cols % per_piece != 0 || stride % per_piece != 0) return {};
  return {reinterpret_cast<Piece*>(matrix.data), matrix.contiguous() ? 1 : matrix.rows, cols / per_piece,
          stride / per_piece};
}

void convert_elements(const Stream& stream, const AnyInput& source, const AnyOutput& target, int64_t step) {
  with_type(target.dtype, [&]<class T>(T) {
    parallel_for(stream, target.size(), CastElement<T>{source, target.as<T>(), step});
  });
}

}  // namespace

void fill(const Stream& stream, const Fill& arguments) {
  uint64_t repeated = arguments.bits;
  for (int width = 8 * dtype_bytes(arguments.target.dtype); width < 64; width *= 2)
    repeated |= repeated << width;
  if (const auto pieces = in_pieces<Bytes16>(arguments.target); pieces.rows > 0) {
    return parallel_for(stream, pieces.size(), FillElement<Bytes16>{pieces, {repeated, repeated}});
  }
  with_type(arguments.target.dtype, [&]<class T>(T value) {
    memcpy(&value, &repeated, sizeof value);
    parallel_for(stream, arguments.target.size(), FillElement<T>{arguments.target.as<T>(), value});
  });
}

void fill_from(const Stream& stream, const FillFrom& arguments) {
  convert_elements(stream, arguments.value, arguments.target, 0);
}

void cast(const Stream& stream, const Cast& arguments) {
  const auto source = in_pieces<const Bytes16>(arguments.source);
  const auto target = in_pieces<Bytes16>(arguments.target);
  if (arguments.source.dtype == arguments.target.dtype && source.rows > 0 && target.rows > 0) {
    return parallel_for(stream, target.size(), CopyElement<Bytes16>{source, target});
  }
  convert_elements(stream, arguments.source, arguments.target, 1);
}

void maximum(const Stream& stream, const Maximum& arguments) {
  const AnyInput &a = arguments.a, &b = arguments.b;
  const AnyOutput& target = arguments.target;
  with_type(target.dtype, [&]<class T>(T) {
    parallel_for(stream, target.size(), MaximumElement<T>{a.as<const T>(), b.as<const T>(), target.as<T>()});
  });
}

}  // namespace wl
