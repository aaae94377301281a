// Validates the requests of a call, and turns them into byte copies.
#include "windows.h"

namespace wl::sampler {
namespace {

template <class Byte>
bool has_rows(const AnyMatrix<Byte>& matrix, int64_t rows, int64_t width) {
  return matrix.size() % width == 0 && matrix.size() / width == rows &&
         (matrix.cols == width || matrix.contiguous());
}

template <class Byte>
int64_t row_stride(const AnyMatrix<Byte>& matrix, int64_t width) {
  return (matrix.contiguous() ? width : matrix.stride) * dtype_bytes(matrix.dtype);
}

int64_t length_of(const Windows& windows, const Request& request) {
  return request.part == Part::window ? windows.length : 1;
}

int64_t output_width(const Request& request) {
  return request.scaling.columns ? request.scaling.columns.size / request.scaling.variants : request.width;
}

wl_dtype output_dtype(const Request& request) {
  return request.scaling ? WL_F32 : request.field.dtype;
}

void check_scaling(const Request& request) {
  const Scaling& scaling = request.scaling;
  const bool is_f16 = request.field.dtype == WL_F16 && scaling.columns;
  require(request.field.dtype == WL_F32 || is_f16, "scaling needs an f32 or f16 field");
  const int64_t size = scaling.columns ? scaling.columns.size : request.width;
  require(scaling.variants > 0 && size > 0 && size % scaling.variants == 0 && scaling.shift.size == size &&
              scaling.scale.size == size,
          "scaling needs a shift and a scale for each column of each variant");
}

void check_request(const Windows& windows, const Request& request) {
  const Anchors& anchors = windows.anchors;
  if (request.scaling) check_scaling(request);
  const int64_t length = length_of(windows, request), width = output_width(request);
  require(width > 0 && width <= kMaxWindowBytes / dtype_bytes(output_dtype(request)) / length,
          "one window of a field must take at most 512 MiB");
  const bool is_table = request.part == Part::table;
  require(request.width > 0 &&
              has_rows(request.field, is_table ? anchors.series_count() : anchors.rows, request.width),
          "a field has the wrong shape");
  for (const auto& output : {request.output, request.next_output}) {
    require(!output || (output.dtype == output_dtype(request) &&
                        output.size() / length / width == anchors.batch_size &&
                        has_rows(output, anchors.batch_size * length, width)),
            "an output has the wrong dtype or shape");
  }
  require(!request.next_output || (!is_table && windows.length + windows.next_offset <= anchors.span),
          "the next window lies outside the rows that are read");
}

Destination destination_of(const Windows& windows, const Request& request, const AnyOutput& output) {
  const int64_t stride = row_stride(output, output_width(request));
  if (windows.time_major) return {output.data, stride, stride * windows.anchors.batch_size};
  return {output.data, stride * length_of(windows, request), stride};
}

Copy copy_of(const Windows& windows, const Request& request, const AnyOutput& output, int64_t offset) {
  Copy copy{};
  const int64_t first_row = offset + (request.part == Part::newest ? windows.length - 1 : 0);
  copy.source_stride = row_stride(request.field, request.width);
  copy.source = request.field.data + first_row * copy.source_stride;
  copy.first = destination_of(windows, request, output);
  copy.shift = request.scaling.shift.data;
  copy.scale = request.scaling.scale.data;
  copy.clip = request.scaling.clip;
  copy.columns = request.scaling.columns.data;
  copy.variants = request.scaling.variants;
  copy.field_width = request.width;
  copy.is_f16 = request.field.dtype == WL_F16;
  copy.row_bytes = output_width(request) * dtype_bytes(output_dtype(request));
  copy.rows = copy.length = length_of(windows, request);
  copy.per_series = request.part == Part::table;
  return copy;
}

}  // namespace

void Windows::check() const {
  anchors.check();
  require(length > 0 && length <= anchors.span && anchors.span <= anchors.rows,
          "the window is longer than the data set");
  require(next_offset >= 0 && next_offset <= int64_t{1} << 53, "nextOffset is out of range");
  for (const Request& request : requests) check_request(*this, request);
}

std::vector<Copy> Windows::copies() const {
  std::vector<Copy> copies;
  for (const Request& request : requests) {
    if (request.output) copies.push_back(copy_of(*this, request, request.output, 0));
    if (!request.next_output) continue;
    if (request.output && next_offset < length_of(*this, request)) {
      copies.back().last = destination_of(*this, request, request.next_output);
      copies.back().rows += next_offset;
    } else {
      copies.push_back(copy_of(*this, request, request.next_output, next_offset));
    }
  }
  return copies;
}

}  // namespace wl::sampler
