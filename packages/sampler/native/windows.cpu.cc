// On the CPU, each thread finds the anchors of a few windows, prefetches their rows, and then copies them
// field by field.
#include "windows.h"

namespace wl::sampler {
namespace {

constexpr int kPrefetchedWindows = 8;
constexpr int64_t kCacheLine = 64;
constexpr int64_t kPrefetchedBytes = 512;  // beyond this, the hardware prefetcher takes over
constexpr int64_t kBytesPerRange = 256 << 10;

WL_VECTORIZED void scale_rows(const Copy& copy, const uint8_t* source, uint8_t* destination, int64_t stride) {
  const uint32_t width = copy.row_bytes / sizeof(float);
  const float *shift = copy.shift, *scale = copy.scale, clip = copy.clip;
  for (uint32_t row = 0; row < copy.length; ++row) {
    const float* from = reinterpret_cast<const float*>(source + row * copy.source_stride);
    float* to = reinterpret_cast<float*>(destination + row * stride);
#pragma GCC ivdep
    for (uint32_t col = 0; col < width; ++col) to[col] = standardize(from[col], shift[col], scale[col], clip);
  }
}

// Has no branch, unlike `widen`, so that a loop of it vectorizes.
inline float widen_bits(uint32_t bits) {
  const uint32_t rest = bits & 0x7fff, normal = (rest << 13) + (112 << 23);
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(normal + (1 << 23)) - 0x1p-14f);
  const uint32_t is_subnormal = 0 - uint32_t{rest < 0x400}, is_special = 0 - uint32_t{rest >= 0x7c00};
  const uint32_t magnitude =
      (subnormal & is_subnormal) | (normal & ~is_subnormal) | (is_special & 0x7f800000);
  return bit_cast<float>((bits & 0x8000) << 16 | magnitude);
}

// Widening and scaling have loops of their own, because picking the columns does not vectorize.
WL_VECTORIZED void select_rows(const Copy& copy, const uint8_t* source, uint8_t* destination, int64_t stride,
                               int64_t variant) {
  thread_local std::vector<float> widened;
  if (copy.is_f16) widened.resize(copy.field_width);
  float* const wide = widened.data();
  const size_t width = copy.row_bytes / sizeof(float), halves = copy.is_f16 ? copy.field_width : 0;
  const float *shift = copy.shift + variant, *scale = copy.scale + variant, clip = copy.clip;
  const int32_t* columns = copy.columns + variant;
  int32_t is_reordered = 0;
  for (size_t col = 0; col < width; ++col) is_reordered |= columns[col] ^ static_cast<int32_t>(col);
  for (uint32_t row = 0; row < copy.length; ++row) {
    const uint8_t* bytes = source + row * copy.source_stride;
    for (size_t col = 0; col < halves; ++col)
      wide[col] = widen_bits(reinterpret_cast<const uint16_t*>(bytes)[col]);
    const float* from = copy.is_f16 ? wide : reinterpret_cast<const float*>(bytes);
    float* to = reinterpret_cast<float*>(destination + row * stride);
    if (is_reordered) {
      for (size_t col = 0; col < width; ++col) to[col] = from[columns[col]];
      from = to;
    }
#pragma GCC ivdep
    for (size_t col = 0; col < width; ++col) to[col] = standardize(from[col], shift[col], scale[col], clip);
  }
}

void copy_rows(const Copy& copy, const uint8_t* source, const Destination& destination, int64_t index) {
  uint8_t* to = destination.data + index * destination.window_stride;
  if (copy.columns) return select_rows(copy, source, to, destination.row_stride, copy.variant_of(index));
  if (copy.shift) return scale_rows(copy, source, to, destination.row_stride);
  if (copy.source_stride == copy.row_bytes && destination.row_stride == copy.row_bytes) {
    memcpy(to, source, size_t{copy.row_bytes} * copy.length);
    return;
  }
  for (uint32_t row = 0; row < copy.length; ++row) {
    memcpy(to + row * destination.row_stride, source + row * copy.source_stride, copy.row_bytes);
  }
}

void copy_window(const Copy& copy, const Window& window, int64_t index) {
  const uint8_t* source = copy.source + copy.offset_of(window);
  copy_rows(copy, source, copy.first, index);
  if (copy.last.data)
    copy_rows(copy, source + (copy.rows - copy.length) * copy.source_stride, copy.last, index);
}

void prefetch(const Copy& copy, const Window& window) {
  const int64_t bytes = smaller(kPrefetchedBytes, (copy.rows - 1) * copy.source_stride + copy.row_bytes);
  for (int64_t byte = 0; byte < bytes; byte += kCacheLine)
    __builtin_prefetch(copy.source + copy.offset_of(window) + byte);
}

Window find_window(const Anchors& anchors, int64_t index, const Faults& faults) {
  if (!anchors.distribution) return anchors.look_up(index, faults);
  const Window window = anchors.draw(anchors.distribution.counter.draws(), index, faults);
  anchors.write_anchor(index, window);
  return window;
}

void copy_range(const Anchors& anchors, const std::vector<Copy>& copies, int64_t begin, int64_t end,
                const Faults& faults) {
  for (int64_t first = begin; first < end; first += kPrefetchedWindows) {
    const int count = smaller<int64_t>(kPrefetchedWindows, end - first);
    Window windows[kPrefetchedWindows];
    for (int slot = 0; slot < count; ++slot) windows[slot] = find_window(anchors, first + slot, faults);
    for (const Copy& copy : copies) {
      for (int slot = 0; slot < count; ++slot) {
        if (windows[slot].valid()) prefetch(copy, windows[slot]);
      }
    }
    for (const Copy& copy : copies) {
      for (int slot = 0; slot < count; ++slot) {
        if (windows[slot].valid()) copy_window(copy, windows[slot], first + slot);
      }
    }
  }
}

}  // namespace

void copy_windows_on_cpu(const Stream& stream, const Windows& windows) {
  const Anchors& anchors = windows.anchors;
  const std::vector<Copy> copies = windows.copies();
  int64_t window_bytes = kCacheLine;
  for (const Copy& copy : copies) window_bytes += int64_t{copy.row_bytes} * copy.rows;
  stream.on_ranges(
      anchors.batch_size, ceil_div(kBytesPerRange, window_bytes),
      [&](int64_t begin, int64_t end) { copy_range(anchors, copies, begin, end, stream.faults()); });
  if (anchors.distribution) anchors.distribution.counter.advance();
}

}  // namespace wl::sampler
