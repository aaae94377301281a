// Recomputes the sums of nodes from their children. A node takes one lane per octet.
#pragma once

#include <warpline/collectives.cuh>

#include "tree.h"

namespace per_tree {

// The threads that share some work. They are whole warps.
struct ThreadGroup {
  int32_t thread, threads;
};

// Stores the sums of `count` nodes. node_at(i) gives the index of each, or a negative number to skip it.
template <class NodeAt, class SumOfOctet>
WL_DEVICE void refresh(const Tree& tree, int level, const ThreadGroup& group, int32_t count,
                       const NodeAt& node_at, const SumOfOctet& sum_of_octet) {
  const int lane_bits = tree.levels[level].lane_bits();
  const int lane_in_node = wl::lane_index() & ((1 << lane_bits) - 1);
  for (int32_t thread = group.thread; thread - wl::lane_index() < count << lane_bits;
       thread += group.threads) {
    const int32_t item = thread >> lane_bits;
    const int32_t node = item < count ? node_at(item) : kNoSlot;
    double sum = node < 0 ? 0.0 : sum_of_octet((node << lane_bits) + lane_in_node);
    for (int mask = 1; mask < 1 << lane_bits; mask *= 2) sum += __shfl_xor_sync(wl::kAllLanes, sum, mask);
    const bool stores = node >= 0 && lane_in_node == 0 && level < tree.top;
    if (stores) tree.sums[tree.entry_of_node(level, node)] = sum;
    if (!tree.minima) continue;
    float minimum = node < 0 ? 0.0f : tree.minimum_of_octet(level, (node << lane_bits) + lane_in_node);
    WL_NO_UNROLL
    for (int mask = 1; mask < 1 << lane_bits; mask *= 2)
      minimum = SmallerPositive{}(minimum, __shfl_xor_sync(wl::kAllLanes, minimum, mask));
    if (stores) tree.minima[tree.entry_of_node(level, node)] = minimum;
  }
}

template <class NodeAt>
WL_DEVICE void refresh(const Tree& tree, int level, const ThreadGroup& group, int32_t count,
                       const NodeAt& node_at) {
  refresh(tree, level, group, count, node_at, [&](int32_t index) { return tree.octet(level, index).total; });
}

// Recomputes a level's sums above the slots `from` to `to`. Every thread of the block must call it, and the
// first `threads` do the work. It ends with a barrier.
template <int threads, class... SumOfOctet>
WL_DEVICE void refresh_range(const Tree& tree, int level, int32_t from, int32_t to,
                             const SumOfOctet&... sum_of_octet) {
  const int32_t first_node = tree.levels[level].node_of(from);
  const int32_t count = threadIdx.x < threads ? tree.levels[level].node_of(to) - first_node + 1 : 0;
  refresh(
      tree, level, {static_cast<int32_t>(threadIdx.x), threads}, count,
      [&](int32_t item) { return first_node + item; }, sum_of_octet...);
  __syncthreads();
}

}  // namespace per_tree
