// The GPU implementation of fields.h. A block's rows are split into tasks, and its warps take the tasks in
// turn. A task copies a few units per lane of one field, so in a small batch the loads of all fields are in
// flight at once.
#pragma once

#include <per-tree/native/counter_warp.cuh>

#include "fields.h"

namespace replay {

using per_tree::kWorkerWarps;

inline constexpr int kUnitsPerLane = 4;
inline constexpr int kUnitsPerTask = kUnitsPerLane * wl::kWarp;

// Numbers the tasks for blocks of `rows` rows, and returns how many there are.
inline int64_t assign_tasks(FieldCopies& copies, int64_t rows) {
  int64_t tasks = 0;
  for (int field = 0; field < copies.size; ++field) {
    copies.items[field].first_task = static_cast<uint32_t>(tasks);
    tasks += wl::ceil_div(rows * copies[field].units.value, kUnitsPerTask);
    copies.items[field].end_task = static_cast<uint32_t>(tasks);
  }
  return tasks;
}

// How a launch splits its items, which are draws or added rows, among blocks.
struct WorkSplit {
  int items_per_block;
  int64_t blocks, slices;  // the blocks along y, which share the tasks of the same items
};

// Gives a block as many items as leave each warp with one task. `max_items` is a power of two.
inline WorkSplit split_work(const wl::Stream& stream, FieldCopies& copies, int64_t items, int rows_per_item,
                            int max_items) {
  const int max_tasks = wl::larger(kWorkerWarps, copies.size);
  int per_block = max_items;
  while (per_block > 1 && assign_tasks(copies, int64_t{per_block} * rows_per_item) > max_tasks)
    per_block /= 2;
  const int64_t tasks = assign_tasks(copies, int64_t{per_block} * rows_per_item);
  const int64_t blocks = wl::ceil_div(items, per_block);
  const int64_t max_slices = wl::ceil_div(stream.processors() * 8, blocks);
  return {per_block, blocks, wl::smaller(wl::ceil_div(tasks, kWorkerWarps), max_slices)};
}

// Hides where a value came from. The compiler would otherwise compute it again in a branch around every
// store.
WL_DEVICE uint32_t computed_once(uint32_t value) {
#ifdef WL_DEVICE_PASS
  asm volatile("" : "+r"(value));
#endif
  return value;
}

template <class T, int count>
struct alignas(sizeof(T) * count) Pack {
  T values[count];
};

struct LaneUnits {
  const uint8_t* sources[kUnitsPerLane];
  uint8_t* targets[kUnitsPerLane];
  int32_t slots[kUnitsPerLane];

  // Returns the first item in which a value overflowed, or kUnitsPerLane.
  template <Direction direction, class Stored, class Given, int count>
  WL_DEVICE int copy() const {
    using From = std::conditional_t<direction == Direction::into_ring, Given, Stored>;
    using To = std::conditional_t<direction == Direction::into_ring, Stored, Given>;
    Pack<From, count> loaded[kUnitsPerLane] = {};
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) {
      if (slots[item] >= 0) loaded[item] = *reinterpret_cast<const Pack<From, count>*>(sources[item]);
    }
    int first_overflow = kUnitsPerLane;
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) {
      Pack<To, count> converted;
      bool overflowed = false;
      WL_UNROLL
      for (int index = 0; index < count; ++index) {
        if constexpr (wl::is_half<To>) {
          converted.values[index] = narrow<To>(loaded[item].values[index], overflowed);
        } else {
          converted.values[index] = wl::convert<To>(loaded[item].values[index]);
        }
      }
      if (overflowed) first_overflow = wl::smaller(first_overflow, item);
      if (slots[item] != kSkipRow) *reinterpret_cast<Pack<To, count>*>(targets[item]) = converted;
    }
    return first_overflow;
  }

  template <Direction direction>
  WL_DEVICE int copy(Unit unit) const {
    if (unit == Unit::bytes_16) return copy<direction, uint32_t, uint32_t, 4>();
    if (unit == Unit::bytes_4) return copy<direction, uint32_t, uint32_t, 1>();
    if (unit == Unit::bytes_1) return copy<direction, uint8_t, uint8_t, 1>();
    if (unit == Unit::four_bf16) return copy<direction, wl::bf16, float, 4>();
    if (unit == Unit::one_bf16) return copy<direction, wl::bf16, float, 1>();
    if (unit == Unit::four_f16) return copy<direction, wl::f16, float, 4>();
    return copy<direction, wl::f16, float, 1>();
  }
};

// Steps through one warp's tasks. The last warp gets the first task, because the first warps are busy
// drawing.
struct TaskCursor {
  uint32_t task;
  int field = 0;

  // It needs no slots, so a warp can find its first task while others are still drawing them.
  WL_DEVICE explicit TaskCursor(const FieldCopies& copies)
      : task((blockIdx.y + 1) * kWorkerWarps - 1 - wl::warp_index()) {
    find_field(copies);
  }

  WL_DEVICE void advance(const FieldCopies& copies) {
    task += gridDim.y * kWorkerWarps;
    find_field(copies);
  }

 private:
  WL_DEVICE void find_field(const FieldCopies& copies) {
    while (field < copies.size && task >= copies[field].end_task) ++field;
  }
};

// For the workers of a block: copies `rows` rows of the tensor from `first_row` on. slot_of(row,
// from_last_step) gives the slot of the block's row, or kSkipRow or kZeroRow.
template <Direction direction, class SlotOf>
WL_DEVICE void copy_rows(const FieldCopies& copies, TaskCursor cursor, int64_t first_row, uint32_t rows,
                         const SlotOf& slot_of, const wl::Faults& faults) {
  for (; cursor.field < copies.size; cursor.advance(copies)) {
    const FieldCopy copy = copies[cursor.field];
    const uint32_t first_unit = (cursor.task - copy.first_task) * kUnitsPerTask;
    uint8_t* first_in_tensor = copy.tensor_row(first_row);
    LaneUnits lane;
    WL_UNROLL
    for (int item = 0; item < kUnitsPerLane; ++item) {
      const uint32_t index = first_unit + item * wl::kWarp + wl::lane_index();
      const uint32_t row = computed_once(copy.units.divide(index)), unit = index - row * copy.units.value;
      const int32_t slot = slot_of(wl::smaller(row, rows - 1), copy.from_last_step);
      lane.slots[item] = row < rows ? slot : kSkipRow;
      uint8_t* stored = copy.ring_row(wl::larger(slot, 0)) + unit * copy.ring_unit_bytes;
      uint8_t* tensor = first_in_tensor + row * copy.tensor_pitch + unit * copy.tensor_unit_bytes;
      lane.sources[item] = direction == Direction::into_ring ? tensor : stored;
      lane.targets[item] = direction == Direction::into_ring ? stored : tensor;
    }
    if (const int item = lane.copy<direction>(copy.unit); item < kUnitsPerLane) {
      const uint32_t row = copy.units.divide(first_unit + item * wl::kWarp + wl::lane_index());
      faults.raise(wl::Fault::storage_overflow, first_row + row);
    }
  }
}

}  // namespace replay
