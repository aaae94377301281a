// The GPU implementation of fields.h.
#pragma once

#include "tasks.cuh"

namespace replay {

// From a shuffle the compiler knows that all lanes agree, so branches on a task need not allow for
// divergence.
WL_DEVICE int uniform_warp_index() {
  return __shfl_sync(wl::kAllLanes, wl::warp_index(), 0);
}

// Steps through one warp's tasks on `rows` rows of the tensors. It locates a task from the kernel's arguments
// alone, so the first task can be ready before the previous kernel has ended.
//
// slot_of(row) gives the slot of one of those rows, or kSkipRow or kZeroRow. Each frame of a stack counts as
// a row there.
template <Job job, int warps = kWorkerWarps>
class WarpTask {
 public:
  // The last warp gets the first task, because the first warps are busy drawing.
  WL_DEVICE WarpTask(const Tasks& tasks, int warp, int64_t first_row, uint32_t rows)
      : tasks_(tasks),
        first_row_(first_row),
        rows_(rows),
        task_(warp >= warps || rows == 0 ? tasks.count : (blockIdx.y + 1) * warps - 1 - warp) {}

  WL_DEVICE bool exists() const { return task_ < tasks_.count; }
  WL_DEVICE void advance() { task_ += gridDim.y * warps; }

  // Finds the task's field and addresses, which the members below need.
  WL_DEVICE void locate() {
    int index = field_index();
    while (task_ >= tasks_.first_task[index + 1]) ++index;
    const FieldCopy& field = tasks_.copies[index];
    const uint32_t first = (task_ - tasks_.first_task[index]) * field.task_pieces;
    own_count_ =
        wl::smaller<int32_t>(rows_ * field.pieces.value - first, field.task_pieces) - wl::lane_index();
    piece_ = first + wl::lane_index();
    stored_pieces_ = field.stored_pieces;
    first_rows_ = {stored_row(0), stored_row(1), stored_row(2), stored_row(3)};
    ring_ = field.ring;
    ring_pitch_ = field.ring_pitch;
    format_ = field.ring_piece_bytes | field.tensor_piece_bytes << 5 |
              static_cast<uint32_t>(field.conversion) << 10 | (field.tensor_gap != 0) << 12 | index << 13;
    if (job == Job::add || field.span_bytes == 0) {
      tensor_ = field.tensor_row(first_row_) + uint64_t{piece_} * field.tensor_piece_bytes;
      return;
    }
    const uint32_t row = field.pieces.divide(first), stored = stored_pieces_.divide(first);
    const uint32_t byte = (first - stored * stored_pieces_.value) * field.span_bytes;
    tensor_ =
        field.tensor_row(first_row_ + row) + uint64_t{stored - row * field.stack} * field.frame_bytes + byte;
    ring_ += field.conversion == Conversion::none        ? byte
             : field.conversion == Conversion::scaled_u8 ? byte / 4
                                                         : byte / 2;
    format_ |= wl::smaller<uint32_t>(field.frame_bytes - byte, field.span_bytes) << 18;
  }

  WL_DEVICE const FieldCopy& copy() const { return tasks_.copies[field_index()]; }

  // The rows of the ring that the task touches are those from the first up to the end.
  WL_DEVICE uint32_t first_stored_row() const { return stored_pieces_.divide(piece_ - wl::lane_index()); }
  WL_DEVICE uint32_t end_stored_row() const {
    return has_group(0) ? stored_pieces_.divide(piece_ + own_count_ - 1) + 1 : 0;
  }

  // Depends on all that locate() computes. Give it to PreviousKernel::wait, or the compiler puts that work
  // off.
  WL_DEVICE uint32_t digest() const {
    const auto bits = [](const void* address) { return reinterpret_cast<uintptr_t>(address) >> 16; };
    const uint32_t mixed = own_count_ ^ first_rows_.x ^ first_rows_.y ^ first_rows_.z ^ first_rows_.w;
    return mixed ^ format_ ^ stored_pieces_.value ^ stored_pieces_.multiplier ^ stored_pieces_.shift ^
           bits(ring_) ^ ring_pitch_ ^ bits(tensor_);
  }

