#include "priorities.h"
#include "rewrite.h"
#include "update.h"

namespace per_tree {
namespace {

struct CheckedLeaf {
  const Rebuild& rebuild;
  const wl::Faults& faults;

  WL_HD float operator()(int32_t slot, float held) const { return rebuild.checked(slot, held, faults); }
};

#ifdef WL_CUDA_SOURCE
template <int threads>
WL_DEVICE void rebuild_kernel(const Tree& tree, const Rebuild& rebuild, const wl::Faults& faults) {
  rewrite_in_block<threads>(tree, {0, tree.capacity}, CheckedLeaf{rebuild, faults}, blockIdx.x, gridDim.x);
}

template <int threads>
void launch_rebuild(const wl::Stream& stream, const Tree& tree, const Rebuild& rebuild) {
  constexpr int kResidentBlocks = 1024 / threads;
  wl::launch<rebuild_kernel<threads>, threads, kResidentBlocks>(stream, {tree.subtrees()}, tree, rebuild,
                                                                stream.faults());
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
    const bool small_subtrees = tree.subtree_bits <= 10;
    return small_subtrees ? launch_rebuild<128>(stream, tree, arguments)
                          : launch_rebuild<512>(stream, tree, arguments);
  }
#endif
  const wl::Faults faults = stream.faults();
  rewrite_on_cpu(stream, tree, {0, tree.capacity}, CheckedLeaf{arguments, faults});
}

}  // namespace per_tree
