// Changes scattered leaves, and the sums above them. Of two changes to one slot, the later wins.
//
// `source.open()` gives the changes, with these members:
//   Change read(position, faults)   a slot and a raw value; no slot if the change is to be skipped
//   float priority(position, value) what to store, which is worked out for winners alone on a GPU
//   void stored(priority)           called for each winner
// A source may also have `open_in_block()`, which a whole block calls instead when one kernel does it all.
#pragma once

#include <warpline/parallel.h>

#include <vector>

#include "tree.h"

#ifdef WL_CUDA_SOURCE
#include "update.cuh"
#endif

namespace per_tree {

template <class Changes>
void update_on_cpu(const Tree& tree, const Changes& changes, int64_t count, const wl::Faults& faults) {
  std::vector<int32_t> entries;
  entries.reserve(count);
  for (int64_t position = 0; position < count; ++position) {
    const Change change = changes.read(position, faults);
    if (change.slot < 0) continue;
    __builtin_prefetch(&tree.leaves[change.slot], 1);
    tree.leaves[change.slot] = changes.priority(position, change.value);
    entries.push_back(change.slot);
  }
  for (const int32_t slot : entries) changes.stored(tree.leaves[slot]);
  for (int level = 0; level < tree.top; ++level) {
    size_t nodes = 0;
    int32_t previous = kNoSlot;
    for (const int32_t entry : entries) {
      const int32_t node = entry / kOctet;
      entries[nodes] = node;
      nodes += node != previous;
      previous = node;
    }
    entries.resize(nodes);
    for (const int32_t node : entries) tree.sum_of_node(level, node) = tree.octet(level, node).total;
  }
}

template <class Source>
void update(const wl::Stream& stream, const Tree& tree, const Source& source, int64_t count) {
  if (count == 0) return;
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return update_on_gpu(stream, tree, source, count);
#endif
  update_on_cpu(tree, source.open(), count, stream.faults());
}

}  // namespace per_tree
