// Changes scattered leaves, and the sums above them. Of two changes to one slot, the later wins.
//
// `source.read(position)` gives a slot and a raw value, and `source.open()` an object with:
//   bool accepts(change, position, faults)   false to skip a change; true only for a slot of the tree
//   float priority(position, value)          what to store, computed on a GPU only for changes that win
//   void stored(priority)                    called for each change that wins
// A source may also have `open_in_block<threads>()`, which every thread calls instead in a one-kernel update.
#pragma once

#include <warpline/parallel.h>

#include <vector>

#include "tree.h"

#ifdef WL_CUDA_SOURCE
#include "update.cuh"
#endif

namespace per_tree {

template <class Source>
void update_on_cpu(const Tree& tree, const Source& source, int64_t count, const wl::Faults& faults) {
  const auto changes = source.open();
  std::vector<int32_t> entries;
  entries.reserve(count);
  for (int64_t position = 0; position < count; ++position) {
    const Change change = source.read(position);
    if (!changes.accepts(change, position, faults)) continue;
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
    for (const int32_t node : entries) tree.refresh_on_cpu(level, node);
  }
}

template <class Source>
void update(const wl::Stream& stream, const Tree& tree, const Source& source, int64_t count) {
  if (count == 0) return;
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return update_on_gpu(stream, tree, source, count);
#endif
  update_on_cpu(tree, source, count, stream.faults());
}

}  // namespace per_tree
