// Copies windows of a data set's fields into a batch.
#pragma once

#include <warpline/numeric.h>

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

// With `columns`, the output's elements come from those of the field, which may then be f16, and all three
// vectors hold `variants` sets of values that the windows take in turn.
struct Scaling {
  Span<const float> shift, scale;
  float clip;
  Optional<Span<const int32_t>> columns;
  int64_t variants;
  WL_FIELDS(shift, scale, clip, columns, variants)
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
  const int32_t* columns;
  uint32_t variants, field_width;
  uint32_t row_bytes, rows, length;  // row_bytes are those of the output
  bool per_series, is_f16;

  // Where a window's variant starts in `shift`, `scale` and `columns`.
  WL_HD int64_t variant_of(uint32_t window) const {
    return int64_t{window % variants} * (row_bytes / sizeof(float));
  }

  // From `source` to a window's first row.
  WL_HD int64_t offset_of(const Window& window) const {
    return (per_series ? window.series : window.row) * source_stride;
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
