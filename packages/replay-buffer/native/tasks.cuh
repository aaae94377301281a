// How a GPU divides the copying of rows. A block's rows are split into tasks, and its warps take the tasks in
// turn. A task is a run of one field's pieces, so in most launches the loads of all fields are in flight at
// once. A long row of narrow pieces may have spans instead, and a task is one span.
#pragma once

#include <algorithm>
#include <per-tree/native/counter_warp.cuh>

#include "spans.cuh"

namespace replay {

using per_tree::kBlockThreads, per_tree::kWorkers, per_tree::kWorkerWarps;

// A task has no more pieces than this many of the ring's rows, and so touches at most one row more.
inline constexpr int kRowsInTask = 128;

// The kernel that runs the tasks.
enum class Job { sample, add, frames };

// The tasks of a block. Those of field i are numbered from first_task[i] up to first_task[i + 1].
struct Tasks {
  uint32_t count = 0;
  uint32_t first_task[kMaxFields + 1] = {};
  FieldCopies copies;
  Job job;

  Tasks(const FieldCopies& copies, Job job) : copies(copies), job(job) {}

  // Numbers the tasks for blocks of `rows` rows and lanes of up to `lane_pieces`. Returns how many there are.
  int64_t assign(int64_t rows, int lane_pieces) {
    int64_t tasks = 0;
    for (int field = 0; field < copies.size; ++field) {
      FieldCopy& copy = copies.items[field];
      const int64_t own =
          has_spans(copy) ? cut_spans(copy, rows, lane_pieces) : cut_runs(copy, rows, lane_pieces);
      tasks += own;
      count = first_task[field + 1] = static_cast<uint32_t>(tasks);
    }
    return tasks;
  }

  // Makes the tasks as short as lets that many warps take one each, or else as long as they can be.
  void assign_to(int64_t warps, int64_t rows) {
    for (int lane_pieces = kPiecesInGroup; lane_pieces <= kLaneWords; lane_pieces += kPiecesInGroup) {
      if (assign(rows, lane_pieces) <= warps) return;
    }
  }

  // The most items, up to a power of two, that leave each warp with one short task. It is at least 1.
  int items_in_one_round(int rows_per_item, int max_items) {
    const int max_tasks = wl::larger(kWorkerWarps, copies.size);
    int items = max_items;
    while (assign(int64_t{items} * rows_per_item, kPiecesInGroup) > max_tasks && items > 1) items /= 2;
    return items;
  }

 private:
  bool has_spans(const FieldCopy& copy) const {
    if (job == Job::frames) return copy.frame_bytes >= 2048 && copy.tensor_piece_bytes < 4;
    if (job == Job::add || copy.ring_piece_bytes == sizeof(FourWords)) return false;
    return copy.frame_bytes >= 2048 || (copy.ring_piece_bytes == 1 && copy.ring_pitch >= 256);
  }

  // These two cut a field into tasks of about equal length, and return their number.
  static int64_t cut_spans(FieldCopy& copy, int64_t rows, int lane_pieces) {
    constexpr int kVector = sizeof(FourWords);
    const int vectors =
        std::clamp(lane_pieces, kPiecesInGroup, vectors_per_lane(copy.frame_bytes / copy.ring_pitch));
    const int64_t fewest = wl::ceil_div(copy.frame_bytes, vectors * wl::kWarp * kVector);
    copy.span_bytes = wl::ceil_div(copy.frame_bytes, fewest * 128) * 128;
    copy.stored_pieces = wl::Divisor::of(wl::ceil_div(copy.frame_bytes, copy.span_bytes));
    copy.pieces = wl::Divisor::of(int64_t{copy.stored_pieces.value} * copy.stack);
    copy.task_pieces = 1;
    return rows * copy.pieces.value;
  }

  static int64_t cut_runs(FieldCopy& copy, int64_t rows, int lane_pieces) {
    const int most =
        copy.tensor_gap != 0 ? kPiecesInGroup : most_pieces(copy.ring_piece_bytes, copy.tensor_piece_bytes);
    const int64_t longest = wl::smaller<int64_t>(wl::smaller(lane_pieces, most) * wl::kWarp,
                                                 int64_t{kRowsInTask} * copy.stored_pieces.value);
    const int64_t pieces = rows * copy.pieces.value, tasks = wl::ceil_div(pieces, longest);
    copy.task_pieces = wl::ceil_div(pieces, tasks * wl::kWarp) * wl::kWarp;
    return tasks;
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
                            int usual_items, int max_items, int64_t resident_blocks) {
  const auto rounds_of = [&](int64_t per_block, int lane_pieces) {
    return wl::ceil_div(tasks.assign(per_block * rows_per_item, lane_pieces), kWorkerWarps);
  };
  int per_block = wl::smaller<int64_t>(wl::ceil_div(items, resident_blocks), max_items);
  // 32 bits must count a block's pieces.
  if (rounds_of(per_block, 1) > INT32_MAX / kWorkers) per_block = 1;
  per_block = wl::larger(per_block, tasks.items_in_one_round(rows_per_item, usual_items));
  const int64_t blocks = wl::ceil_div(items, per_block);
  const int64_t in_one_wave = wl::smaller(resident_blocks / blocks, rounds_of(per_block, kPiecesInGroup));
  // Blocks that run for long would leave the device half empty at the end, but each slice repeats the draws.
  const int64_t rounds = rounds_of(per_block, kLaneWords);
  const bool is_thread_per_item = max_items >= kWorkers;
  const bool has_many_waves = blocks * (rounds / 2) >= 3 * resident_blocks;
  const int64_t in_waves = rounds / (has_many_waves && is_thread_per_item ? 2 : 4);
  const int64_t slices = std::clamp<int64_t>(wl::larger(in_one_wave, in_waves), 1, 1024);
  tasks.assign_to(slices * kWorkerWarps, int64_t{per_block} * rows_per_item);
  return {per_block, blocks, slices};
}

}  // namespace replay
