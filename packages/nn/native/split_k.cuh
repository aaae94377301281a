// The split-K reduction: adds up the partial weight gradients that an earlier kernel wrote, in a fixed order.
#pragma once

#include <warpline/launch.cuh>

#include "tile.cuh"

namespace wl::nn {

// kReduceGroups threads share the partials of each vector of gradients, so that all loads are in flight at
// once.
inline constexpr int kReduceThreads = 256, kReduceGroups = 16,
                     kVectorsPerBlock = kReduceThreads / kReduceGroups;

WL_DEVICE void reduce_partials_kernel(const float* partials, int64_t partial_size, int count,
                                      float* gradients, int64_t size) {
  __shared__ Vec4 per_group[kReduceGroups][kVectorsPerBlock];
  const int group = threadIdx.x / kVectorsPerBlock, vec = threadIdx.x % kVectorsPerBlock;
  const int64_t first = int64_t{blockIdx.x} * kVectorsPerBlock * 4, index = first + vec * 4;
  constexpr int kIterations = ceil_div(kMaxSplits, kReduceGroups);
  Vec4 terms[kIterations] = {};
  WL_UNROLL
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    const int split = iteration * kReduceGroups + group;
    if (split < count && index < size) {
      terms[iteration] = load_vec4(partials + split * partial_size + index);
    }
  }
  WL_UNROLL
  for (int iteration = 1; iteration < kIterations; ++iteration) terms[0] += terms[iteration];
  per_group[group][vec] = terms[0];
  __syncthreads();
  if (threadIdx.x >= kVectorsPerBlock * 4 || first + threadIdx.x >= size) return;
  float sum = 0;
  WL_UNROLL
  for (int other = 0; other < kReduceGroups; ++other)
    sum += per_group[other][threadIdx.x / 4].at[threadIdx.x % 4];
  gradients[first + threadIdx.x] = sum;
}

inline void reduce_partials(const Stream& stream, const Program& program, const Range& range,
                            int64_t splits) {
  if (range.size() == 0 || splits == 1) return;
  launch<reduce_partials_kernel, kReduceThreads>(
      stream, {ceil_div(range.size(), kVectorsPerBlock * 4)}, program.workspace.data, partial_size(range),
      static_cast<int>(splits), program.gradients.data + range.begin, range.size());
}

}  // namespace wl::nn
