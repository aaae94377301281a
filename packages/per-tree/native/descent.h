// From masses to slots, on the CPU.
#pragma once

#include "tree.h"

namespace per_tree {

inline constexpr int64_t kDrawsPerThread = 2048;

inline double total_of(const Tree& tree) {
  return tree.octet(tree.top, 0).total;
}

// Free of branches, which would be guessed wrong half of the time.
inline int choose_child(const Octet& octet, double& mass) {
  int child = 0;
  for (const double* sums : {octet.fours, octet.twos, octet.ones}) {
    const double left = sums[2 * child];
    const bool right = goes_right(mass, left, sums[2 * child + 1]);
    mass -= wl::bit_cast<double>(wl::bit_cast<uint64_t>(left) & (uint64_t{0} - right));
    child = 2 * child + right;
  }
  return child;
}

// Calls found(index, slot) with the slot that owns mass_at(index), for each index from begin up to end.
// A group of draws descends level by level, so that their cache misses overlap.
template <class MassAt, class Found>
void descend_on_cpu(const Tree& tree, int64_t begin, int64_t end, const MassAt& mass_at, const Found& found) {
  constexpr int kGroup = 64;
  const Octet top = tree.octet(tree.top, 0);
  for (int64_t first = begin; first < end; first += kGroup) {
    const int count = wl::smaller<int64_t>(kGroup, end - first);
    double masses[kGroup];
    int32_t entries[kGroup];
    for (int draw = 0; draw < count; ++draw) masses[draw] = mass_at(first + draw);
    for (int draw = 0; draw < count; ++draw) entries[draw] = choose_child(top, masses[draw]);
    for (int level = tree.top - 1; level > 0; --level) {
      for (int draw = 0; draw < count; ++draw) __builtin_prefetch(&tree.sum_octet(level, entries[draw]));
      for (int draw = 0; draw < count; ++draw) {
        const Octet children(tree.sum_octet(level, entries[draw]).values);
        entries[draw] = entries[draw] * kOctet + choose_child(children, masses[draw]);
      }
    }
    if (tree.top > 0) {
      for (int draw = 0; draw < count; ++draw) __builtin_prefetch(&tree.leaf_octet(entries[draw]));
      for (int draw = 0; draw < count; ++draw) {
        const Octet children(tree.leaf_octet(entries[draw]).values);
        entries[draw] = entries[draw] * kOctet + choose_child(children, masses[draw]);
      }
    }
    for (int draw = 0; draw < count; ++draw) found(first + draw, entries[draw]);
  }
}

}  // namespace per_tree
