// Finds the slots that own some masses, on the CPU. Include it from .cc files, whose loops are vectorised for
// each instruction set.
#pragma once

#include "tree.h"

namespace per_tree {

inline constexpr int64_t kDrawsPerThread = 2048;

// Draws that descend together, level by level, so that their cache misses overlap and the loops can be
// vectorised.
struct DrawGroup {
  static constexpr int kSize = 64;
  double masses[kSize];
  int32_t entries[kSize];
  int count;

  template <class T>
  void step_down(const OctetValues<T>* nodes) {
    double children[kOctet][kSize];
    for (int draw = 0; draw < count; ++draw) {
      for (int child = 0; child < kOctet; ++child) children[child][draw] = nodes[entries[draw]].values[child];
    }
    for (int draw = 0; draw < count; ++draw) {
      double values[kOctet];
      for (int child = 0; child < kOctet; ++child) values[child] = children[child][draw];
      const Hit hit = OctetSums(values).choose(masses[draw]);
      entries[draw] = entries[draw] * kOctet + hit.entry;
      masses[draw] = hit.mass;
    }
  }
};

WL_VECTORIZED static void descend_group(const Tree& tree, DrawGroup& group) {
  for (int level = tree.top; level > 0; --level) group.step_down(&tree.sum_octet(level, 0));
  group.step_down(&tree.leaf_octet(0));
}

// Calls found(index, slot) with the slot that owns mass_at(index), for each index below `count`.
template <class MassAt, class Found>
void descend_on_cpu(const wl::Stream& stream, const Tree& tree, int64_t count, const MassAt& mass_at,
                    const Found& found) {
  stream.on_ranges(count, kDrawsPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += DrawGroup::kSize) {
      DrawGroup group = {};
      group.count = wl::smaller<int64_t>(DrawGroup::kSize, end - first);
      for (int draw = 0; draw < group.count; ++draw) group.masses[draw] = mass_at(first + draw);
      descend_group(tree, group);
      for (int draw = 0; draw < group.count; ++draw) found(first + draw, group.entries[draw]);
    }
  });
}

}  // namespace per_tree
