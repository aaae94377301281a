// The GPU's side of fields.h. A block's rows are cut into tasks, each a few units a lane of one field, and
// its warps take the tasks in turn. So in a small batch every field's loads are in flight at once.
#pragma once

#include <per-tree/native/counter_warp.cuh>

#include "fields.h"

namespace replay {

using per_tree::kWorkerWarps;

inline constexpr int kUnitsPerLane = 4;
inline constexpr int kUnitsPerTask = kUnitsPerLane * wl::kWarp;

// Numbers the tasks for blocks of `rows` rows, and returns how many there are.
inline int64_t assign_tasks(FieldMoves& moves, int64_t rows) {
  int64_t tasks = 0;
  for (int field = 0; field < moves.size; ++field) {
    moves.items[field].first_task = static_cast<uint32_t>(tasks);
    tasks += wl::ceil_div(rows * moves[field].units, kUnitsPerTask);
    moves.items[field].end_task = static_cast<uint32_t>(tasks);
  }
  return tasks;
}

// How a launch divides its items, which are draws or added rows.
struct Division {
  int items_per_block;
  int64_t blocks, slices;  // the slices, along y, share the tasks of one block's items
};

// Gives a block as many items as keep each warp to one task. `most_items` is a power of two.
inline Division divide(const wl::Stream& stream, FieldMoves& moves, int64_t items, int rows_per_item,
                       int most_items) {
  const int most_tasks = wl::larger(kWorkerWarps, moves.size);
  int each = most_items;
  while (each > 1 && assign_tasks(moves, int64_t{each} * rows_per_item) > most_tasks) each /= 2;
  const int64_t tasks = assign_tasks(moves, int64_t{each} * rows_per_item);
  const int64_t blocks = wl::ceil_div(items, each);
  const int64_t room = wl::ceil_div(stream.processors() * 8, blocks);
  return {each, blocks, wl::smaller(wl::ceil_div(tasks, kWorkerWarps), room)};
}

template <class T, int count>
struct alignas(sizeof(T) * count) Pack {
  T values[count];
};

struct LaneUnits {
  const uint8_t* sources[kUnitsPerLane];
  uint8_t* targets[kUnitsPerLane];
  int32_t slots[kUnitsPerLane];

  // Returns the first turn in which a value overflowed, or kUnitsPerLane.
  template <Direction direction, class Stored, class Outer, int count>
  WL_DEVICE int move() const {
    using From = std::conditional_t<direction == Direction::into_ring, Outer, Stored>;
    using To = std::conditional_t<direction == Direction::into_ring, Stored, Outer>;
    Pack<From, count> loaded[kUnitsPerLane] = {};
    WL_UNROLL
    for (int turn = 0; turn < kUnitsPerLane; ++turn) {
      if (slots[turn] >= 0) loaded[turn] = *reinterpret_cast<const Pack<From, count>*>(sources[turn]);
    }
    int first_overflow = kUnitsPerLane;
    WL_UNROLL
    for (int turn = 0; turn < kUnitsPerLane; ++turn) {
      Pack<To, count> converted;
      bool overflowed = false;
      WL_UNROLL
      for (int index = 0; index < count; ++index) {
        if constexpr (wl::is_half<To>) {
          converted.values[index] = narrow<To>(loaded[turn].values[index], overflowed);
        } else {
          converted.values[index] = wl::convert<To>(loaded[turn].values[index]);
        }
      }
      if (overflowed) first_overflow = wl::smaller(first_overflow, turn);
      if (slots[turn] != kSkipRow) *reinterpret_cast<Pack<To, count>*>(targets[turn]) = converted;
    }
    return first_overflow;
  }

  template <Direction direction>
  WL_DEVICE int move(Unit unit) const {
    if (unit == Unit::bytes_16) return move<direction, uint32_t, uint32_t, 4>();
    if (unit == Unit::bytes_4) return move<direction, uint32_t, uint32_t, 1>();
    if (unit == Unit::bytes_1) return move<direction, uint8_t, uint8_t, 1>();
    if (unit == Unit::four_bf16) return move<direction, wl::bf16, float, 4>();
    if (unit == Unit::one_bf16) return move<direction, wl::bf16, float, 1>();
    if (unit == Unit::four_f16) return move<direction, wl::f16, float, 4>();
    return move<direction, wl::f16, float, 1>();
  }
};

// A warp's way through its tasks. Tasks start at the last warp, since the first are the ones that draw.
struct TaskCursor {
  uint32_t task;
  int field = 0;

  // It needs no slots, so a warp can find its first task while others are still drawing them.
  WL_DEVICE explicit TaskCursor(const FieldMoves& moves)
      : task((blockIdx.y + 1) * kWorkerWarps - 1 - wl::warp_index()) {
    find_field(moves);
  }

  WL_DEVICE void advance(const FieldMoves& moves) {
    task += gridDim.y * kWorkerWarps;
    find_field(moves);
  }

 private:
  WL_DEVICE void find_field(const FieldMoves& moves) {
    while (field < moves.size && task >= moves[field].end_task) ++field;
  }
};

// For a block's workers: moves `rows` outer rows from `first_row` on. slot_of(row, from_last_step) is the
// slot of the block's row, or kSkipRow or kZeroRow.
template <Direction direction, class SlotOf>
WL_DEVICE void move_rows(const FieldMoves& moves, TaskCursor cursor, int64_t first_row, uint32_t rows,
                         const SlotOf& slot_of, const wl::Faults& faults) {
  for (; cursor.field < moves.size; cursor.advance(moves)) {
    const FieldMove move = moves[cursor.field];
    const uint32_t first_unit = (cursor.task - move.first_task) * kUnitsPerTask;
    uint8_t* first_outer = move.outer_row(first_row);
    LaneUnits lane;
    WL_UNROLL
    for (int turn = 0; turn < kUnitsPerLane; ++turn) {
      const uint32_t index = first_unit + turn * wl::kWarp + wl::lane_index();
      const uint32_t row = move.row_of(index), unit = index - row * move.units;
      const int32_t slot = slot_of(wl::smaller(row, rows - 1), move.from_last_step);
      lane.slots[turn] = row < rows ? slot : kSkipRow;
      uint8_t* stored = move.ring_row(wl::larger(slot, 0)) + unit * move.ring_unit_bytes;
      uint8_t* outer = first_outer + row * move.outer_pitch + unit * move.outer_unit_bytes;
      lane.sources[turn] = direction == Direction::into_ring ? outer : stored;
      lane.targets[turn] = direction == Direction::into_ring ? stored : outer;
    }
    if (const int turn = lane.move<direction>(move.unit); turn < kUnitsPerLane) {
      const uint32_t row = move.row_of(first_unit + turn * wl::kWarp + wl::lane_index());
      faults.raise(wl::Fault::storage_overflow, first_row + row);
    }
  }
}

}  // namespace replay
