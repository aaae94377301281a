// The GPU implementation of update.h.
#pragma once

#include <warpline/parallel.h>

#include "refresh.cuh"

namespace per_tree {

inline constexpr int kUpdateThreads = 256;
inline constexpr int kMaxUpdateBlocks = 64;

// A hash table in shared memory that keeps, for each slot, the last position that names it.
struct LastPositionTable {
  int32_t* cells;
  const int32_t* slots;
  int bits;

  // Returns the slot's cell.
  WL_DEVICE int insert(int32_t slot, int position) const {
    for (int cell = slot * 0x9e3779b1u >> (32 - bits);; cell = (cell + 1) & ((1 << bits) - 1)) {
      const int holder = atomicCAS(&cells[cell], kNoSlot, position);
      if (holder < 0) return cell;
      if (slots[holder] != slot) continue;
      atomicMax(&cells[cell], position);
      return cell;
    }
  }
};

// Prefetches the nodes that this thread will sum first, while the priorities are still being computed. It
// uses real loads, because no prefetch instruction is sure to fill the L1 cache.
struct NodePrefetch {
  static constexpr int kLevels = 2;
  uint32_t words[kLevels][2] = {};

  WL_DEVICE void start(const Tree& tree, int level, const int32_t* nodes, int count) {
    const int lane_bits = tree.levels[level].lane_bits(), item = threadIdx.x >> lane_bits;
    if (item >= count) return;
    const int lane_in_node = threadIdx.x & ((1 << lane_bits) - 1);
    const int32_t index =
        wl::smaller((nodes[item] << lane_bits) + lane_in_node, tree.levels[level].octets - 1);
    // One word of each 32-byte sector.
    if (level == 0) {
      words[0][0] = *reinterpret_cast<const uint32_t*>(&tree.leaf_octet(index));
    } else {
      const auto* sums = reinterpret_cast<const uint32_t*>(&tree.sum_octet(level, index));
      words[level][0] = sums[0];
      words[level][1] = sums[8];
    }
  }

  // The compiler removes loads whose values are unused. This uses them, under a condition that is never true.
  WL_DEVICE void consume(const Tree& tree) const {
    if ((words[0][0] ^ words[1][0] ^ words[1][1]) == 1 && tree.capacity < 0) tree.leaves[0] = 0;
  }
};

template <int threads, class Source>
WL_DEVICE auto open_in_block(const Source& source) {
  if constexpr (requires { source.template open_in_block<threads>(); }) {
    return source.template open_in_block<threads>();
  } else {
    return source.open();
  }
}

// Every block reads the whole batch, and applies the changes that fall in its own subtrees. Blocks therefore
// never wait for each other, and a level costs one barrier. The number of blocks is a power of two.
template <class Source, int threads>
WL_DEVICE void update_kernel(const wl::PreviousKernel& previous, const Tree& tree, const Source& source,
                             int count, const wl::Faults& faults) {
  __shared__ int32_t slots[threads], cells[2 * threads];
  __shared__ int32_t dirty_nodes[kMaxWarpLevels - 1][threads], dirty_count[kMaxWarpLevels];
  const LastPositionTable last{cells, slots, 33 - __clz(count - 1)};
  const int position = threadIdx.x;
  cells[position] = cells[threads + position] = kNoSlot;
  if (position < kMaxWarpLevels) dirty_count[position] = 0;
  previous.wait(tree, source);

  // This load comes first, so that it is in flight together with those of open_in_block.
  const Change change = position < count ? source.read(position) : Change{};
  const auto changes = open_in_block<threads>(source);
  // Some block owns even a slot that is out of range, and reports it.
  const bool is_own = position < count && (change.slot >> tree.subtree_bits & (gridDim.x - 1)) == blockIdx.x;
  const int32_t slot = is_own && changes.accepts(change, position, faults) ? change.slot : kNoSlot;
  slots[position] = slot;
  if (!__syncthreads_or(slot >= 0)) return;

  // A stratified batch is sorted, so comparing with the next change removes every repeat of a slot or a node.
  const int32_t next = position + 1 < count ? slots[position + 1] : kNoSlot;
  int cell = kNoSlot;
  if (slot >= 0 && slot != next) {
    cell = last.insert(slot, position);
    for (int level = 0; level < tree.top; ++level) {
      const int32_t node = tree.levels[level].node_of(slot);
      if (node == tree.levels[level].node_of(next)) break;
      dirty_nodes[level][atomicAdd(&dirty_count[level], 1)] = node;
    }
  }
  __syncthreads();

  NodePrefetch prefetch;
  WL_UNROLL
  for (int level = 0; level < NodePrefetch::kLevels; ++level) {
    if (level < tree.top) prefetch.start(tree, level, dirty_nodes[level], dirty_count[level]);
  }
  if (cell >= 0 && cells[cell] == position) {
    const float priority = changes.priority(position, change.value);
    tree.leaves[slot] = priority;
    changes.stored(priority);
  }
  for (int level = 0; level < tree.top; ++level) {
    __syncthreads();
    const auto node_at = [&](int item) { return dirty_nodes[level][item]; };
    refresh(tree, level, {position, threads}, dirty_count[level], node_at);
  }
  prefetch.consume(tree);
}

// A large batch resolves duplicate slots in the leaves themselves, in two launches. The first claims each
// leaf with an atomic maximum of the position plus the sign bit, which is above every priority and every
// earlier position. The second commits the priority of the position that holds the claim.
template <class Source>
WL_DEVICE void claim_kernel(float* leaves, const Source& source, int64_t count, bool commit,
                            const wl::Faults& faults) {
  const int64_t position = int64_t{blockIdx.x} * kUpdateThreads + threadIdx.x;
  if (position >= count) return;
  const auto changes = source.open();
  const Change change = source.read(position);
  if (!changes.accepts(change, position, faults)) return;
  uint32_t* leaf = reinterpret_cast<uint32_t*>(&leaves[change.slot]);
  const uint32_t claim = 0x80000000u | static_cast<uint32_t>(position);
  if (!commit) {
    if (*leaf < claim) atomicMax(leaf, claim);
  } else if (*leaf == claim) {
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
  const ThreadGroup group{static_cast<int32_t>(blockIdx.x * kUpdateThreads + threadIdx.x),
                          static_cast<int32_t>(gridDim.x * kUpdateThreads)};
  refresh(tree, level, group, count, node_at);
}

template <int threads, class Source>
void update_in_one_kernel(const wl::Stream& stream, const Tree& tree, const Source& source, int count) {
  const int max_blocks = wl::smaller<int>(std::bit_floor<uint32_t>(stream.processors()), kMaxUpdateBlocks);
  const int blocks = wl::smaller<int>(std::bit_ceil<uint32_t>(tree.subtrees()), max_blocks);
  wl::launch<update_kernel<Source, threads>, threads, 1>(stream, {blocks}, wl::PreviousKernel{}, tree, source,
                                                         count, stream.faults());
}

template <class Source>
void update_on_gpu(const wl::Stream& stream, const Tree& tree, const Source& source, int64_t count) {
  if (count <= kUpdateThreads) return update_in_one_kernel<kUpdateThreads>(stream, tree, source, count);
  if (count <= kMaxChangesInOneKernel)
    return update_in_one_kernel<kMaxChangesInOneKernel>(stream, tree, source, count);
  for (const bool commit : {false, true}) {
    wl::launch<claim_kernel<Source>, kUpdateThreads>(stream, {wl::ceil_div(count, kUpdateThreads)},
                                                     tree.leaves, source, count, commit, stream.faults());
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
