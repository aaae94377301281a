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

// The rows are far apart, so the hardware prefetcher cannot predict the next one. It does take over within a
// long row.
void prefetch_row(const FieldCopy& copy, int32_t slot) {
  const int64_t bytes = wl::smaller<int64_t>(copy.ring_pitch, 1024);
  for (int64_t offset = 0; offset < bytes; offset += 64) __builtin_prefetch(copy.ring_row(slot) + offset);
}

}  // namespace

WL_VECTORIZED void copy_rows_on_cpu(Direction direction, const FieldCopy& copy, int64_t first_row,
                                    const int32_t* slots, int count, const wl::Faults& faults) {
  const int64_t bytes = copy.tensor_row_bytes();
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
    bool overflowed = false;
    if (copy.unit == Unit::four_bf16 || copy.unit == Unit::one_bf16) {
      overflowed = convert_row<wl::bf16>(direction, from, to, bytes / sizeof(float));
    } else if (copy.unit == Unit::four_f16 || copy.unit == Unit::one_f16) {
      overflowed = convert_row<wl::f16>(direction, from, to, bytes / sizeof(float));
    } else if (bytes == 4) {
      memcpy(to, from, 4);
    } else {
      memcpy(to, from, bytes);
    }
    if (overflowed) faults.raise(wl::Fault::storage_overflow, first_row + row);
  }
}

}  // namespace replay
