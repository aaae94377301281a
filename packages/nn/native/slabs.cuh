// Adds the slabs of weight gradients that the blocks of an earlier kernel left, in a fixed order.
#pragma once

#include <warpline/launch.cuh>

#include "tile.cuh"

namespace wl::nn {

// Each column's slabs are shared among kSlabGroups threads, so that all of its loads are in flight at once.
inline constexpr int kSlabThreads = 256, kSlabGroups = 16, kSlabQuads = kSlabThreads / kSlabGroups;

WL_DEVICE void add_slabs_kernel(const float* slabs, int64_t slab_size, int count, float* gradients,
                                int64_t size) {
  __shared__ Quad of_group[kSlabGroups][kSlabQuads];
  const int group = threadIdx.x / kSlabQuads, quad = threadIdx.x % kSlabQuads;
  const int64_t first = int64_t{blockIdx.x} * kSlabQuads * 4, index = first + quad * 4;
  constexpr int kTurns = ceil_div(kMostSlabs, kSlabGroups);
  Quad terms[kTurns] = {};
  WL_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    const int slab = turn * kSlabGroups + group;
    if (slab < count && index < size) {
      terms[turn] = load_quad(slabs + slab * slab_size + index);
    }
  }
  WL_UNROLL
  for (int turn = 1; turn < kTurns; ++turn) terms[0] += terms[turn];
  of_group[group][quad] = terms[0];
  __syncthreads();
  if (threadIdx.x >= kSlabQuads * 4 || first + threadIdx.x >= size) return;
  float sum = 0;
  WL_UNROLL
  for (int other = 0; other < kSlabGroups; ++other)
    sum += of_group[other][threadIdx.x / 4].at[threadIdx.x % 4];
  gradients[first + threadIdx.x] = sum;
}

inline void add_slabs(const Stream& stream, const Program& program, const Range& range, int64_t slabs) {
  if (range.size() == 0 || slabs == 1) return;
  launch<add_slabs_kernel, kSlabThreads>(stream, {ceil_div(range.size(), kSlabQuads * 4)},
                                         program.workspace.data, slab_size(range), static_cast<int>(slabs),
                                         program.gradients.data + range.begin, range.size());
}

}  // namespace wl::nn
