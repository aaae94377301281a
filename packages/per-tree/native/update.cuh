// The GPU's side of update.h.
#pragma once

#include <warpline/parallel.h>

#include "refresh.cuh"

namespace per_tree {

inline constexpr int kUpdateThreads = 256;
inline constexpr int kMostUpdateBlocks = 64;

// A hash table in shared memory that keeps, for each slot, the last position that names it.
struct LastPositions {
  int32_t* cells;
  const int32_t* slots;
  int bits;

  // Returns the slot's cell.
  WL_DEVICE int enter(int32_t slot, int position) const {
    for (int cell = slot * 0x9e3779b1u >> (32 - bits);; cell = (cell + 1) & ((1 << bits) - 1)) {
      const int holder = atomicCAS(&cells[cell], kNoSlot, position);
      if (holder < 0) return cell;
      if (slots[holder] != slot) continue;
      atomicMax(&cells[cell], position);
      return cell;
    }
  }
};

// Loads, while the priorities are still being worked out, the nodes that this thread will sum first. The sums
// then find them in the multiprocessor's own cache, which no prefetch instruction is sure to fill.
struct EarlyLoads {
  static constexpr int kLevels = 2;
  uint32_t words[kLevels][2] = {};

  WL_DEVICE void start(const Tree& tree, int level, const int32_t* nodes, int count) {
    const int lane_bits = tree.levels[level].lane_bits(), item = threadIdx.x >> lane_bits;
    if (item >= count) return;
    const int place = threadIdx.x & ((1 << lane_bits) - 1);
    const int32_t index = wl::smaller((nodes[item] << lane_bits) + place, tree.levels[level].octets - 1);
    // One word of each 32-byte sector.
    if (level == 0) {
      words[0][0] = *reinterpret_cast<const uint32_t*>(&tree.leaf_octet(index));
    } else {
      const auto* sums = reinterpret_cast<const uint32_t*>(&tree.sum_octet(level, index));
      words[level][0] = sums[0];
      words[level][1] = sums[8];
    }
  }

