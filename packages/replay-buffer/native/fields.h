// Moves rows between a field's ring and the caller's tensor, widening or narrowing 16-bit storage on the way.
#pragma once

#include <vector>

#include "ring.h"

namespace replay {

inline constexpr int kMostFields = 32;
inline constexpr int64_t kMostElementsInDraw = 1 << 28;

enum class Direction { into_ring, out_of_ring };

// The piece of a row that a GPU thread moves at once.
enum class Unit : uint8_t { bytes_16, bytes_4, bytes_1, four_bf16, one_bf16, four_f16, one_f16 };

// Beside a slot: a row that is left alone, and one past the end of its sequence, which becomes zeros.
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

struct FieldMove {
  uint8_t *ring, *outer;
  int64_t outer_pitch;  // in bytes
  uint64_t reciprocal;  // 2^63 / units, rounded up
  uint32_t units;       // in a row
  uint32_t ring_pitch;
  uint32_t first_task, end_task;  // see fields.cuh
  uint8_t ring_unit_bytes, outer_unit_bytes;
  Unit unit;
  bool from_last_step;

  WL_HD int64_t outer_row_bytes() const { return int64_t{units} * outer_unit_bytes; }
  WL_HD uint8_t* ring_row(int32_t slot) const {
    return ring + uint64_t{ring_pitch} * static_cast<uint32_t>(slot);
  }
  // index / units, without the cost of a division.
  WL_HD uint32_t row_of(uint32_t index) const { return wl::multiply_high(2 * uint64_t{index}, reciprocal); }
  WL_HD uint8_t* outer_row(int64_t row) const { return outer + row * outer_pitch; }
};

using FieldMoves = wl::List<FieldMove, kMostFields>;

// One field as an operation's argument.
template <class RingTensor, class OuterTensor>
struct Field {
  RingTensor ring;
  OuterTensor outer;
  bool from_last_step;  // of an n-step return, instead of its first
  WL_FIELDS(ring, outer, from_last_step)

  template <class RingArgument>
  void check(const RingArgument& shape, int64_t rows) const {
    const int64_t elements = ring.size() / shape.capacity;
    wl::require(elements > 0 && elements <= kMostElementsInDraw / shape.length && ring.contiguous() &&
                    ring.size() == elements * shape.capacity,
                "needs the fields of a ReplayBuffer");
    wl::require(outer.size() % elements == 0 && outer.size() / elements == rows &&
                    (outer.contiguous() || outer.cols == elements),
                "needs each field's rows whole, and as many of each");
    const bool is_narrowed = outer.dtype == WL_F32 && (ring.dtype == WL_BF16 || ring.dtype == WL_F16);
    wl::require(outer.dtype == ring.dtype || is_narrowed, "needs each field in its own dtype");
  }

  // Takes the widest unit that both sides are aligned to.
  FieldMove plan(int32_t capacity) const {
    const int64_t elements = ring.size() / capacity;
    const int64_t row_bytes = elements * wl::dtype_bytes(outer.dtype);
    const int64_t pitch = outer.contiguous() ? row_bytes : outer.stride * wl::dtype_bytes(outer.dtype);
    const auto fits = [&](int bytes) {
      return (row_bytes | pitch) % bytes == 0 && wl::is_aligned(ring.data, bytes) &&
             wl::is_aligned(outer.data, bytes);
    };
    const uint8_t bytes = fits(16) ? 16 : fits(4) ? 4 : 1;
    Unit unit = bytes == 16 ? Unit::bytes_16 : bytes == 4 ? Unit::bytes_4 : Unit::bytes_1;
    const bool is_narrowed = ring.dtype != outer.dtype;
    if (is_narrowed && ring.dtype == WL_BF16) unit = bytes == 16 ? Unit::four_bf16 : Unit::one_bf16;
    if (is_narrowed && ring.dtype == WL_F16) unit = bytes == 16 ? Unit::four_f16 : Unit::one_f16;
    return {.ring = const_cast<uint8_t*>(ring.data),
            .outer = const_cast<uint8_t*>(outer.data),
            .outer_pitch = pitch,
            .reciprocal = (uint64_t{1} << 63) / (row_bytes / bytes) + 1,
            .units = static_cast<uint32_t>(row_bytes / bytes),
            .ring_pitch = static_cast<uint32_t>(elements * wl::dtype_bytes(ring.dtype)),
            .ring_unit_bytes = static_cast<uint8_t>(is_narrowed ? bytes / 2 : bytes),
            .outer_unit_bytes = bytes,
            .unit = unit,
            .from_last_step = from_last_step};
  }
};

template <class Argument, class RingArgument>
void check_fields(const std::vector<Argument>& fields, const RingArgument& ring, int64_t rows) {
  wl::require(!fields.empty() && fields.size() <= kMostFields, "has too many fields, or none");
  for (const Argument& field : fields) field.check(ring, rows);
}

template <class Argument>
FieldMoves plan_moves(const std::vector<Argument>& fields, int32_t capacity) {
  FieldMoves moves;
  for (const Argument& field : fields) moves.items[moves.size++] = field.plan(capacity);
  return moves;
}

// How many rows are worth a CPU thread's while.
inline int64_t rows_per_thread(const FieldMoves& moves) {
  int64_t bytes = 64;
  for (const FieldMove& move : moves) bytes += move.outer_row_bytes();
  return wl::ceil_div(512 << 10, bytes);
}

// Moves outer rows from `first_row` on to or from slots[0] to slots[count - 1].
void move_rows_on_cpu(Direction direction, const FieldMove& move, int64_t first_row, const int32_t* slots,
                      int count, const wl::Faults& faults);

}  // namespace replay
