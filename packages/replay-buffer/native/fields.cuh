// The GPU implementation of fields.h. A block's rows are split into tasks, and its warps take the tasks in
// turn. A task copies a few units per lane of one field, so in a small batch the loads of all fields are in
// flight at once.
#pragma once

#include <per-tree/native/counter_warp.cuh>

#include "units.cuh"

namespace replay {

using per_tree::kBlockThreads, per_tree::kWorkers, per_tree::kWorkerWarps;

inline constexpr int kUnitsPerTask = kUnitsPerLane * wl::kWarp;

// The tasks of a block. Those of field i are numbered from first_task[i] up to first_task[i + 1].
struct Tasks {
  uint32_t count = 0;
  uint32_t first_task[kMaxFields + 1] = {};
  FieldCopies copies;

  // Numbers the tasks for blocks of `rows` rows, and returns how many there are.
  int64_t assign(int64_t rows) {
    int64_t tasks = 0;
    for (int field = 0; field < copies.size; ++field) {
      tasks += wl::ceil_div(rows * copies[field].units.value, kUnitsPerTask);
      count = first_task[field + 1] = static_cast<uint32_t>(tasks);
    }
    return tasks;
  }

  // The most items, up to a power of two, that leave each warp with one task. It is at least 1.
  int items_in_one_round(int rows_per_item, int max_items) {
    const int max_tasks = wl::larger(kWorkerWarps, copies.size);
    int items = max_items;
    while (assign(int64_t{items} * rows_per_item) > max_tasks && items > 1) items /= 2;
    return items;
  }
};

// How a launch splits its items, which are draws or added rows, among blocks.
struct WorkSplit {
  int items_per_block;
  int64_t blocks, slices;  // the blocks along y, which share the tasks of the same items
};

// A small launch gives a block up to `usual_items`. Every block takes a ticket from the same counter, so a
// large one gives it up to `max_items`, in order to have no more blocks than run at once.
inline WorkSplit split_work(const wl::Stream& stream, Tasks& tasks, int64_t items, int rows_per_item,
                            int usual_items, int max_items, int blocks_per_processor) {
  const int64_t resident_blocks = stream.processors() * blocks_per_processor;
  int per_block = wl::smaller<int64_t>(wl::ceil_div(items, resident_blocks), max_items);
  // 32 bits must count a block's units.
  if (tasks.assign(int64_t{per_block} * rows_per_item) > INT32_MAX / kUnitsPerTask) per_block = 1;
  per_block = wl::larger(per_block, tasks.items_in_one_round(rows_per_item, usual_items));
  const int64_t rounds = wl::ceil_div(tasks.assign(int64_t{per_block} * rows_per_item), kWorkerWarps);
  const int64_t blocks = wl::ceil_div(items, per_block);
  // Blocks that run for long would leave the device half empty at the end.
  const int64_t slices = wl::larger(resident_blocks / blocks, wl::smaller<int64_t>(rounds / 4, 1024));
  return {per_block, blocks, wl::larger<int64_t>(wl::smaller(rounds, slices), 1)};
}

// Steps through one warp's tasks on `rows` rows of the tensors. It finds a task's addresses from the kernel's
// arguments alone, so the first task can be ready before the previous kernel has ended.
//
// slot_of(row) gives the slot of one of those rows, or kSkipRow or kZeroRow.
template <bool has_stacks = false, int warps = kWorkerWarps>
class WarpTask {
 public:
  // The last warp gets the first task, because the first warps are busy drawing.
  WL_DEVICE WarpTask(const Tasks& tasks, int64_t first_row, uint32_t rows)
      : tasks_(tasks),
        first_row_(first_row),
        rows_(rows),
        task_(wl::warp_index() >= warps || rows == 0 ? tasks.count
                                                     : (blockIdx.y + 1) * warps - 1 - wl::warp_index()) {}

  WL_DEVICE bool exists() const { return task_ < tasks_.count; }
  WL_DEVICE void advance() { task_ += gridDim.y * warps; }

  // Finds the task's field and addresses, which the members below need.
  WL_DEVICE void locate() {
    while (task_ >= tasks_.first_task[field_ + 1]) ++field_;
    const FieldCopy field = copy();
    ring_ = field.ring;
    ring_pitch_ = field.ring_pitch;
    format_ = field.ring_piece_bytes | field.tensor_piece_bytes << 8 |
              static_cast<uint32_t>(field.conversion) << 16;
    spread_ = field.is_spread ? field.stored_units.value : 0;
    const uint32_t first_unit = (task_ - tasks_.first_task[field_]) * kUnitsPerTask + wl::lane_index();
    uint8_t* first_in_tensor = field.tensor_row(first_row_);
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) {
      const uint32_t index = first_unit + item * wl::kWarp;
      row_[item] = field.units.divide(index);
      const uint32_t in_stack = index - row_[item] * field.units.value;
      place_[item] = has_stacks ? field.stored_units.divide(in_stack) : 0;
      const uint32_t unit = in_stack - place_[item] * field.stored_units.value;
      in_row_[item] = unit * field.ring_piece_bytes;
      in_tensor_[item] = first_in_tensor + row_[item] * field.tensor_pitch +
                         (place_[item] * field.frame_bytes + unit * field.tensor_piece_bytes);
    }
  }

  WL_DEVICE const FieldCopy& copy() const { return tasks_.copies[field_]; }

