#include "fields.h"

namespace replay {
namespace {

// Returns whether a value overflowed.
template <class Half>
bool convert_row(Direction direction, const uint8_t* from, uint8_t* to, int64_t elements) {
  int overflows = 0;  // a count, since loops that fold a bool are not vectorised
  if (direction == Direction::into_ring) {
    for (int64_t index = 0; index < elements; ++index) {
      bool overflowed = false;
      reinterpret_cast<Half*>(to)[index] =
          narrow<Half>(reinterpret_cast<const float*>(from)[index], overflowed);
      overflows += overflowed;
    }
  } else {
    for (int64_t index = 0; index < elements; ++index) {
      reinterpret_cast<float*>(to)[index] = wl::widen(reinterpret_cast<const Half*>(from)[index]);
    }
  }
  return overflows > 0;
}

template <class Half>
bool differs_when_narrowed(const uint8_t* given, const uint8_t* stored, int64_t elements) {
  int differences = 0;
  for (int64_t index = 0; index < elements; ++index) {
    bool overflowed = false;
    differences += narrow<Half>(reinterpret_cast<const float*>(given)[index], overflowed).bits !=
                   reinterpret_cast<const Half*>(stored)[index].bits;
  }
  return differences > 0;
}

// The rows are far apart, so the hardware prefetcher cannot predict the next one. It does take over within a
// long row.
void prefetch_row(const FieldCopy& copy, int32_t slot) {
  const int64_t bytes = wl::smaller<int64_t>(copy.ring_pitch, 1024);
  for (int64_t offset = 0; offset < bytes; offset += 64) __builtin_prefetch(copy.ring_row(slot) + offset);
}

// Calls copy_row(from, to), which returns whether a value overflowed.
template <class CopyRow>
void for_each_row(Direction direction, const FieldCopy copy, int64_t first_row, const int32_t* slots,
                  int count, const wl::Faults& faults, const CopyRow& copy_row) {
  const int64_t bytes = copy.frame_bytes;
  const int ahead = direction == Direction::into_ring ? 0 : bytes <= 64 ? 32 : 8;
  for (int row = -ahead; row < count; ++row) {
    if (ahead > 0 && row + ahead < count && slots[row + ahead] >= 0) prefetch_row(copy, slots[row + ahead]);
    if (row < 0 || slots[row] == kSkipRow) continue;
    uint8_t* to = copy.tensor_row(first_row + row);
    if (slots[row] == kZeroRow) {
      memset(to, 0, bytes);
      continue;
    }
    uint8_t* from = copy.ring_row(slots[row]);
    if (direction == Direction::into_ring) std::swap(from, to);
    if (copy_row(from, to)) faults.raise(wl::Fault::storage_overflow, first_row + row);
  }
}

}  // namespace

WL_VECTORIZED void copy_rows_on_cpu(Direction direction, const FieldCopy& field, int64_t first_row,
                                    const int32_t* slots, int count, const wl::Faults& faults, int place) {
  FieldCopy copy = field;
  const int64_t bytes = copy.frame_bytes, floats = bytes / sizeof(float);
  copy.tensor += place * bytes;
  const auto copy_with = [&](const auto& copy_row) {
    for_each_row(direction, copy, first_row, slots, count, faults, copy_row);
  };
  if (copy.conversion == Conversion::none) {
    return copy_with([&](const uint8_t* from, uint8_t* to) {
      // A call of memcpy costs more than a scalar's whole copy.
      if (bytes == 4) {
        memcpy(to, from, 4);
      } else if (bytes == 1) {
        *to = *from;
      } else {
        memcpy(to, from, bytes);
      }
      return false;
    });
  }
  copy_with([&, scale = copy.scale](const uint8_t* from, uint8_t* to) {
    if (copy.conversion == Conversion::bf16) return convert_row<wl::bf16>(direction, from, to, floats);
    if (copy.conversion == Conversion::f16) return convert_row<wl::f16>(direction, from, to, floats);
    for (int64_t index = 0; index < floats; ++index)
      reinterpret_cast<float*>(to)[index] = from[index] * scale;
    return false;
  });
}

bool row_differs_on_cpu(const FieldCopy& copy, int64_t row, int32_t slot) {
  const uint8_t *given = copy.tensor_row(row), *stored = copy.ring_row(slot);
  const int64_t bytes = copy.frame_bytes, floats = bytes / sizeof(float);
  if (copy.conversion == Conversion::bf16) return differs_when_narrowed<wl::bf16>(given, stored, floats);
  if (copy.conversion == Conversion::f16) return differs_when_narrowed<wl::f16>(given, stored, floats);
  return memcmp(given, stored, bytes) != 0;
}

}  // namespace replay
