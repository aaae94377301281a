// On sm_90, the method of medium rows for up to eight blocks, which read each other's shared memory.
#pragma once

#include "medium_rows.cuh"

namespace wl {

inline constexpr int kClusterThreads = 1024, kClusterItems = 16, kMostClusterBlocks = 8;
using ClusterStrip = Strip<kClusterThreads, kClusterItems>;

// The grid is one cluster wide, and has one row of blocks for each row of scores.
struct Cluster {
  // Lane i gets the value of block i, or `absent`. A kernel may call this once for each type.
  template <class T>
  static WL_DEVICE T gather(const T& own, const T& absent) {
    __shared__ T shown;
    if (threadIdx.x == 0) shown = own;
    ptx::cluster_sync();
    return lane_index() < static_cast<int>(gridDim.x) ? *ptx::in_cluster_block(&shown, lane_index()) : absent;
  }

  static WL_DEVICE KeyRange pool(const KeyRange& own) {
    const KeyRange other = gather(own, own);
    return {~warp_max(~other.low), warp_max(other.high)};
  }

  static WL_DEVICE const int* pool(int* histogram) {
    __shared__ __align__(16) int totals[kRangeBins];
    ptx::cluster_sync();
    if (threadIdx.x < kRangeBins) {
      int total = 0;
      WL_UNROLL
      for (unsigned block = 0; block < kMostClusterBlocks; ++block) {
        if (block < gridDim.x) total += ptx::in_cluster_block(histogram, block)[threadIdx.x];
      }
      totals[threadIdx.x] = total;
    }
    __syncthreads();
    return totals;
  }
};

WL_DEVICE void cluster_rows_kernel(const Selection& selection, bool k_threads_hold_columns) {
  const ClusterStrip strip(selection, blockIdx.y, blockIdx.x * ClusterStrip::kLength);
  const auto [key, ties] = find_cutoff<Cluster>(strip, selection.k, k_threads_hold_columns);
  const ItemSet better = strip.below(key), tied = strip.up_to(key) ^ better;
  const PartCount own = block_reduce<kClusterThreads>(PartCount{__popc(better), __popc(tied)});
  const PartCount other = Cluster::gather(own, {});
  const PartCount earlier = warp_reduce(lane_index() < static_cast<int>(blockIdx.x) ? other : PartCount{});
  int quota = ties - earlier.tied;
  const ItemSet admitted = quota >= own.tied ? tied : strip.first_of(tied, quota);
  strip.write(better | admitted, earlier.winners(ties));
  // No block may end while another can still read its shared memory.
  ptx::cluster_sync();
}

inline int64_t cluster_blocks(int64_t cols) {
  return ceil_div(cols, ClusterStrip::kLength);
}

inline bool fits_cluster(const Stream& stream, const Selection& selection) {
  return has_clusters(stream) && cluster_blocks(selection.scores.cols) <= kMostClusterBlocks &&
         selection.scores.rows <= UINT16_MAX;
}

inline void select_cluster_rows(const Stream& stream, const Selection& selection) {
  const unsigned blocks = cluster_blocks(selection.scores.cols);
  launch<cluster_rows_kernel, kClusterThreads>(stream, {blocks, selection.scores.rows, 0, blocks}, selection,
                                               do_k_threads_hold_columns(selection, kClusterItems));
}

}  // namespace wl
