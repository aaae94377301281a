// The GPU implementation of update.h.
#pragma once

#include <warpline/parallel.h>

#include "refresh.cuh"

namespace per_tree {

inline constexpr int kUpdateThreads = 256, kLargeUpdateThreads = 1024;

// A hash table in shared memory that keeps, for each slot, the last thread that names it.
struct LastThreadTable {
  int32_t* cells;
  const int32_t* slots;  // of each thread
  int bits;

  // Returns the slot's cell.
  WL_DEVICE int insert(int32_t slot, int thread) const {
    for (int cell = slot * 0x9e3779b1u >> (32 - bits);; cell = (cell + 1) & ((1 << bits) - 1)) {
      const int holder = atomicCAS(&cells[cell], kNoSlot, thread);
      if (holder < 0) return cell;
      if (slots[holder] != slot) continue;
      atomicMax(&cells[cell], thread);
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

// The blocks take the subtrees in turn, and their number is a power of two. Some block owns even a slot that
// is out of range, and reports it.
WL_DEVICE bool block_owns(const Tree& tree, int32_t slot) {
  return (slot >> tree.subtree_bits & (gridDim.x - 1)) == blockIdx.x;
}

// Applies one change, or none, for each of the block's first `count` threads. Their positions must increase
// with the thread index. Returns the priority that this thread stored, or a negative number.
template <int threads, class Changes>
WL_DEVICE float apply_in_block(const Tree& tree, const Changes& changes, const Change& change, int position,
                               int count) {
  __shared__ int32_t slots[threads], cells[2 * threads];
  __shared__ int32_t dirty_nodes[kMaxWarpLevels - 1][threads], dirty_count[kMaxWarpLevels];
  const LastThreadTable last{cells, slots, 33 - __clz(count - 1)};
  slots[threadIdx.x] = change.slot;
  cells[threadIdx.x] = cells[threads + threadIdx.x] = kNoSlot;
  if (threadIdx.x < kMaxWarpLevels) dirty_count[threadIdx.x] = 0;
  if (!__syncthreads_or(change.slot >= 0)) return -1;

  // A stratified batch is sorted, so comparing with the next change removes every repeat of a slot or a node.
  const int thread = threadIdx.x;
  const int32_t next = thread + 1 < count ? slots[thread + 1] : kNoSlot;
  int cell = kNoSlot;
  if (change.slot >= 0 && change.slot != next) {
    cell = last.insert(change.slot, thread);
    for (int level = 0; level < tree.top; ++level) {
      const int32_t node = tree.levels[level].node_of(change.slot);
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
  float priority = -1;
  if (cell >= 0 && cells[cell] == thread) {
    priority = changes.priority(position, change.value);
    tree.leaves[change.slot] = priority;
  }
  for (int level = 0; level < tree.top; ++level) {
    __syncthreads();
    const auto node_at = [&](int item) { return dirty_nodes[level][item]; };
    refresh(tree, level, {thread, threads}, dirty_count[level], node_at);
  }
  prefetch.consume(tree);
  return priority;
}

// Lists, in order, the positions whose slots the block owns, as far as they fit. Returns how many there are.
template <int threads, class Source>
WL_DEVICE int list_own_positions(const Tree& tree, const Source& source, int count, int32_t* positions) {
  constexpr int kPerThread = kMaxChangesInOneKernel / threads;
  // Each warp takes consecutive positions.
  const int rounds = wl::ceil_div(count, threads);
  const int first = wl::warp_index() * rounds * wl::kWarp + wl::lane_index();
  int32_t slots[kPerThread];
  WL_UNROLL
  for (int item = 0; item < kPerThread; ++item) {
    if (item < rounds) slots[item] = source.read(wl::smaller(first + item * wl::kWarp, count - 1)).slot;
  }
  unsigned owners[kPerThread];
  int in_warp = 0, total;
  WL_UNROLL
  for (int item = 0; item < kPerThread; ++item) {
    const bool is_own = item < rounds && first + item * wl::kWarp < count && block_owns(tree, slots[item]);
    owners[item] = __ballot_sync(wl::kAllLanes, is_own);
    in_warp += __popc(owners[item]);
  }
  int listed = wl::block_exclusive_sum<threads>(wl::lane_index() == wl::kWarp - 1 ? in_warp : 0, total);
  if (total > threads) return total;
  WL_UNROLL
  for (int item = 0; item < kPerThread; ++item) {
    const int earlier = __popc(owners[item] & ((1u << wl::lane_index()) - 1));
    if (owners[item] >> wl::lane_index() & 1) positions[listed + earlier] = first + item * wl::kWarp;
    listed += __popc(owners[item]);
  }
  __syncthreads();
  return total;
}

// Every block reads the whole batch, and applies the changes that fall in its own subtrees. Blocks therefore
// never wait for each other, and a level costs one barrier.
template <class Source, int threads>
WL_DEVICE void update_kernel(const wl::PreviousKernel& previous, const Tree& tree, const Source& source,
                             int count, const wl::Faults& faults) {
  previous.wait(tree, source);
  int position = threadIdx.x, in_round = wl::smaller(count, threads);
  bool takes_rounds = false;  // if the block owns more changes than it has threads
  if constexpr (threads == kLargeUpdateThreads) {
    if (count > threads) {
      __shared__ int32_t positions[threads];
      const int own = list_own_positions<threads>(tree, source, count, positions);
      takes_rounds = own > threads;
      if (own == 0) return;
      if (!takes_rounds) position = position < own ? positions[position] : count;
      in_round = wl::smaller(own, threads);
    }
  }
  // This load comes first, so that it is in flight together with those of open_in_block.
  Change given = position < count ? source.read(position) : Change{};
  const auto changes = open_in_block<threads>(source);
  const auto is_applied = [&](const Change& change, int at) {
    return at < count && block_owns(tree, change.slot) && changes.accepts(change, at, faults);
  };
  for (;;) {
    const Change change = is_applied(given, position) ? given : Change{};
    const float priority = apply_in_block<threads>(tree, changes, change, position, in_round);
    if (!takes_rounds) {
      if (priority >= 0) changes.stored(priority);
      return;
    }
    __syncthreads();
    position += threads;
    if (position - static_cast<int>(threadIdx.x) >= count) break;
    if (position < count) given = source.read(position);
  }
  // Only now is it known which changes won.
  WL_NO_UNROLL
  for (position = threadIdx.x; position < count; position += threads) {
    const Change change = source.read(position);
    if (is_applied(change, position)) changes.stored(tree.leaves[change.slot]);
  }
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
  const int max_blocks =
      wl::smaller<int>(std::bit_floor<uint32_t>(stream.processors()), count > threads ? 128 : 64);
  const int blocks = wl::smaller<int>(std::bit_ceil<uint32_t>(tree.subtrees()), max_blocks);
  wl::launch<update_kernel<Source, threads>, threads>(stream, {blocks}, wl::PreviousKernel{}, tree, source,
                                                      count, stream.faults());
}

template <class Source>
void update_on_gpu(const wl::Stream& stream, const Tree& tree, const Source& source, int64_t count) {
  if (count <= kUpdateThreads) return update_in_one_kernel<kUpdateThreads>(stream, tree, source, count);
  if (count <= kMaxChangesInOneKernel)
    return update_in_one_kernel<kLargeUpdateThreads>(stream, tree, source, count);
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
