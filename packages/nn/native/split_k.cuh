// The split-K reduction: adds up the partial weight gradients that an earlier kernel wrote, in a fixed order.
#pragma once

#include <bit>
#include <warpline/launch.cuh>

#include "tile.cuh"

namespace wl::nn {

// Up to kMaxReduceGroups threads share the partials of each vector of gradients, so that all loads are in
// flight at once.
inline constexpr int kReduceThreads = 256, kMaxReduceGroups = 32;
inline constexpr int kPartialsPerThread = ceil_div(kMaxSplits, kMaxReduceGroups);

struct PartialSums {
  const float* partials;
  float* gradients;
  int64_t size, partial_size, workspace_stride, weight_stride;
  int count, groups, vectors;  // a block has groups × vectors threads
};

WL_DEVICE void reduce_partials_kernel(const PreviousKernel& previous, const PartialSums& job) {
  __shared__ __align__(16) float per_group[kReduceThreads * 4];
  const int group = threadIdx.x * job.groups / kReduceThreads, floats = job.vectors * 4;
  const int64_t first = int64_t{blockIdx.x} * floats, index = first + (threadIdx.x * 4 & (floats - 1));
  const float* partials = job.partials + blockIdx.y * job.workspace_stride + index;
  previous.wait(job);
  Vec4 terms[kPartialsPerThread] = {};
  WL_UNROLL
  for (int term = 0; term < kPartialsPerThread; ++term) {
    const int split = term * job.groups + group;
    if (split < job.count && index < job.size) terms[term] = load_vec4(partials + split * job.partial_size);
  }
  WL_UNROLL
  for (int term = 1; term < kPartialsPerThread; ++term) terms[0] += terms[term];
  store_vec4(per_group + threadIdx.x * 4, terms[0]);
  __syncthreads();
  WL_NO_UNROLL
  for (int at = threadIdx.x; at < floats && first + at < job.size; at += kReduceThreads) {
    float sum = per_group[at];
    WL_UNROLL
    for (int other = 1; other < kMaxReduceGroups; ++other) {
      if (other % 8 == 1 && other >= job.groups) break;
      if (other < job.groups) sum += per_group[other * floats + at];
    }
    job.gradients[blockIdx.y * job.weight_stride + first + at] = sum;
  }
}

inline void reduce_partials(const Stream& stream, const Program& program, const Range& range,
                            int64_t splits) {
  if (range.size() == 0 || splits == 1) return;
  const int groups = static_cast<int>(std::bit_ceil<uint64_t>(ceil_div(splits, kPartialsPerThread)));
  const PartialSums job{program.workspace.data,
                        program.gradients.data + range.begin,
                        range.size(),
                        partial_size(range),
                        program.workspace_stride(),
                        program.weight_stride,
                        static_cast<int>(splits),
                        groups,
                        kReduceThreads / groups};
  launch<reduce_partials_kernel, kReduceThreads>(
      stream, {ceil_div(range.size(), job.vectors * 4), program.members}, PreviousKernel{}, job);
}

}  // namespace wl::nn
