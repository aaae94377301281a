// Copies windows of a data set's fields into a batch.
#pragma once

#include <array>
#include <vector>

#include "anchors.h"

namespace wl::sampler {

// This limit keeps offsets within one block's part of a field below 2^31.
inline constexpr int64_t kMaxWindowBytes = int64_t{1} << 29;

enum class Part { window, newest, table };

constexpr auto names_of(Part) {
  return std::array{"window", "newest", "table"};
}

struct Scaling {
  Span<const float> shift, scale;
  float clip;
  WL_FIELDS(shift, scale, clip)
};

// Uses comparisons instead of min and max, so that NaN stays NaN.
WL_HD float standardize(float value, float shift, float scale, float clip) {
  const float scaled = (value - shift) * scale;
  return scaled > clip ? clip : scaled < -clip ? -clip : scaled;
}

// A field, and the outputs that it goes to.
struct Request {
  AnyInput field;
  int64_t width;  // elements per row
  Part part;
  Optional<AnyOutput> output, next_output;
  Optional<Scaling> scaling;
  WL_FIELDS(field, width, part, output, next_output, scaling)
};

// An output tensor. Its strides are in bytes.
struct Destination {
  uint8_t* data;
  int64_t window_stride, row_stride;
};

// One field's rows for a window. If the next window overlaps it, the same copy serves both, so that shared
// rows are read once.
struct Copy {
  const uint8_t* source;  // the first row to read, for a window at row 0
  int64_t source_stride;
  Destination first, last;  // receive the first and the last `length` rows; `last` may be null
  const float *shift, *scale;
  float clip;
  uint32_t row_bytes, rows, length;
  bool per_series;

  WL_HD const uint8_t* source_of(const Window& window) const {
    return source + (per_series ? window.series : window.row) * source_stride;
  }
};

struct Windows {
  Anchors anchors;
  int64_t length, next_offset;
  bool time_major;
  std::vector<Request> requests;
  WL_FIELDS(anchors, length, next_offset, time_major, requests)

  void check() const;
  std::vector<Copy> copies() const;
};

void copy_windows(const Stream& stream, const Windows& windows);
void copy_windows_on_cpu(const Stream& stream, const Windows& windows);

}  // namespace wl::sampler
