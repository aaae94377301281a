// The method of medium_rows.cuh for a thread block cluster (sm_90 and later). Up to eight blocks share a row,
// and combine their histograms through distributed shared memory.
#pragma once

#include "medium_rows.cuh"

namespace wl {

inline constexpr int kClusterItems = 16, kMaxClusterBlocks = 8;

// The cluster's counterpart of OneBlock. The grid is one cluster wide, and blockIdx.y is the row of scores.
struct Cluster {
  static WL_DEVICE void sync() { ptx::cluster_sync(); }

  static WL_DEVICE KeyRange all_reduce(const KeyRange& own) {
    __shared__ KeyRange published;
    if (threadIdx.x == 0) published = own;
    sync();
    const KeyRange other =
        threadIdx.x % kWarp < gridDim.x ? *ptx::in_cluster_block(&published, lane_index()) : own;
    return {~warp_max(~other.low), warp_max(other.high)};
  }

  static WL_DEVICE LaneBins all_reduce(LaneBins* bins) {
    LaneBins total = {};
#pragma unroll 4
    for (unsigned block = 0; block < gridDim.x; ++block) {
      const LaneBins other = *ptx::in_cluster_block(bins, block);
      WL_UNROLL
      for (int bin = 0; bin < kBinsPerLane; ++bin) total.counts[bin] += other.counts[bin];
    }
    return total;
  }

  // An exclusive prefix sum over the cluster's blocks. Each block writes its count into the others' shared
  // memory, so after this barrier no block reads from another, and each may exit.
  static WL_DEVICE PartCount sum_of_earlier_blocks(const PartCount& own) {
    __shared__ PartCount received[kMaxClusterBlocks];
    if (threadIdx.x < gridDim.x) ptx::in_cluster_block(received, threadIdx.x)[blockIdx.x] = own;
    sync();
    const unsigned block = threadIdx.x % kMaxClusterBlocks;
    return warp_reduce<kMaxClusterBlocks>(block < blockIdx.x ? received[block] : PartCount{});
  }
};

template <int threads>
WL_DEVICE void cluster_rows_kernel(const Selection& selection, bool k_threads_active) {
  const RegisterTile<threads, kClusterItems> tile(selection, blockIdx.y,
                                                  blockIdx.x * threads * kClusterItems);
  const auto [key, ties] = find_threshold<Cluster>(tile, selection.k, k_threads_active);
  const ItemMask reached = tile.at_most(key), better = ties == kAllTies ? reached : tile.below(key);
  const ItemMask tied = reached ^ better;
  const PartCount own = block_reduce<threads>(PartCount{__popc(better), __popc(tied)});
  const PartCount earlier = Cluster::sum_of_earlier_blocks(own);
  int quota = ties - earlier.tied;
  tile.write(quota >= own.tied ? reached : better | tile.first_n(tied, quota), earlier.winners(ties));
}

// Returns false if a row needs a larger cluster than the device can run, as on a small GPU or a MIG slice.
template <int threads>
bool try_cluster_launch(const Stream& stream, const Selection& selection) {
  const unsigned blocks = ceil_div(selection.scores.cols, threads * kClusterItems);
  if (blocks > kMaxClusterBlocks) return false;
  const Grid grid = {blocks, selection.scores.rows, 0, blocks};
  if (!cluster_fits<cluster_rows_kernel<threads>, threads, Selection, bool>(stream, grid)) return false;
  launch<cluster_rows_kernel<threads>, threads>(stream, grid, selection,
                                                has_k_active_threads(selection, kClusterItems));
  return true;
}

// Returns false, having launched nothing, if no cluster can take these rows.
inline bool try_cluster_rows(const Stream& stream, const Selection& selection) {
  if (selection.scores.rows > UINT16_MAX) return false;
  return try_cluster_launch<256>(stream, selection) || try_cluster_launch<1024>(stream, selection);
}

}  // namespace wl
