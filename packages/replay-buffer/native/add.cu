#include <per-tree/native/rewrite.h>
#include <warpline/parallel.h>

#include "add.h"

#ifdef WL_CUDA_SOURCE
#include "fields.cuh"
#endif

namespace replay {
namespace {

// Every block counts the keep flags for itself, so a masked add goes in parts.
constexpr int kMostMaskedRows = 4096;

// One part of an add.
struct Part {
  Ring ring;
  int32_t first_row, rows;
  wl::Optional<wl::Column<const uint8_t>> keep;
  const float* largest;  // null without priorities
  per_tree::Tree tree;

  WL_HD bool keeps(int32_t row) const { return row < rows && keep[first_row + row] != 0; }
};

#ifdef WL_CUDA_SOURCE
using per_tree::kWorkers, per_tree::kWorkersAndClerk;

// Returns how many rows are kept. `rank` becomes how many of them come before `own_row`, or kSkipRow.
WL_DEVICE int32_t count_kept(const Part& part, int32_t own_row, int32_t& rank) {
  int32_t kept = 0;
  for (int32_t row = threadIdx.x; row - static_cast<int>(threadIdx.x) < part.rows; row += kWorkers) {
    int32_t in_tile;
    const int32_t flag = !per_tree::is_clerk() && part.keeps(row);
    const int32_t earlier = wl::block_exclusive_sum<kWorkersAndClerk>(flag, in_tile);
    if (row == own_row) rank = flag ? kept + earlier : kSkipRow;
    kept += in_tile;
  }
  return kept;
}

// The first blocks rewrite the tree while the others copy.
WL_DEVICE void add_kernel(const Part& part, unsigned tree_blocks, int rows_per_block, uint32_t* arrivals,
                          const FieldMoves& moves) {
  __shared__ int32_t slots[kWorkers];
  const bool copies = blockIdx.x >= tree_blocks;
  const int32_t first = copies ? (blockIdx.x - tree_blocks) * rows_per_block : 0;
  const int32_t rows = wl::smaller(rows_per_block, part.rows - first);
  const uint32_t own_row = first / kWorkers * kWorkers + threadIdx.x;
  const float largest = part.largest ? *part.largest : 0;

  Arrival arrival{part.ring.position(), part.rows};
  int32_t rank = own_row;
  if (part.keep) arrival.kept = count_kept(part, own_row, rank);
  if (own_row - first < static_cast<uint32_t>(rows)) {
    slots[own_row - first] = rank < 0 ? kSkipRow : arrival.slot_of(rank);
  }
  __syncthreads();

  if (per_tree::is_clerk()) {
    const bool is_last = per_tree::is_last_clerk(arrivals, gridDim.x * gridDim.y);
    if (is_last && wl::lane_index() == 0) part.ring.move_to(arrival.before.after_adding(arrival.kept));
  } else if (copies) {
    const auto slot_of = [&](uint32_t row, bool) { return slots[row]; };
    move_rows<Direction::into_ring>(moves, TaskCursor(moves), int64_t{part.first_row} + first, rows, slot_of);
  }
  if (!copies && blockIdx.y == 0) {
    const Welcome welcome(arrival, part.ring.unripe_rows(), largest);
    per_tree::rewrite_in_block<kWorkers>(part.tree, {welcome.first_slot(), welcome.changed}, welcome,
                                         blockIdx.x, tree_blocks);
  }
}

void add_on_gpu(const wl::Stream& stream, const Part& part, FieldMoves moves) {
  const Division division = divide(stream, moves, part.rows, 1, kWorkers);
  const unsigned tree_blocks =
      part.largest ? per_tree::blocks_to_rewrite(part.tree, int64_t{part.rows} + part.ring.unripe_rows()) : 0;
  wl::launch<add_kernel, kWorkersAndClerk>(stream, {tree_blocks + division.blocks, division.slices}, part,
                                           tree_blocks, division.items_per_block, stream.counters(), moves);
}
#endif

void add_on_cpu(const wl::Stream& stream, const Part& part, const FieldMoves& moves) {
  Arrival arrival{part.ring.position(), part.rows};
  int32_t ranks[kMostMaskedRows];
  if (part.keep) {
    arrival.kept = 0;
    for (int32_t row = 0; row < part.rows; ++row) ranks[row] = part.keeps(row) ? arrival.kept++ : kSkipRow;
  }
  stream.on_ranges(part.rows, rows_per_thread(moves), [&](int64_t begin, int64_t end) {
    constexpr int kGroup = 256;
    int32_t slots[kGroup];
    for (int64_t first = begin; first < end; first += kGroup) {
      const int count = wl::smaller<int64_t>(kGroup, end - first);
      for (int row = 0; row < count; ++row) {
        const int32_t rank = part.keep ? ranks[first + row] : first + row;
        slots[row] = rank < 0 ? kSkipRow : arrival.slot_of(rank);
      }
      for (const FieldMove& move : moves) {
        move_rows_on_cpu(Direction::into_ring, move, part.first_row + first, slots, count);
      }
    }
  });
  if (part.largest) {
    const Welcome welcome(arrival, part.ring.unripe_rows(), *part.largest);
    per_tree::rewrite_on_cpu(stream, part.tree, {welcome.first_slot(), welcome.changed}, welcome);
  }
  part.ring.move_to(arrival.before.after_adding(arrival.kept));
}

}  // namespace

void add(const wl::Stream& stream, const Add& arguments) {
  const FieldMoves moves = plan_moves(arguments.fields, arguments.ring.capacity);
  Part part{arguments.ring, 0, 0, arguments.keep, arguments.priorities.largest.data, {}};
  if (arguments.priorities) part.tree = arguments.priorities.tree.on(stream);
  for (; part.first_row < arguments.rows; part.first_row += part.rows) {
    part.rows = wl::smaller(arguments.rows - part.first_row, arguments.keep ? kMostMaskedRows : INT32_MAX);
#ifdef WL_CUDA_SOURCE
    if (stream.is_cuda()) {
      add_on_gpu(stream, part, moves);
      continue;
    }
#endif
    add_on_cpu(stream, part, moves);
  }
}

void clear(const wl::Stream& stream, const Clear& arguments) {
  const per_tree::Storage& tree = arguments.priorities.tree;
  wl::parallel_for(stream, wl::larger(tree.leaves.size, tree.sums.size), arguments, 1 << 18);
}

}  // namespace replay