  // The compiler drops loads that nothing uses. No capacity is negative, but it cannot know that.
  WL_DEVICE void keep(const Tree& tree) const {
    if ((words[0][0] ^ words[1][0] ^ words[1][1]) == 1 && tree.capacity < 0) tree.leaves[0] = 0;
  }
};

template <class Source>
WL_DEVICE auto open_in_block(const Source& source) {
  if constexpr (requires { source.open_in_block(); }) {
    return source.open_in_block();
  } else {
    return source.open();
  }
}

// Every block reads the whole batch, and applies the changes that fall in its own subtrees. So blocks never
// wait for each other, and a level costs one barrier within a block. The grid is a power of two.
template <class Source, int turns>
WL_DEVICE void update_kernel(const Tree& tree, const Source& source, int count, const wl::Faults& faults) {
  constexpr int kRoom = turns * kUpdateThreads;
  __shared__ int32_t slots[kRoom], cells[2 * kRoom];
  __shared__ int32_t stale_nodes[kMostWarpLevels - 1][kRoom], stale_count[kMostWarpLevels];
  const LastPositions last{cells, slots, 33 - __clz(count - 1)};

  // First, so that these loads and those of opening are in flight together.
  Change given[turns], mine[turns];
  WL_UNROLL
  for (int turn = 0; turn < turns; ++turn) {
    const int position = turn * kUpdateThreads + threadIdx.x;
    if (position < count) given[turn] = source.read(position);
  }
  const auto changes = open_in_block(source);
  bool has_work = false;
  WL_UNROLL
  for (int turn = 0; turn < turns; ++turn) {
    const int position = turn * kUpdateThreads + threadIdx.x;
    if (position >= count) break;
    const Change change = changes.accepts(given[turn], position, faults) ? given[turn] : Change{};
    if ((change.slot >> tree.subtree_bits & (gridDim.x - 1)) == blockIdx.x) mine[turn] = change;
    slots[position] = mine[turn].slot;
    has_work |= mine[turn].slot >= 0;
  }
  for (int cell = threadIdx.x; cell < 1 << last.bits; cell += kUpdateThreads) cells[cell] = kNoSlot;
  if (threadIdx.x < kMostWarpLevels) stale_count[threadIdx.x] = 0;
  if (!__syncthreads_or(has_work)) return;

  // A stratified batch is in order, so one look at the next change removes all repeats of a slot or a node.
  int cell_of[turns];
  WL_UNROLL
  for (int turn = 0; turn < turns; ++turn) {
    const int position = turn * kUpdateThreads + threadIdx.x;
    const int32_t slot = mine[turn].slot;
    cell_of[turn] = kNoSlot;
    if (slot < 0) continue;
    const int32_t next = position + 1 < count ? slots[position + 1] : kNoSlot;
    if (next == slot) continue;
    cell_of[turn] = last.enter(slot, position);
    for (int level = 0; level < tree.top; ++level) {
      const int32_t node = tree.levels[level].node_of(slot);
      if (node == tree.levels[level].node_of(next)) break;
      stale_nodes[level][atomicAdd(&stale_count[level], 1)] = node;
    }
  }
  __syncthreads();

  EarlyLoads early;
  WL_UNROLL
  for (int level = 0; level < EarlyLoads::kLevels; ++level) {
    if (level < tree.top) early.start(tree, level, stale_nodes[level], stale_count[level]);
  }

  WL_UNROLL
  for (int turn = 0; turn < turns; ++turn) {
    const int position = turn * kUpdateThreads + threadIdx.x;
    if (cell_of[turn] < 0 || cells[cell_of[turn]] != position) continue;
    const float priority = changes.priority(position, mine[turn].value);
    tree.leaves[mine[turn].slot] = priority;
    changes.stored(priority);
  }
  for (int level = 0; level < tree.top; ++level) {
    __syncthreads();
    const auto node_at = [&](int item) { return stale_nodes[level][item]; };
    refresh(tree, level, {static_cast<int32_t>(threadIdx.x), kUpdateThreads}, stale_count[level], node_at);
  }
  early.keep(tree);
}

// A large batch settles its duplicates in the leaves themselves. No priority has the sign bit, so a position
// marked with it outbids the old priority and every earlier position.
template <class Source>
WL_DEVICE void bid_kernel(float* leaves, const Source& source, int64_t count, bool settle,
                          const wl::Faults& faults) {
  const int64_t position = int64_t{blockIdx.x} * kUpdateThreads + threadIdx.x;
  if (position >= count) return;
  const auto changes = source.open();
  const Change change = source.read(position);
  if (!changes.accepts(change, position, faults)) return;
  uint32_t* leaf = reinterpret_cast<uint32_t*>(&leaves[change.slot]);
  const uint32_t bid = 0x80000000u | static_cast<uint32_t>(position);
  if (!settle) {
    if (*leaf < bid) atomicMax(leaf, bid);
  } else if (*leaf == bid) {
    const float priority = changes.priority(position, change.value);
    *leaf = wl::bit_cast<uint32_t>(priority);
    changes.stored(priority);
  }
}

// With at least as many changes as nodes, it is quicker to refresh every node once.
template <class Source>
WL_DEVICE void refresh_kernel(const Tree& tree, const Source& source, int level, int32_t count,
                              bool every_node, const wl::Faults& faults) {
  const auto changes = source.open();
  const auto node_at = [&](int32_t item) {
    if (every_node) return item;
    const Change change = source.read(item);
    return changes.accepts(change, item, faults) ? tree.levels[level].node_of(change.slot) : kNoSlot;
  };
  const Crew crew{static_cast<int32_t>(blockIdx.x * kUpdateThreads + threadIdx.x),
                  static_cast<int32_t>(gridDim.x * kUpdateThreads)};
  refresh(tree, level, crew, count, node_at);
}

template <int turns, class Source>
void update_in_one_kernel(const wl::Stream& stream, const Tree& tree, const Source& source, int count) {
  int blocks = wl::smaller<int>(std::bit_ceil<uint32_t>(tree.subtrees()),
                                std::bit_floor<uint32_t>(stream.processors()));
  wl::launch<update_kernel<Source, turns>, kUpdateThreads>(stream, {wl::smaller(blocks, kMostUpdateBlocks)},
                                                           tree, source, count, stream.faults());
}

template <class Source>
void update_on_gpu(const wl::Stream& stream, const Tree& tree, const Source& source, int64_t count) {
  if (count <= kUpdateThreads) return update_in_one_kernel<1>(stream, tree, source, count);
  if (count <= kMostChangesInOneKernel) {
    return update_in_one_kernel<kMostChangesInOneKernel / kUpdateThreads>(stream, tree, source, count);
  }
  for (const bool settle : {false, true}) {
    wl::launch<bid_kernel<Source>, kUpdateThreads>(stream, {wl::ceil_div(count, kUpdateThreads)}, tree.leaves,
                                                   source, count, settle, stream.faults());
  }
  for (int level = 0; level < tree.top; ++level) {
    const int64_t nodes = tree.levels[level].node_of(tree.capacity - 1) + 1;
    const int32_t items = wl::smaller(count, nodes);
    const int64_t blocks = wl::ceil_div(items << tree.levels[level].lane_bits(), kUpdateThreads);
    wl::launch<refresh_kernel<Source>, kUpdateThreads>(stream, {blocks}, tree, source, level, items,
                                                       items == nodes, stream.faults());
  }
}

}  // namespace per_tree
