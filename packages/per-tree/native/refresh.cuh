// Recomputes the sums of nodes from their children. A node takes as many lanes as it has octets.
#pragma once

#include <warpline/collectives.cuh>

#include "tree.h"

namespace per_tree {

// The threads that share some work: whole warps.
struct Crew {
  int32_t thread, threads;
};

// Stores the sums of `count` nodes. node_at(i) names each, or is negative to skip one.
template <class NodeAt, class SumOfOctet>
WL_DEVICE void refresh(const Tree& tree, int level, const Crew& crew, int32_t count, const NodeAt& node_at,
                       const SumOfOctet& sum_of_octet) {
  const int lane_bits = tree.levels[level].lane_bits();
  const int place = wl::lane_index() & ((1 << lane_bits) - 1);
  for (int32_t thread = crew.thread; thread - wl::lane_index() < count << lane_bits; thread += crew.threads) {
    const int32_t item = thread >> lane_bits;
    const int32_t node = item < count ? node_at(item) : kNoSlot;
    double sum = node < 0 ? 0.0 : sum_of_octet((node << lane_bits) + place);
    for (int mask = 1; mask < 1 << lane_bits; mask *= 2) sum += __shfl_xor_sync(wl::kAllLanes, sum, mask);
    if (node >= 0 && place == 0 && level < tree.top) tree.sum_of_node(level, node) = sum;
  }
}

template <class NodeAt>
WL_DEVICE void refresh(const Tree& tree, int level, const Crew& crew, int32_t count, const NodeAt& node_at) {
  refresh(tree, level, crew, count, node_at, [&](int32_t index) { return tree.octet(level, index).total; });
}

}  // namespace per_tree