  template <class SlotOf>
  WL_DEVICE void copy_from_ring(const SlotOf& slot_of) const {
    if (span_bytes() > 0) return copy_span_from_ring(slot_of_span(slot_of));
    const auto copy_as = [&]<class Stored>(Stored, const auto& convert) {
      gather_groups<Stored, 0>(slot_of, convert, 0);
    };
    if (conversion() == Conversion::none) [[likely]]
      return with_width(ring_bytes(),
                        [&](auto stored) { copy_as(stored, [](auto piece) { return piece; }); });
    const auto widen = [converter = Converter{conversion(), copy().scale}](auto piece) {
      return converter.widen(piece);
    };
    if (ring_bytes() == 8) return copy_as(TwoWords{}, widen);
    if (ring_bytes() == 4) return copy_as(uint32_t{}, widen);
    if (ring_bytes() == 2) return copy_as(uint16_t{}, widen);
    copy_as(uint8_t{}, widen);
  }

  // The first half of a copy into the ring, which needs no slots. A span has no such half.
  WL_DEVICE void load_from_tensor(LanePieces& pieces) const {
    if (span_bytes() > 0) return;
    with_width(tensor_bytes(), [&]<class Given>(Given) {
      Given* sources[kPiecesInGroup];
      for_each_piece<Given, Given>([&](int item) {
        if (item % kPiecesInGroup == 0) group_in_tensor(item, sources);
        // A narrow piece is widened by its load. Doing that afterwards would wait for the load.
        std::conditional_t<(sizeof(Given) < 4), uint32_t, Given> piece = {};
        if (has_piece(item)) piece = *sources[item % kPiecesInGroup];
        pieces.set(item, piece);
      });
    });
  }

  template <class SlotOf>
  WL_DEVICE void store_in_ring(const LanePieces& pieces, const SlotOf& slot_of,
                               const wl::Faults& faults) const {
    if (span_bytes() > 0) {
      const int32_t slot = slot_of_span(slot_of);
      if (slot >= 0) copy_span<1>(tensor_, true, ring_row(slot), span_bytes());
      return;
    }
    store(pieces, faults, [&]<class Stored>(int item, Stored) { return in_ring<Stored>(item, slot_of); });
  }

  // The same for rows that go in consecutive slots, which is much less work.
  WL_DEVICE void store_from_slot(const LanePieces& pieces, uint32_t first_slot,
                                 const wl::Faults& faults) const {
    store(pieces, faults, [&]<class Stored>(int item, Stored) {
      Stored* first = reinterpret_cast<Stored*>(ring_row(first_slot)) + piece_;
      return InRing<Stored>{first + item * wl::kWarp, has_piece(item) ? 0 : kSkipRow};
    });
  }

  // Calls differs(row) wherever storing the pieces would change the ring.
  template <class SlotOf, class Differs>
  WL_DEVICE void compare_with_ring(const LanePieces& pieces, const SlotOf& slot_of,
                                   const Differs& differs) const {
    if (span_bytes() > 0) {
      const int32_t slot = slot_of_span(slot_of);
      if (slot >= 0 && span_differs(tensor_, ring_row(slot), span_bytes())) differs(first_stored_row());
      return;
    }
    uint32_t compared = 0, different = 0;
    bool overflowed = false;
    with_narrowing([&]<class Given>(Given, const auto& narrow) {
      using Stored = decltype(narrow(Given{}, overflowed));
      Stored stored[most_pieces(sizeof(Stored), sizeof(Given))] = {};
      for_each_piece<Stored, Given>([&](int item) {
        const auto [address, slot] = in_ring<Stored>(item, slot_of);
        if (slot >= 0) stored[item] = *address;
        if (slot >= 0) compared |= 1u << item;
      });
      for_each_piece<Stored, Given>([&](int item) {
        if (differ(stored[item], narrow(pieces.get<Given>(item), overflowed))) different |= 1u << item;
      });
    });
    for (different &= compared; different != 0; different &= different - 1)
      differs(stored_row(__ffs(different) - 1));
  }

