// Rewrites a range of neighbouring leaves, and the sums above them.
//
// rule(slot) gives a slot's new priority.
#pragma once

#include "tree.h"

#ifdef WL_CUDA_SOURCE
#include "refresh.cuh"
#endif

namespace per_tree {

// `count` slots from `first` on, wrapping from the last slot to slot 0. The count is at most the capacity.
struct SlotRange {
  int32_t first, count;

  // Calls visit(first, last) on each of its one or two contiguous segments.
  template <class Visit>
  WL_HD void for_each_segment(int32_t capacity, const Visit& visit) const {
    for (int32_t from = first, left = count; left > 0; from = 0) {
      const int32_t length = wl::smaller(left, capacity - from);
      visit(from, from + (length - 1));
      left -= length;
    }
  }
};

// Leaves are written only if they change, which halves the memory traffic of a rebuild.
WL_HD bool differ(float a, float b) {
  return wl::bit_cast<uint32_t>(a) != wl::bit_cast<uint32_t>(b);
}

template <class Rule>
void rewrite_on_cpu(const wl::Stream& stream, const Tree& tree, const SlotRange& range, const Rule& rule) {
  constexpr int64_t kNodesPerThread = 8192;
  range.for_each_segment(tree.capacity, [&](int32_t first, int32_t last) {
    for (int level = 0; level < wl::larger(tree.top, 1); ++level) {
      const int32_t first_node = tree.levels[level].node_of(first);
      const int32_t count = tree.levels[level].node_of(last) - first_node + 1;
      stream.on_ranges(count, kNodesPerThread, [&](int64_t begin, int64_t end) {
        const Tree local = tree;  // a copy cannot alias the leaves, so it stays in registers
        const Rule local_rule = rule;
        const int64_t slot_end = level > 0 ? 0 : wl::smaller<int64_t>((first_node + end) * kOctet, last + 1);
        for (int32_t slot = wl::larger<int64_t>((first_node + begin) * kOctet, first); slot < slot_end;
             ++slot) {
          const float priority = local_rule(slot);
          if (differ(priority, local.leaves[slot])) local.leaves[slot] = priority;
        }
        if (level == local.top) return;
        for (int32_t node = first_node + begin; node < first_node + end; ++node)
          local.refresh_on_cpu(level, node);
      });
    }
  });
}

#ifdef WL_CUDA_SOURCE
// How many blocks a range of up to `count` slots can keep busy.
inline int blocks_to_rewrite(const Tree& tree, int64_t count) {
  return wl::smaller<int64_t>(tree.subtrees(), (count >> tree.subtree_bits) + 2);
}

// Every thread of `blocks` blocks must call it. The blocks take the subtrees in turn, and the first `threads`
// of each add up the sums.
template <int threads, class Rule>
WL_DEVICE void rewrite_in_block(const Tree& tree, const SlotRange& range, const Rule& rule, unsigned block,
                                unsigned blocks) {
  range.for_each_segment(tree.capacity, [&](int32_t first, int32_t last) {
    const unsigned first_subtree = first >> tree.subtree_bits, last_subtree = last >> tree.subtree_bits;
    unsigned subtree = first_subtree + (block + blocks - first_subtree % blocks) % blocks;
    for (; subtree <= last_subtree; subtree += blocks) {
      const int32_t from = wl::larger<int32_t>(first, subtree << tree.subtree_bits);
      const int32_t to = wl::smaller<uint32_t>(last, ((subtree + 1) << tree.subtree_bits) - 1);
      WL_NO_UNROLL
      for (uint32_t slot = from + threadIdx.x; slot <= static_cast<uint32_t>(to); slot += blockDim.x)
        tree.leaves[slot] = rule(slot);
      if (tree.top == 0) continue;
      __syncthreads();
      refresh_above<threads>(tree, from, to, [&](int32_t index) { return tree.octet(0, index).total; });
    }
  });
}
#endif

}  // namespace per_tree
