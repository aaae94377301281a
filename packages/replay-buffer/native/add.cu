#include <per-tree/native/rewrite.h>
#include <warpline/parallel.h>

#include <algorithm>
#include <atomic>

#include "add.h"
#include "insert.h"

#ifdef WL_CUDA_SOURCE
#include "fields.cuh"
#endif

namespace replay {
namespace {

// A GPU stores frames one step after another, and a desktop ends a kernel that runs for seconds.
constexpr int kMaxStepsOfFrames = 4096;

#ifdef WL_CUDA_SOURCE
// Fills `ranks`, and returns how many rows are kept.
WL_DEVICE int32_t count_kept(const AddChunk& chunk, uint16_t* ranks) {
  int32_t kept = 0;
  for (int32_t first = 0; first < chunk.rows; first += kBlockThreads) {
    const int32_t row = first + threadIdx.x;
    int32_t in_tile;
    const int32_t earlier =
        wl::block_exclusive_sum<kBlockThreads, int32_t>(row < chunk.rows && !chunk.is_left_out(row), in_tile);
    if (row < chunk.rows) ranks[row] = kept + earlier;
    kept += in_tile;
  }
  __syncthreads();
  return kept;
}

constexpr int kMaxRowsPerBlock = 1024, kResidentAddBlocks = 3;

struct AddPlan {
  per_tree::RewritePlan tree;
  int rows_per_block;
  bool skips_rows;  // some may be left out, or overwritten by later ones
  wl::PartialResults tickets;
};

// The first blocks rewrite the tree while the others copy. The counter warp reads the cursor while the
// workers load their rows.
template <bool has_tree>
WL_DEVICE void add_kernel(const wl::PreviousKernel& previous, const AddChunk& chunk, const AddPlan& plan,
                          const wl::Faults& faults, const AddPriorities& priorities, const Tasks& tasks) {
  __shared__ uint16_t ranks[kMaxCompactedRows];
  __shared__ int32_t targets[kMaxRowsPerBlock];  // unless the block's rows go in consecutive slots
  __shared__ InsertRange shared_range;
  const bool copies_rows = !has_tree || blockIdx.x >= plan.tree.blocks;
  const int32_t first = copies_rows ? (blockIdx.x - plan.tree.blocks) * plan.rows_per_block : 0;
  const int32_t rows = copies_rows ? wl::smaller(plan.rows_per_block, chunk.rows - first) : 0;
  WarpTask<Job::add> task(tasks, uniform_warp_index(), int64_t{chunk.first_row} + first, rows);
  LanePieces pieces{};
  if (task.exists()) {
    task.locate();
    previous.wait(chunk, plan, task.digest());
    task.load_from_tensor(pieces);
  } else {
    if constexpr (has_tree) {
      previous.wait(chunk, plan, priorities);
    } else {
      previous.wait(chunk, plan);
    }
    if (per_tree::is_counter_thread()) {
      InsertRange range = chunk.range();
      if (has_tree) range.entry_priority = priorities.entry_priority();
      shared_range = range;
    }
  }
  __syncthreads();
  InsertRange range = shared_range;
  const int32_t flag_rows = blockIdx.y == 0 ? rows : 0;
  const uint32_t first_slot = range.before.wrapped(range.before.cursor + static_cast<uint32_t>(first));
  const bool is_consecutive =
      !plan.skips_rows && !range.has_gaps && first_slot + rows <= static_cast<uint32_t>(chunk.ring.capacity);
  if (!is_consecutive) [[unlikely]] {
    if (chunk.compacts()) range.count = count_kept(chunk, ranks);
    int64_t new_gaps = 0;
    WL_NO_UNROLL
    for (int32_t row = threadIdx.x; row < rows; row += kBlockThreads) {
      const int32_t slot = chunk.slot_of(range, ranks, first + row);
      targets[row] = chunk.is_left_out(first + row) ? kSkipRow : slot;
      if (row < flag_rows) new_gaps += chunk.write_flags(range, first + row, slot);
    }
    if (new_gaps != 0)
      atomicAdd(reinterpret_cast<unsigned long long*>(&chunk.ring.counters[kGaps]), new_gaps);
    __syncthreads();
  } else {
    WL_NO_UNROLL
    for (int32_t row = threadIdx.x; row < flag_rows; row += kBlockThreads)
      chunk.ring.slot_flags[first_slot + row] = 0;
  }

  if (per_tree::is_counter_warp()) {
    const uint32_t ticket = per_tree::take_ticket(plan.tickets);
    const RingState after = range.after();
    if (plan.tickets.is_last_ticket(ticket)) {
      chunk.ring.set_state(after);
      if (has_tree) priorities.advance(range);
    }
  }
  if (task.exists()) {
    for (;;) {
      if (is_consecutive) {
        task.store_from_slot(pieces, first_slot, faults);
      } else {
        task.store_in_ring(
            pieces, [&](uint32_t row) { return targets[row]; }, faults);
      }
      task.advance();
      if (!task.exists()) return;
      task.locate();
      pieces = {};
      task.load_from_tensor(pieces);
    }
  }
  if constexpr (has_tree) {
    if (copies_rows || blockIdx.y > 0) return;
    const NewRowPriority rule{chunk, priorities, ranks, faults, range};
    per_tree::rewrite_in_block<kWorkers>(priorities.tree, rule.slots(), rule, blockIdx.x, plan.tree);
  }
}

template <bool has_tree>
void add_on_gpu(const wl::Stream& stream, const AddChunk& chunk, const AddPriorities& priorities,
                const FieldCopies& copies) {
  Tasks tasks(copies, Job::add);
  const int64_t changed = int64_t{chunk.rows} + chunk.ring.pending_rows();
  const auto tree =
      has_tree ? per_tree::RewritePlan::of(stream, priorities.tree, changed) : per_tree::RewritePlan{};
  const WorkSplit split = split_work(
      stream, tasks, chunk.rows, 1, 64, kMaxRowsPerBlock,
      stream.processors() * kResidentAddBlocks - wl::smaller<int>(tree.blocks, stream.processors()));
  wl::launch<add_kernel<has_tree>, kBlockThreads, kResidentAddBlocks>(
      stream, {tree.blocks + split.blocks, split.slices}, wl::PreviousKernel{}, chunk,
      AddPlan{tree, split.items_per_block, chunk.keep || chunk.rows > chunk.ring.capacity,
              wl::PartialResults::in(stream, 0)},
      stream.faults(), priorities, tasks);
}
#endif

void add_on_cpu(const wl::Stream& stream, const AddChunk& chunk, const AddPriorities& priorities,
                const FieldCopies& copies) {
  const wl::Faults faults = stream.faults();
  InsertRange range = chunk.range();
  uint16_t ranks[kMaxCompactedRows];
  if (chunk.compacts()) {
    range.count = 0;
    for (int32_t row = 0; row < chunk.rows; ++row) {
      ranks[row] = range.count;
      range.count += !chunk.is_left_out(row);
    }
  }
  std::atomic<uint64_t> gaps = chunk.ring.counters[kGaps];
  stream.on_ranges(chunk.rows, rows_per_thread(copies), [&](int64_t begin, int64_t end) {
    constexpr int kGroup = 256;
    int32_t slots[kGroup];
    int64_t new_gaps = 0;
    for (int64_t first = begin; first < end; first += kGroup) {
      const int count = wl::smaller<int64_t>(kGroup, end - first);
      for (int32_t row = first; row < first + count; ++row) {
        const int32_t slot = chunk.slot_of(range, ranks, row);
        slots[row - first] = chunk.is_left_out(row) ? kSkipRow : slot;
        new_gaps += chunk.write_flags(range, row, slot);
      }
      for (const FieldCopy& copy : copies)
        copy_rows_on_cpu(Direction::into_ring, copy, chunk.first_row + first, slots, count, faults);
    }
    gaps += new_gaps;
  });
  chunk.ring.counters[kGaps] = gaps;
  chunk.ring.set_state(range.after());
  if (!priorities.largest) return;
  range.entry_priority = priorities.entry_priority();
  const NewRowPriority rule{chunk, priorities, ranks, faults, range};
  per_tree::rewrite_on_cpu(stream, priorities.tree, rule.slots(), rule);
  priorities.advance(range);
}

void add_chunk(const wl::Stream& stream, const AddChunk& chunk, const AddPriorities& priorities,
               const FieldCopies& copies) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda())
    return (priorities.largest ? add_on_gpu<true> : add_on_gpu<false>)(stream, chunk, priorities, copies);
#endif
  add_on_cpu(stream, chunk, priorities, copies);
}

}  // namespace

