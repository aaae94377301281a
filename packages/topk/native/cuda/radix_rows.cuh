// A multi-block radix select, for long rows with many winners. Each block takes one part
// of a row, and kernel boundaries act as grid-wide barriers. Three histogram kernels find the threshold, one
// kernel counts each part's winners, and one writes them.
#pragma once

#include <warpline/parallel.h>

#include "row_tile.cuh"

namespace wl {

inline constexpr int kRadixThreads = 256, kMaxParts = 1024, kRadixRowsPerLaunch = 96;
using RadixTile = RowTile<kRadixThreads, 8>;

// One row's scratch memory.
struct alignas(16) RadixRow {
  int histograms[RadixSearch::kPasses][RadixSearch::kBins];
  RadixSearch searches[RadixSearch::kPasses];  // the state after each pass
  PartCount parts[kMaxParts];
};

struct RadixRows : Selection {
  RadixRow* scratch;
  int64_t length, part_length;

  WL_DEVICE RadixRow& row() const { return scratch[blockIdx.y]; }
  WL_DEVICE int64_t begin() const { return blockIdx.x * part_length; }
  WL_DEVICE int64_t end() const { return smaller(begin() + part_length, length); }
};

struct ClearHistograms {
  static constexpr int kPerRow = RadixSearch::kPasses * RadixSearch::kBins;
  RadixRow* scratch;

  WL_HD void operator()(int64_t index) const {
    const int bin = index % kPerRow;
    scratch[index / kPerRow].histograms[bin / RadixSearch::kBins][bin % RadixSearch::kBins] = 0;
  }
};

// Finds the next digit from the histogram of a finished pass. Every block repeats this, which saves a launch.
WL_DEVICE RadixSearch search_after(const RadixRows& rows, int pass) {
  constexpr int kPerThread = RadixSearch::kBins / kRadixThreads;
  __shared__ RadixSearch found;
  RadixRow& row = rows.row();
  const RadixSearch search = pass == 0 ? RadixSearch{0, rows.k} : row.searches[pass - 1];
  int counts[kPerThread], own = 0, total;
  WL_UNROLL
  for (int bin = 0; bin < kPerThread; ++bin) {
    counts[bin] = row.histograms[pass][threadIdx.x * kPerThread + bin];
    own += counts[bin];
  }
  int before = block_exclusive_sum<kRadixThreads>(own, total);
  WL_UNROLL
  for (int bin = 0; bin < kPerThread; ++bin) {
    if (before < search.needed && search.needed <= before + counts[bin]) {
      found = search.narrowed(pass, threadIdx.x * kPerThread + bin, before);
    }
    before += counts[bin];
  }
  __syncthreads();
  if (blockIdx.x == 0 && threadIdx.x == 0) row.searches[pass] = found;
  return found;
}

WL_DEVICE void count_digits_kernel(const RadixRows& rows, int pass) {
  __shared__ int histogram[RadixSearch::kBins];
  for (int bin = threadIdx.x; bin < RadixSearch::kBins; bin += kRadixThreads) histogram[bin] = 0;
  __syncthreads();
  const uint32_t prefix = pass == 0 ? 0 : search_after(rows, pass - 1).prefix;
  for (int64_t start = rows.begin(); start < rows.end(); start += RadixTile::kLength) {
    const RadixTile tile(rows, blockIdx.y, start, rows.length);
    WL_UNROLL
    for (const uint32_t key : tile.keys) {
      const uint32_t offset = key - prefix;
      if (offset > RadixSearch::largest_offset(pass)) continue;
      atomicAdd(histogram + (offset >> RadixSearch::shift(pass)), 1);
    }
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < RadixSearch::kBins; bin += kRadixThreads) {
    if (histogram[bin] > 0) atomicAdd(rows.row().histograms[pass] + bin, histogram[bin]);
  }
}

WL_DEVICE void count_winners_kernel(const RadixRows& rows) {
  const uint32_t key = search_after(rows, RadixSearch::kPasses - 1).prefix;
  PartCount count = {};
  for (int64_t start = rows.begin(); start < rows.end(); start += RadixTile::kLength) {
    const RadixTile tile(rows, blockIdx.y, start, rows.length);
    const ItemMask better = tile.below(key);
    count = count + PartCount{__popc(better), __popc(tile.at_most(key) ^ better)};
  }
  count = block_reduce<kRadixThreads>(count);
  if (threadIdx.x == 0) rows.row().parts[blockIdx.x] = count;
}

WL_DEVICE void write_winners_kernel(const RadixRows& rows) {
  const auto [key, ties] = rows.row().searches[RadixSearch::kPasses - 1];
  PartCount earlier = {};
  for (unsigned part = threadIdx.x; part < blockIdx.x; part += kRadixThreads) {
    earlier = earlier + rows.row().parts[part];
  }
  earlier = block_reduce<kRadixThreads>(earlier);
  int quota = ties - earlier.tied, listed = earlier.winners(ties);
  const bool has_ties = rows.row().parts[blockIdx.x].tied > 0;
  for (int64_t start = rows.begin(); start < rows.end(); start += RadixTile::kLength) {
    const RadixTile tile(rows, blockIdx.y, start, rows.length);
    ItemMask winners = tile.below(key);
    if (has_ties && quota > 0) winners |= tile.first_n(tile.at_most(key) ^ winners, quota);
    listed = tile.write(winners, listed);
  }
}

inline void select_radix_rows(const Stream& stream, const Selection& selection) {
  const int64_t length = aligned_length(selection.scores), tiles = ceil_div(length, RadixTile::kLength);
  for (int64_t first = 0; first < selection.scores.rows; first += kRadixRowsPerLaunch) {
    RadixRows rows{selection.of_rows(first, kRadixRowsPerLaunch),
                   stream.scratch<RadixRow>(kRadixRowsPerLaunch), length};
    const int64_t count = rows.scores.rows;
    const int64_t parts = smaller<int64_t>(ceil_div(stream.processors() * 6, count), kMaxParts);
    rows.part_length = ceil_div(tiles, parts) * RadixTile::kLength;
    const Grid grid = {ceil_div(length, rows.part_length), count};
    parallel_for(stream, count * ClearHistograms::kPerRow, ClearHistograms{rows.scratch});
    for (int pass = 0; pass < RadixSearch::kPasses; ++pass) {
      launch<count_digits_kernel, kRadixThreads>(stream, grid, rows, pass);
    }
    launch<count_winners_kernel, kRadixThreads>(stream, grid, rows);
    launch<write_winners_kernel, kRadixThreads>(stream, grid, rows);
  }
}

}  // namespace wl
