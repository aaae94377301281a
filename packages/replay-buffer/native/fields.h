// Copies rows between a field's ring and the caller's tensor, and converts their elements on the way.
#pragma once

#include <warpline/divisor.h>

#include <vector>

#include "ring.h"

namespace replay {

inline constexpr int kMaxFields = 32;
inline constexpr int64_t kMaxElementsInDraw = 1 << 28;

enum class Direction { into_ring, out_of_ring };

// What the ring holds in place of the tensor's f32 elements, if it holds anything else.
enum class Conversion : uint8_t { none, bf16, f16, scaled_u8 };

// What a field's tensor holds: whole rows, or frames (see frames.h).
enum class Content : uint8_t { rows, frames, frames_with_next, next_frames };
inline constexpr int kContents = 4;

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

// A piece is the part of a row that a GPU thread moves with one load and one store.
struct FieldCopy {
  uint8_t *ring, *tensor;
  int64_t tensor_pitch, tensor_gap;  // the bytes from a row's start, and from its end, to the next row
  wl::Divisor pieces;                // per row of the tensor; below 2^30
  wl::Divisor stored_pieces;         // per row of the ring, which is one frame of a stack
  uint32_t ring_pitch, frame_bytes;  // the bytes of such a row in the ring and in the tensor
  float scale;
  uint16_t stack;
  uint16_t task_pieces, span_bytes;  // see tasks.cuh
  uint8_t ring_piece_bytes, tensor_piece_bytes;
  Conversion conversion;
  Content content;
  bool from_last_step, pads_with_zeros;

  WL_HD uint8_t* ring_row(int32_t slot) const {
    return ring + uint64_t{ring_pitch} * static_cast<uint32_t>(slot);
  }
  WL_HD uint8_t* tensor_row(int64_t row) const { return tensor + row * tensor_pitch; }
};

using FieldCopies = wl::List<FieldCopy, kMaxFields>;

// One field as an operation's argument. A field of frames may come with the field that it is the next of.
template <class RingTensor, class UserTensor>
struct Field {
  RingTensor ring;
  UserTensor tensor;
  wl::Optional<UserTensor> next;
  bool holds_frames, pads_with_zeros;
  uint16_t stack;       // the frames in a row of the tensor
  float scale;          // of a u8 field that is read as f32
  bool from_last_step;  // of an n-step return, instead of its first
  WL_FIELDS(ring, tensor, next, holds_frames, pads_with_zeros, stack, scale, from_last_step)

  // `slots` counts the ring's rows or frames, and `length` the rows in a draw.
  void check(int64_t slots, int64_t length, int64_t rows) const {
    const int64_t stored = slots > 0 ? ring.size() / slots : 0, elements = stored * stack;
    wl::require(stored <= kMaxElementsInDraw && elements > 0 && elements <= kMaxElementsInDraw / length &&
                    ring.contiguous() && ring.size() == stored * slots &&
                    (holds_frames || (stack == 1 && !next)),
                "needs the fields of a ReplayBuffer");
    const auto has_rows = [&](const UserTensor& given) {
      return given.size() % elements == 0 && given.size() / elements == rows &&
             (given.contiguous() || given.cols == elements);
    };
    wl::require(has_rows(tensor) && (!next || has_rows(next)),
                "needs whole rows, and the same number of them in every field");
    const bool is_read = std::is_same_v<UserTensor, wl::AnyOutput>;
    wl::require(is_read || stack == 1, "needs one frame per row");
    const bool converts =
        conversion() != Conversion::none && (conversion() != Conversion::scaled_u8 || is_read);
    wl::require((tensor.dtype == ring.dtype || converts) && (!next || next.dtype == tensor.dtype),
                "needs each field in its own dtype");
  }

  Conversion conversion() const {
    if (tensor.dtype != WL_F32) return Conversion::none;
    if (ring.dtype == WL_BF16) return Conversion::bf16;
    if (ring.dtype == WL_F16) return Conversion::f16;
    return ring.dtype == WL_U8 ? Conversion::scaled_u8 : Conversion::none;
  }

  // Takes the widest piece that both sides are aligned to.
  FieldCopy plan(const UserTensor& given, Content content, int64_t slots) const {
    const int element_bytes = wl::dtype_bytes(given.dtype),
              ratio = element_bytes / wl::dtype_bytes(ring.dtype);
    const int64_t frame_bytes = ring.size() / slots * element_bytes;
    const int64_t pitch = given.contiguous() ? frame_bytes * stack : given.stride * element_bytes;
    const uint64_t bits = 16 | frame_bytes | pitch | reinterpret_cast<uintptr_t>(given.data) |
                          reinterpret_cast<uintptr_t>(ring.data) * ratio;
    const uint8_t widest = bits & (0 - bits), bytes = ratio > 1 && widest < 16 ? element_bytes : widest;
    const int64_t pieces = frame_bytes / bytes;
    return {.ring = const_cast<uint8_t*>(ring.data),
            .tensor = const_cast<uint8_t*>(given.data),
            .tensor_pitch = pitch,
            .tensor_gap = pitch - frame_bytes * stack,
            .pieces = wl::Divisor::of(pieces * stack),
            .stored_pieces = wl::Divisor::of(pieces),
            .ring_pitch = static_cast<uint32_t>(frame_bytes / ratio),
            .frame_bytes = static_cast<uint32_t>(frame_bytes),
            .scale = scale,
            .stack = stack,
            .ring_piece_bytes = static_cast<uint8_t>(bytes / ratio),
            .tensor_piece_bytes = bytes,
            .conversion = conversion(),
            .content = content,
            .from_last_step = from_last_step || content == Content::next_frames,
            .pads_with_zeros = pads_with_zeros};
  }

  void add_copies(FieldCopies& copies, int64_t slots) const {
    const Content content = !holds_frames ? Content::rows
                            : next        ? Content::frames_with_next
                                          : Content::frames;
    copies.items[copies.size++] = plan(tensor, content, slots);
    if (next) copies.items[copies.size++] = plan(next, Content::next_frames, slots);
  }
};

template <class Argument>
void check_fields(const std::vector<Argument>& fields, const Ring& ring, int32_t frames, int64_t rows) {
  int copies = 0;
  for (const Argument& field : fields) {
    field.check(field.holds_frames ? frames : ring.capacity, ring.length, rows);
    copies += field.next ? 2 : 1;
  }
  wl::require(copies > 0 && copies <= kMaxFields, "needs from 1 to 32 fields");
}

// The fewest rows that are worth giving to a CPU thread.
inline int64_t rows_per_thread(const FieldCopies& copies) {
  int64_t bytes = 64;
  for (const FieldCopy& copy : copies) bytes += int64_t{copy.frame_bytes} * copy.stack;
  return wl::ceil_div(512 << 10, bytes);
}

// Copies the tensor's rows from `first_row` on to or from slots[0] to slots[count - 1]. Of a stack, it copies
// the one frame at `place`.
void copy_rows_on_cpu(Direction direction, const FieldCopy& copy, int64_t first_row, const int32_t* slots,
                      int count, const wl::Faults& faults, int place = 0);

// Whether a slot holds other bits than a copy of the tensor's row would give it.
bool row_differs_on_cpu(const FieldCopy& copy, int64_t row, int32_t slot);

}  // namespace replay