 private:
  const Tasks& tasks_;
  int64_t first_row_;
  uint32_t rows_, task_;
  int32_t own_count_;  // of the task's pieces from this lane's first on, so it may be negative
  uint32_t piece_;     // this lane's first, counted from the start of the block's rows
  uint4
      first_rows_;  // of the first group; an array would make the compiler forget what the pointers point to
  // Made from the field's members, since reading a kernel's arguments at a computed index is slow.
  uint8_t* ring_;
  uint8_t* tensor_;  // that piece's address, but for the gaps between rows; or the span's
  wl::Divisor stored_pieces_;
  uint32_t ring_pitch_, format_ = 0;

  WL_DEVICE uint8_t* ring_row(uint32_t slot) const { return ring_ + uint64_t{ring_pitch_} * slot; }

  WL_DEVICE int ring_bytes() const { return format_ & 31; }
  WL_DEVICE int tensor_bytes() const { return format_ >> 5 & 31; }
  WL_DEVICE Conversion conversion() const { return static_cast<Conversion>(format_ >> 10 & 3); }
  WL_DEVICE bool has_gaps() const { return format_ >> 12 & 1; }
  WL_DEVICE int field_index() const { return format_ >> 13 & 31; }
  WL_DEVICE int span_bytes() const { return job == Job::add ? 0 : format_ >> 18; }

  WL_DEVICE bool has_group(int first_item) const {
    return first_item * wl::kWarp < own_count_ + wl::lane_index();
  }
  WL_DEVICE bool has_piece(int item) const { return item * wl::kWarp < own_count_; }

  // The same as Divisor::divide, in 32 bits.
  WL_DEVICE uint32_t stored_row(int item) const {
    return __umulhi(2 * piece_ + 2 * item * wl::kWarp, stored_pieces_.multiplier) >>
           (stored_pieces_.shift - 31);
  }

  template <class Stored, class Given, class Visit>
  WL_DEVICE void for_each_piece(const Visit& visit) const {
    WL_UNROLL
    for (int item = 0; item < most_pieces(sizeof(Stored), sizeof(Given)); ++item) {
      if (item > 0 && item % kPiecesInGroup == 0 && !has_group(item)) return;
      visit(item);
    }
  }

  // Addresses are computed even where they are not used, which needs no branch. A task on a tensor with gaps
  // has only one group.
  template <class Piece>
  WL_DEVICE void group_in_tensor(int first, Piece* (&addresses)[kPiecesInGroup]) const {
    uint8_t* bases[kPiecesInGroup] = {tensor_, tensor_, tensor_, tensor_};
    if (first == 0 && has_gaps()) [[unlikely]] {
      WL_UNROLL
      for (int item = 0; item < kPiecesInGroup; ++item)
        bases[item] += copy().pieces.divide(piece_ + item * wl::kWarp) * copy().tensor_gap;
    }
    WL_UNROLL
    for (int item = 0; item < kPiecesInGroup; ++item)
      addresses[item] = reinterpret_cast<Piece*>(bases[item]) + (first + item) * wl::kWarp;
  }

  template <class Piece>
  struct InRing {
    Piece* address;
    int32_t slot;
  };

  template <class Piece, class SlotOf>
  WL_DEVICE InRing<Piece> in_ring(int item, const SlotOf& slot_of) const {
    const auto [a, b, c, d] = first_rows_;
    const uint32_t row = item == 0 ? a : item == 1 ? b : item == 2 ? c : item == 3 ? d : stored_row(item);
    const uint32_t column = piece_ + item * wl::kWarp - row * stored_pieces_.value;
    const int32_t slot = has_piece(item) ? slot_of(row) : kSkipRow;
    return {reinterpret_cast<Piece*>(ring_row(slot)) + column, slot};
  }

