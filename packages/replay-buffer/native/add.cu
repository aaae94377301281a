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

// Every block counts the keep flags for itself, so an add that compacts its rows goes in chunks.
constexpr int kMaxCompactedRows = 4096;

#ifdef WL_CUDA_SOURCE
using per_tree::kWorkers, per_tree::kBlockThreads;

// Returns how many rows are kept. `rank` becomes how many of them come before `own_row`, or kSkipRow.
WL_DEVICE int32_t count_kept(const AddChunk& chunk, int32_t own_row, int32_t& rank) {
  int32_t kept = 0;
  for (int32_t row = threadIdx.x; row - static_cast<int>(threadIdx.x) < chunk.rows; row += kWorkers) {
    int32_t in_tile;
    const int32_t flag = !per_tree::is_counter_warp() && row < chunk.rows && !chunk.is_left_out(row);
    const int32_t earlier = wl::block_exclusive_sum<kBlockThreads>(flag, in_tile);
    if (row == own_row) rank = flag ? kept + earlier : kSkipRow;
    kept += in_tile;
  }
  return kept;
}

// The first blocks rewrite the tree while the others copy.
WL_DEVICE void add_kernel(const AddChunk& chunk, unsigned tree_blocks, int rows_per_block, uint32_t* tickets,
                          const wl::Faults& faults, const FieldCopies& copies) {
  __shared__ int32_t slots[kWorkers];
  const bool copies_rows = blockIdx.x >= tree_blocks;
  const int32_t first = copies_rows ? (blockIdx.x - tree_blocks) * rows_per_block : 0;
  const int32_t rows = wl::smaller(rows_per_block, chunk.rows - first);
  const uint32_t own_row = first / kWorkers * kWorkers + threadIdx.x;
  const bool has_row = copies_rows && own_row - first < static_cast<uint32_t>(rows);
  const float entry_priority = chunk.entry_priority();

  InsertRange range{chunk.ring.state(), chunk.rows};
  int32_t rank = own_row;
  if (chunk.compacts()) range.count = count_kept(chunk, own_row, rank);
  const int32_t own_slot = has_row ? range.slot_of(rank) : kSkipRow;
  if (has_row) slots[own_row - first] = chunk.is_left_out(own_row) ? kSkipRow : own_slot;
  __syncthreads();

  if (per_tree::is_counter_warp()) {
    if (per_tree::is_counter_thread() && wl::arrives_last(tickets)) chunk.advance(range);
  } else if (copies_rows) {
    const auto slot_of = [&](uint32_t row, bool) { return slots[row]; };
    copy_rows<Direction::into_ring>(copies, TaskCursor(copies), int64_t{chunk.first_row} + first, rows,
                                    slot_of, faults);
    const int64_t new_gaps = has_row && blockIdx.y == 0 ? chunk.write_flags(range, own_row, own_slot) : 0;
    if (new_gaps != 0)
      atomicAdd(reinterpret_cast<unsigned long long*>(&chunk.ring.counters[kGaps]), new_gaps);
  }
  if (!copies_rows && blockIdx.y == 0) {
    visit_priority_rule(chunk, range, entry_priority, [&](const auto& rule) {
      per_tree::rewrite_in_block<kWorkers>(chunk.tree, {rule.first_slot(), rule.changed}, rule, blockIdx.x,
                                           tree_blocks);
    });
  }
}

void add_on_gpu(const wl::Stream& stream, const AddChunk& chunk, FieldCopies copies) {
  const WorkSplit split = split_work(stream, copies, chunk.rows, 1, kWorkers);
  const int64_t changed = int64_t{chunk.rows} + chunk.ring.pending_rows();
  const unsigned tree_blocks = chunk.largest ? per_tree::blocks_to_rewrite(chunk.tree, changed) : 0;
  wl::launch<add_kernel, kBlockThreads>(stream, {tree_blocks + split.blocks, split.slices}, chunk,
                                        tree_blocks, split.items_per_block, stream.counters(),
                                        stream.faults(), copies);
}
#endif

void add_on_cpu(const wl::Stream& stream, const AddChunk& chunk, const FieldCopies& copies) {
  InsertRange range{chunk.ring.state(), chunk.rows};
  int32_t ranks[kMaxCompactedRows];
  if (chunk.compacts()) {
    range.count = 0;
    for (int32_t row = 0; row < chunk.rows; ++row)
      ranks[row] = chunk.is_left_out(row) ? kSkipRow : range.count++;
  }
  std::atomic<uint64_t> gaps = chunk.ring.counters[kGaps];
  stream.on_ranges(chunk.rows, rows_per_thread(copies), [&](int64_t begin, int64_t end) {
    constexpr int kGroup = 256;
    int32_t slots[kGroup];
    int64_t new_gaps = 0;
    for (int64_t first = begin; first < end; first += kGroup) {
      const int count = wl::smaller<int64_t>(kGroup, end - first);
      for (int32_t row = first; row < first + count; ++row) {
        const int32_t slot = range.slot_of(chunk.compacts() ? ranks[row] : row);
        slots[row - first] = chunk.is_left_out(row) ? kSkipRow : slot;
        new_gaps += chunk.write_flags(range, row, slot);
      }
      for (const FieldCopy& copy : copies) {
        copy_rows_on_cpu(Direction::into_ring, copy, chunk.first_row + first, slots, count, stream.faults());
      }
    }
    gaps += new_gaps;
  });
  chunk.ring.counters[kGaps] = gaps;
  if (chunk.largest) {
    visit_priority_rule(chunk, range, chunk.entry_priority(), [&](const auto& rule) {
      per_tree::rewrite_on_cpu(stream, chunk.tree, {rule.first_slot(), rule.changed}, rule);
    });
  }
  chunk.advance(range);
}

}  // namespace

void add(const wl::Stream& stream, const Add& arguments) {
  const FieldCopies copies = plan_copies(arguments.fields, arguments.ring.capacity);
  AddChunk chunk{arguments.ring, 0, 0, arguments.keep, arguments.priorities.largest.data, {}};
  if (arguments.priorities) chunk.tree = arguments.priorities.tree.on(stream);
  for (; chunk.first_row < arguments.rows; chunk.first_row += chunk.rows) {
    chunk.rows =
        wl::smaller(arguments.rows - chunk.first_row, chunk.compacts() ? kMaxCompactedRows : INT32_MAX);
#ifdef WL_CUDA_SOURCE
    if (stream.is_cuda()) {
      add_on_gpu(stream, chunk, copies);
      continue;
    }
#endif
    add_on_cpu(stream, chunk, copies);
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