  // Depends on all that locate() computes. Give it to PreviousKernel::wait, or the compiler puts that work
  // off.
  WL_DEVICE uint32_t digest() const {
    uint32_t mixed = ring_pitch_ ^ format_ ^ spread_;
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item)
      mixed ^= in_row_[item] ^ reinterpret_cast<uintptr_t>(in_tensor_[item]) >> 16;
    return mixed;
  }

  // find_slots(slots, rows, places) is slot_of for all of a lane's units at once, so that its own loads
  // overlap. `places` counts the frames of a stack.
  template <class FindSlots>
  WL_DEVICE void copy_from_ring(const FindSlots& find_slots) {
    int32_t slots[kUnitsPerLane];
    uint32_t rows[kUnitsPerLane];
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) rows[item] = wl::smaller(row_[item], rows_ - 1);
    find_slots(slots, rows, place_);
    LaneUnits units;
    load_units(units, in_slots(slots));
    LaneAddresses targets = in_tensor();
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) targets.is_used[item] &= slots[item] != kSkipRow;
    if (conversion() != Conversion::none) [[unlikely]]
      widen(units);
    store_units(units, targets);
  }

  // The first half of a copy into the ring, which needs no slots.
  WL_DEVICE void load_from_tensor(LaneUnits& units) const { load_units(units, in_tensor()); }

  template <class SlotOf>
  WL_DEVICE void store_in_ring(LaneUnits& units, const SlotOf& slot_of, const wl::Faults& faults) const {
    const LaneAddresses targets = in_ring(slot_of);
    if (conversion() != Conversion::none) [[unlikely]] {
      const unsigned overflows = narrow(units);
      uint32_t first = rows_;
      WL_UNROLL
      for (int item = 0; item < kUnitsPerLane; ++item) {
        if (targets.is_used[item] && (overflows >> item & 1)) first = wl::smaller(first, row_[item]);
      }
      if (first < rows_) faults.raise(wl::Fault::storage_overflow, first_row_ + first);
    }
    store_units(units, targets);
  }

  // Calls differs(row) wherever a copy into the ring would change it.
  template <class SlotOf, class Differs>
  WL_DEVICE void compare_with_ring(const SlotOf& slot_of, const Differs& differs) const {
    const LaneAddresses sources = in_ring(slot_of);
    LaneUnits given, stored;
    load_from_tensor(given);
    load_units(stored, sources);
    if (conversion() != Conversion::none) narrow(given);
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) {
      uint32_t bits = 0;
      WL_UNROLL
      for (int word = 0; word < 4; ++word) bits |= stored[item].words[word] ^ given[item].words[word];
      if (sources.is_used[item] && bits != 0) differs(row_[item]);
    }
  }

 private:
  const Tasks& tasks_;
  int64_t first_row_;
  uint32_t rows_, task_;
  int field_ = 0;
  // Copies of the field's members, since reading a kernel's arguments at a computed index is slow.
  uint8_t* ring_;
  uint32_t ring_pitch_, format_, spread_;
  uint32_t row_[kUnitsPerLane], place_[kUnitsPerLane];
  uint32_t in_row_[kUnitsPerLane];  // the byte in the ring's row
  uint8_t* in_tensor_[kUnitsPerLane];

  WL_DEVICE int ring_bytes() const { return format_ & 0xff; }
  WL_DEVICE int tensor_bytes() const { return format_ >> 8 & 0xff; }
  WL_DEVICE Conversion conversion() const { return static_cast<Conversion>(format_ >> 16); }

  WL_DEVICE LaneAddresses in_tensor() const {
    LaneAddresses addresses;
    addresses.bytes = tensor_bytes();
    addresses.spread = spread_;
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) {
      addresses.of[item] = in_tensor_[item];
      wl::compute_now(addresses.of[item]);
      addresses.is_used[item] = row_[item] < rows_;
      addresses.has_fourth_piece[item] = in_row_[item] + 3 * spread_ * ring_bytes() < ring_pitch_;
    }
    return addresses;
  }

  WL_DEVICE LaneAddresses in_slots(const int32_t (&slots)[kUnitsPerLane]) const {
    LaneAddresses addresses = in_tensor();
    addresses.bytes = ring_bytes();
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) {
      addresses.of[item] =
          ring_ + in_row_[item] + uint64_t{ring_pitch_} * static_cast<uint32_t>(wl::larger(slots[item], 0));
      addresses.is_used[item] &= slots[item] >= 0;
    }
    return addresses;
  }

  template <class SlotOf>
  WL_DEVICE LaneAddresses in_ring(const SlotOf& slot_of) const {
    int32_t slots[kUnitsPerLane];
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item)
      slots[item] = slot_of(wl::smaller(row_[item], rows_ - 1));
    return in_slots(slots);
  }

  WL_DEVICE unsigned narrow(LaneUnits& units) const {
    return conversion() == Conversion::bf16 ? narrow_units<wl::bf16>(units) : narrow_units<wl::f16>(units);
  }

  WL_DEVICE void widen(LaneUnits& units) const {
    if (conversion() == Conversion::bf16) return widen_halves<wl::bf16>(units);
    if (conversion() == Conversion::f16) return widen_halves<wl::f16>(units);
    widen_units(units, [scale = copy().scale](const Unit& unit, int index) {
      return static_cast<float>(unit.words[0] >> 8 * index & 0xff) * scale;
    });
  }
};

}  // namespace replay