  template <class Locate>
  WL_DEVICE void store(const LanePieces& pieces, const wl::Faults& faults, const Locate& in_ring_of) const {
    uint32_t overflows = 0;
    with_narrowing([&]<class Given>(Given, const auto& narrow) {
      using Stored = decltype(narrow(Given{}, std::declval<bool&>()));
      for_each_piece<Stored, Given>([&](int item) {
        bool overflowed = false;
        const Stored piece = narrow(pieces.get<Given>(item), overflowed);
        const auto [address, slot] = in_ring_of(item, piece);
        if (slot >= 0) *address = piece;
        if (slot >= 0 && overflowed) overflows |= 1u << item;
      });
    });
    if (overflows != 0) [[unlikely]]
      faults.raise(wl::Fault::storage_overflow, first_row_ + stored_row(__ffs(overflows) - 1));
  }

  // Each group is stored after the later ones, so that all loads come first. `written` has a bit for each
  // piece that must be, and is handed on and back so that it takes one register.
  template <class Stored, int first, class SlotOf, class Convert>
  WL_DEVICE uint32_t gather_groups(const SlotOf& slot_of, const Convert& convert, uint32_t written) const {
    using Piece = decltype(convert(Stored{}));
    Stored pieces[kPiecesInGroup] = {};
    WL_UNROLL
    for (int item = 0; item < kPiecesInGroup; ++item) {
      const auto [address, slot] = in_ring<Stored>(first + item, slot_of);
      if (slot >= 0) pieces[item] = *address;
      if (slot != kSkipRow) written |= 1u << (first + item);
    }
    if constexpr (first + kPiecesInGroup < most_pieces(sizeof(Stored), sizeof(Piece))) {
      wl::compute_now(written);
      if (has_group(first + kPiecesInGroup))
        written = gather_groups<Stored, first + kPiecesInGroup>(slot_of, convert, written);
    }
    Piece* targets[kPiecesInGroup];
    group_in_tensor(first, targets);
    WL_UNROLL
    for (int item = 0; item < kPiecesInGroup; ++item) {
      const Piece piece = convert(pieces[item]);
      if (written >> (first + item) & 1) *targets[item] = piece;
    }
    return written;
  }

  template <class SlotOf>
  WL_DEVICE int32_t slot_of_span(const SlotOf& slot_of) const {
    return has_group(0) ? slot_of(first_stored_row()) : kSkipRow;
  }

  WL_DEVICE void copy_span_from_ring(int32_t slot) const {
    if (slot == kSkipRow) return;
    const uint8_t* source = ring_row(wl::larger(slot, 0));
    wl::compute_now(source);
    if (conversion() == Conversion::none) return copy_span<1>(source, slot >= 0, tensor_, span_bytes());
    const Converter converter{conversion(), copy().scale};
    if (conversion() == Conversion::scaled_u8)
      return copy_span<4>(source, slot >= 0, tensor_, span_bytes(), converter);
    copy_span<2>(source, slot >= 0, tensor_, span_bytes(), converter);
  }

  // Calls visit(Given{}, narrow), where narrow(piece, overflowed) gives what the ring holds for a piece.
  template <class Visit>
  WL_DEVICE void with_narrowing(const Visit& visit) const {
    if (conversion() == Conversion::none) [[likely]]
      return with_width(tensor_bytes(),
                        [&](auto given) { visit(given, [](auto piece, bool&) { return piece; }); });
    const auto narrow = [converter = Converter{conversion()}](auto piece, bool& overflowed) {
      return converter.narrow(piece, overflowed);
    };
    if (tensor_bytes() == 16) return visit(FourWords{}, narrow);
    visit(uint32_t{}, narrow);
  }
};

}  // namespace replay
