#include "priorities.h"
#include "rewrite.h"
#include "update.h"

namespace per_tree {
namespace {

#ifdef WL_CUDA_SOURCE
// Whether all are finite and have no sign bit, so that a rebuild leaves them as they are.
WL_DEVICE bool are_valid(const OctetValues<float>& leaves) {
  uint32_t largest = 0;
  WL_UNROLL
  for (const float leaf : leaves.values) largest = wl::larger(largest, wl::bit_cast<uint32_t>(leaf));
  return largest < wl::bit_cast<uint32_t>(wl::kInfinity);
}

// Returns the octet's new sum.
WL_DEVICE double rebuild_octet(const Tree& tree, int32_t index, const Rebuild& rebuild,
                               const wl::Faults& faults) {
  if (index >= tree.levels[0].octets) return 0;
  OctetValues<float> leaves = tree.leaf_octet(index);
  bool changed = false;
  WL_UNROLL
  for (int child = 0; child < kOctet; ++child) {
    const int32_t slot = index * kOctet + child;
    const float priority = slot < tree.capacity ? rebuild.checked(slot, leaves.values[child], faults) : 0.0f;
    changed |= differ(priority, leaves.values[child]);
    leaves.values[child] = priority;
  }
  if (changed) tree.leaf_octet(index) = leaves;
  return OctetSums(leaves.values).total;
}

// One block per subtree.
template <int threads>
WL_DEVICE void rebuild_kernel(const Tree& tree, const Rebuild& rebuild, const wl::Faults& faults) {
  const int32_t from = blockIdx.x << tree.subtree_bits;
  const int32_t to = wl::smaller<uint32_t>(tree.capacity, (blockIdx.x + 1) << tree.subtree_bits) - 1;
  const int32_t whole_octets = rebuild.priorities ? 0 : (to + 1) / kOctet;
  refresh_range<threads>(tree, 0, from, to, [&](int32_t index) {
    if (index < whole_octets) {
      const OctetValues<float> leaves = tree.leaf_octet(index);
      if (are_valid(leaves)) return OctetSums(leaves.values).total;
    }
    return rebuild_octet(tree, index, rebuild, faults);
  });
  for (int level = 1; level < tree.top; ++level) refresh_range<threads>(tree, level, from, to);
}

template <int threads>
void launch_rebuild(const wl::Stream& stream, const Tree& tree, const Rebuild& rebuild) {
  wl::launch<rebuild_kernel<threads>, threads>(stream, {tree.subtrees()}, tree, rebuild, stream.faults());
}
#endif

}  // namespace

void set(const wl::Stream& stream, const Set& arguments) {
  update(stream, arguments.tree.on(stream), arguments, arguments.indices.size);
}

void get(const wl::Stream& stream, const Get& arguments) {
  wl::parallel_for(stream, arguments.indices.size, arguments);
}

void rebuild(const wl::Stream& stream, const Rebuild& arguments) {
  const Tree tree = arguments.tree.on(stream);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    if (tree.subtree_bits <= 8) return launch_rebuild<32>(stream, tree, arguments);
    if (tree.subtree_bits <= 11) return launch_rebuild<256>(stream, tree, arguments);
    // Two such blocks fit in a multiprocessor's registers, so an H100 takes all 256 subtrees at once.
    return launch_rebuild<768>(stream, tree, arguments);
  }
#endif
  const wl::Faults faults = stream.faults();
  rewrite_on_cpu(stream, tree, {0, tree.capacity}, [&, leaves = tree.leaves](int32_t slot) {
    return arguments.checked(slot, leaves[slot], faults);
  });
}

}  // namespace per_tree