void add(const wl::Stream& stream, const Add& arguments) {
  const Ring& ring = arguments.ring;
  FieldCopies of_rows, of_frames;
  for (const auto& field : arguments.fields) {
    field.add_copies(field.holds_frames ? of_frames : of_rows,
                     field.holds_frames ? arguments.frames.count : ring.capacity);
  }
  AddPriorities priorities{arguments.priorities.largest.data, arguments.priorities.deferred.data,
                           arguments.errors};
  if (arguments.priorities) priorities.tree = arguments.priorities.tree.on(stream);
  Episodes episodes = arguments.episodes;
  episodes.bind(arguments.fields);

  AddChunk chunk{ring, 0, 0, arguments.keep};
  int32_t max_rows = chunk.compacts() ? kMaxCompactedRows : INT32_MAX;
  if (arguments.frames) max_rows = wl::smaller(ring.capacity / ring.envs - 1, kMaxStepsOfFrames) * ring.envs;
  for (; chunk.first_row < arguments.rows; chunk.first_row += chunk.rows) {
    chunk.rows = wl::smaller(arguments.rows - chunk.first_row, max_rows);
    add_chunk(stream, chunk, priorities, of_rows);
    if (!arguments.frames) continue;
    add_frames(stream, {ring, arguments.frames, episodes, chunk.first_row, chunk.rows, priorities.tree},
               of_frames);
  }
}

void end_episodes(const wl::Stream& stream, const EndEpisodes& arguments) {
  wl::parallel_for(stream, arguments.ring.envs, arguments);
}

void clear(const wl::Stream& stream, const Clear& arguments) {
  const per_tree::Storage& tree = arguments.priorities.tree;
  const int64_t count = std::max({int64_t{arguments.ring.capacity}, tree.leaves.size, tree.sums.size});
  wl::parallel_for(stream, count, arguments, 1 << 18);
}

}  // namespace replay
