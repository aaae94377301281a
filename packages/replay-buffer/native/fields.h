// Copies rows between a field's ring and the caller's tensor, and converts to or from 16-bit storage on the
// way.
#pragma once

#include <warpline/divisor.h>

#include <vector>

#include "ring.h"

namespace replay {

inline constexpr int kMaxFields = 32;
inline constexpr int64_t kMaxElementsInDraw = 1 << 28;

enum class Direction { into_ring, out_of_ring };

// The piece of a row that a GPU thread copies at once.
enum class Unit : uint8_t { bytes_16, bytes_4, bytes_1, four_bf16, one_bf16, four_f16, one_f16 };

// Two values that stand in for a slot: a row that is not copied, and a row past the end of its sequence,
// which becomes zeros.
inline constexpr int32_t kSkipRow = kNoSlot, kZeroRow = -2;

// Rounds to 16 bits. A finite value that would become infinite is clamped instead, and sets `overflowed`.
template <class Half>
WL_HD Half narrow(float value, bool& overflowed) {
  constexpr uint16_t kInfinityBits = std::is_same_v<Half, wl::f16> ? 0x7c00 : 0x7f80;
  const uint16_t bits = wl::convert<Half>(value).bits;
  const bool overflows = ((bits & 0x7fff) == kInfinityBits) & wl::is_finite(value);
  overflowed |= overflows;
  return {static_cast<uint16_t>(bits - overflows)};
}

struct FieldCopy {
  uint8_t *ring, *tensor;
  int64_t tensor_pitch;  // in bytes
  wl::Divisor units;     // per row; below 2^30
  uint32_t ring_pitch;
  uint32_t first_task, end_task;  // see fields.cuh
  uint8_t ring_unit_bytes, tensor_unit_bytes;
  Unit unit;
  bool from_last_step;

  WL_HD int64_t tensor_row_bytes() const { return int64_t{units.value} * tensor_unit_bytes; }
  WL_HD uint8_t* ring_row(int32_t slot) const {
    return ring + uint64_t{ring_pitch} * static_cast<uint32_t>(slot);
  }
  WL_HD uint8_t* tensor_row(int64_t row) const { return tensor + row * tensor_pitch; }
};

using FieldCopies = wl::List<FieldCopy, kMaxFields>;

// One field as an operation's argument.
template <class RingTensor, class UserTensor>
struct Field {
  RingTensor ring;
  UserTensor tensor;
  bool from_last_step;  // of an n-step return, instead of its first
  WL_FIELDS(ring, tensor, from_last_step)

  template <class RingArgument>
  void check(const RingArgument& shape, int64_t rows) const {
    const int64_t elements = ring.size() / shape.capacity;
    wl::require(elements > 0 && elements <= kMaxElementsInDraw / shape.length && ring.contiguous() &&
                    ring.size() == elements * shape.capacity,
                "needs the fields of a ReplayBuffer");
    wl::require(tensor.size() % elements == 0 && tensor.size() / elements == rows &&
                    (tensor.contiguous() || tensor.cols == elements),
                "needs whole rows, and the same number of them in every field");
    const bool is_narrowed = tensor.dtype == WL_F32 && (ring.dtype == WL_BF16 || ring.dtype == WL_F16);
    wl::require(tensor.dtype == ring.dtype || is_narrowed, "needs each field in its own dtype");
  }

  // Takes the widest unit that both sides are aligned to.
  FieldCopy plan(int32_t capacity) const {
    const int64_t elements = ring.size() / capacity;
    const int64_t row_bytes = elements * wl::dtype_bytes(tensor.dtype);
    const int64_t pitch = tensor.contiguous() ? row_bytes : tensor.stride * wl::dtype_bytes(tensor.dtype);
    const auto fits = [&](int bytes) {
      return (row_bytes | pitch) % bytes == 0 && wl::is_aligned(ring.data, bytes) &&
             wl::is_aligned(tensor.data, bytes);
    };
    const uint8_t bytes = fits(16) ? 16 : fits(4) ? 4 : 1;
    Unit unit = bytes == 16 ? Unit::bytes_16 : bytes == 4 ? Unit::bytes_4 : Unit::bytes_1;
    const bool is_narrowed = ring.dtype != tensor.dtype;
    if (is_narrowed && ring.dtype == WL_BF16) unit = bytes == 16 ? Unit::four_bf16 : Unit::one_bf16;
    if (is_narrowed && ring.dtype == WL_F16) unit = bytes == 16 ? Unit::four_f16 : Unit::one_f16;
    return {.ring = const_cast<uint8_t*>(ring.data),
            .tensor = const_cast<uint8_t*>(tensor.data),
            .tensor_pitch = pitch,
            .units = wl::Divisor::of(row_bytes / bytes),
            .ring_pitch = static_cast<uint32_t>(elements * wl::dtype_bytes(ring.dtype)),
            .ring_unit_bytes = static_cast<uint8_t>(is_narrowed ? bytes / 2 : bytes),
            .tensor_unit_bytes = bytes,
            .unit = unit,
            .from_last_step = from_last_step};
  }
};

template <class Argument, class RingArgument>
void check_fields(const std::vector<Argument>& fields, const RingArgument& ring, int64_t rows) {
  wl::require(!fields.empty() && fields.size() <= kMaxFields, "needs from 1 to 32 fields");
  for (const Argument& field : fields) field.check(ring, rows);
}

template <class Argument>
FieldCopies plan_copies(const std::vector<Argument>& fields, int32_t capacity) {
  FieldCopies copies;
  for (const Argument& field : fields) copies.items[copies.size++] = field.plan(capacity);
  return copies;
}

// The fewest rows that are worth giving to a CPU thread.
inline int64_t rows_per_thread(const FieldCopies& copies) {
  int64_t bytes = 64;
  for (const FieldCopy& copy : copies) bytes += copy.tensor_row_bytes();
  return wl::ceil_div(512 << 10, bytes);
}

// Copies the tensor's rows from `first_row` on to or from slots[0] to slots[count - 1].
void copy_rows_on_cpu(Direction direction, const FieldCopy& copy, int64_t first_row, const int32_t* slots,
                      int count, const wl::Faults& faults);

}  // namespace replay
