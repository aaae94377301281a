// On sm_90, the method of medium rows for up to eight blocks, which reach each other's shared memory.
#pragma once

#include "medium_rows.cuh"

namespace wl {

inline constexpr int kClusterItems = 16, kMostClusterBlocks = 8;

// The grid is one cluster wide, and has one row of blocks for each row of scores.
struct Cluster {
  static WL_DEVICE void sync() { ptx::cluster_sync(); }

  static WL_DEVICE KeyRange pool(const KeyRange& own) {
    __shared__ KeyRange shown;
    if (threadIdx.x == 0) shown = own;
    sync();
    const KeyRange other =
        threadIdx.x % kWarp < gridDim.x ? *ptx::in_cluster_block(&shown, lane_index()) : own;
    return {~warp_max(~other.low), warp_max(other.high)};
  }

  static WL_DEVICE LaneBins pool(LaneBins* bins) {
    LaneBins total = {};
#pragma unroll 4
    for (unsigned block = 0; block < gridDim.x; ++block) {
      const LaneBins other = *ptx::in_cluster_block(bins, block);
      WL_UNROLL
      for (int bin = 0; bin < kBinsPerLane; ++bin) total.counts[bin] += other.counts[bin];
    }
    return total;
  }

  // Each block sends its count to the others. So after this barrier none reads another's memory, and may end.
  static WL_DEVICE PartCount sum_of_earlier_blocks(const PartCount& own) {
    __shared__ PartCount received[kMostClusterBlocks];
    if (threadIdx.x < gridDim.x) ptx::in_cluster_block(received, threadIdx.x)[blockIdx.x] = own;
    sync();
    const unsigned block = threadIdx.x % kMostClusterBlocks;
    return warp_reduce<kMostClusterBlocks>(block < blockIdx.x ? received[block] : PartCount{});
  }
};

template <int threads>
WL_DEVICE void cluster_rows_kernel(const Selection& selection, bool k_threads_hold_columns) {
  const Strip<threads, kClusterItems> strip(selection, blockIdx.y, blockIdx.x * threads * kClusterItems);
  const auto [key, ties] = find_cutoff<Cluster>(strip, selection.k, k_threads_hold_columns);
  const ItemSet reached = strip.up_to(key), better = ties == kAllTies ? reached : strip.below(key);
  const ItemSet tied = reached ^ better;
  const PartCount own = block_reduce<threads>(PartCount{__popc(better), __popc(tied)});
  const PartCount earlier = Cluster::sum_of_earlier_blocks(own);
  int quota = ties - earlier.tied;
  strip.write(quota >= own.tied ? reached : better | strip.first_of(tied, quota), earlier.winners(ties));
}

// Returns false if a row needs a larger cluster than the device can run, as on a small GPU or a MIG slice.
template <int threads>
bool try_cluster_launch(const Stream& stream, const Selection& selection) {
  const unsigned blocks = ceil_div(selection.scores.cols, threads * kClusterItems);
  if (blocks > kMostClusterBlocks) return false;
  const Grid grid = {blocks, selection.scores.rows, 0, blocks};
  if (!cluster_fits<cluster_rows_kernel<threads>, threads, Selection, bool>(stream, grid)) return false;
  launch<cluster_rows_kernel<threads>, threads>(stream, grid, selection,
                                                do_k_threads_hold_columns(selection, kClusterItems));
  return true;
}

// Returns false, having launched nothing, if no cluster can take these rows.
inline bool try_cluster_rows(const Stream& stream, const Selection& selection) {
  if (selection.scores.rows > UINT16_MAX) return false;
  return try_cluster_launch<256>(stream, selection) || try_cluster_launch<1024>(stream, selection);
}

}  // namespace wl
