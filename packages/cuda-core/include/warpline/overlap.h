// Whether two views share memory.
#pragma once

#include <compare>
#include <numeric>

#include "numeric.h"

namespace wl {

// The bytes of a view: `rows` runs of `width` bytes, `pitch` bytes apart. A contiguous view is one run.
struct Footprint {
  int64_t start, rows, width, pitch;

  static Footprint of(const wl_tensor& tensor) {
    const int64_t start = reinterpret_cast<intptr_t>(tensor.data), size = dtype_bytes(tensor.dtype);
    const int64_t width = tensor.cols * size;
    if (tensor.stride == tensor.cols) return {start, 1, tensor.rows * width, tensor.rows * width};
    return {start, tensor.rows, width, tensor.stride * size};
  }

  int64_t end() const { return start + (rows - 1) * pitch + width; }

  // Whether any of the bytes from `from` up to `to` belongs to this view.
  bool intersects(int64_t from, int64_t to) const {
    const int64_t row = from < start + width ? 0 : (from - start - width) / pitch + 1;
    return row < rows && start + row * pitch < to;
  }

  auto operator<=>(const Footprint&) const = default;
};

// Exact: different columns of one tensor interleave without overlapping.
inline bool overlap(const Footprint& a, const Footprint& b) {
  if (a.rows * a.width == 0 || b.rows * b.width == 0) return false;
  if (b.start < a.start) return overlap(b, a);
  if (b.start >= a.end()) return false;
  // Every row of b starts at the same offset, modulo this period, from every row of a.
  const int64_t period = std::gcd(a.pitch, b.pitch), offset = (b.start - a.start) % period;
  if (offset >= a.width && offset + b.width <= period) return false;
  if (a.pitch == b.pitch) return a.intersects(b.start, b.start + b.width);
  const Footprint &few = a.rows < b.rows ? a : b, &many = a.rows < b.rows ? b : a;
  for (int64_t from = few.start; from < few.end(); from += few.pitch) {
    if (many.intersects(from, from + few.width)) return true;
  }
  return false;
}

}  // namespace wl
