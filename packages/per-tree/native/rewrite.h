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
// How blocks share a range. They take its parts in turn, and refresh the levels whose nodes lie within one
// part. If a part is less than a subtree, the last block to finish refreshes the levels above those.
struct RewritePlan {
  unsigned blocks = 0;  // a power of two
  int16_t part_bits, own_levels;
  uint32_t* counter;

  static WL_HD RewritePlan for_one_block(const Tree& tree) {
    return {1, static_cast<int16_t>(tree.subtree_bits), static_cast<int16_t>(tree.top)};
  }

  // For up to `count` slots. It uses the stream's second counter.
  static RewritePlan of(const wl::Stream& stream, const Tree& tree, int64_t count) {
    // Waiting for the last block takes about as long as one block needs for this many.
    constexpr int64_t kMostInOneBlock = 576;
    RewritePlan plan = for_one_block(tree);
    if (wl::smaller(count, int64_t{1} << tree.subtree_bits) > kMostInOneBlock) {
      plan.part_bits = kWarpNodeBits;
      plan.own_levels = 1;
      plan.counter = stream.counters() + 1;
    }
    const int64_t parts =
        wl::smaller<int64_t>((tree.capacity - 1) >> plan.part_bits, (count >> plan.part_bits) + 1) + 1;
    plan.blocks =
        wl::smaller(std::bit_ceil<uint32_t>(parts), std::bit_floor<uint32_t>(2 * stream.processors()));
    return plan;
  }
};

// Every thread of the plan's blocks must call it. The first `threads` of each add up the sums.
template <int threads, class Rule>
WL_DEVICE void rewrite_in_block(const Tree& tree, const SlotRange& range, const Rule& rule, unsigned block,
                                const RewritePlan& plan) {
  range.for_each_segment(tree.capacity, [&](int32_t first, int32_t last) {
    const unsigned first_part = first >> plan.part_bits, last_part = last >> plan.part_bits;
    unsigned part = first_part + ((block - first_part) & (plan.blocks - 1));
    for (; part <= last_part; part += plan.blocks) {
      const int32_t from = wl::larger<int32_t>(first, part << plan.part_bits);
      const int32_t to = wl::smaller<uint32_t>(last, ((part + 1) << plan.part_bits) - 1);
      WL_NO_UNROLL
      for (uint32_t slot = from + threadIdx.x; slot <= static_cast<uint32_t>(to); slot += blockDim.x)
        tree.leaves[slot] = rule(slot);
      __syncthreads();
      for (int level = 0; level < plan.own_levels; ++level) refresh_range<threads>(tree, level, from, to);
    }
  });
  if (plan.own_levels == tree.top || !wl::is_last_block(plan.counter, plan.blocks)) return;
  for (int level = plan.own_levels; level < tree.top; ++level) {
    range.for_each_segment(tree.capacity, [&](int32_t first, int32_t last) {
      refresh_range<threads>(tree, level, first, last);
    });
  }
}
#endif

}  // namespace per_tree
