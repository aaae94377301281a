// A multi-block radix select, for rows that are too long for one block or cluster. Each block takes one part
// of a row, and kernel boundaries act as grid-wide barriers. Three histogram kernels find the threshold, one
// kernel counts each part's winners, and one writes them.
#pragma once

#include <warpline/parallel.h>

#include "register_tile.cuh"

namespace wl {

inline constexpr int kLongThreads = 256, kMaxParts = 1024, kLongRowsPerLaunch = 96;
using LongTile = RegisterTile<kLongThreads, 8>;

// One row's scratch memory.
struct alignas(16) LongRow {
  int histograms[RadixSearch::kPasses][RadixSearch::kBins];
  RadixSearch searches[RadixSearch::kPasses];  // the state after each pass
  PartCount parts[kMaxParts];
};

struct LongRows : Selection {
  LongRow* scratch;
  int64_t part_length;

  WL_DEVICE LongRow& row() const { return scratch[blockIdx.y]; }
  WL_DEVICE int64_t begin() const { return blockIdx.x * part_length; }
  WL_DEVICE int64_t end() const { return smaller(begin() + part_length, scores.cols); }
};

struct ClearHistograms {
  static constexpr int kPerRow = RadixSearch::kPasses * RadixSearch::kBins;
  LongRow* scratch;

  WL_HD void operator()(int64_t index) const {
    const int bin = index % kPerRow;
    scratch[index / kPerRow].histograms[bin / RadixSearch::kBins][bin % RadixSearch::kBins] = 0;
  }
};

// Finds the next digit from the histogram of a finished pass. Every block repeats this, which saves a launch.
WL_DEVICE RadixSearch search_after(const LongRows& rows, int pass) {
  constexpr int kPerThread = RadixSearch::kBins / kLongThreads;
  __shared__ RadixSearch found;
  LongRow& row = rows.row();
  const RadixSearch search = pass == 0 ? RadixSearch{0, rows.k} : row.searches[pass - 1];
  int counts[kPerThread], own = 0, total;
  WL_UNROLL
  for (int bin = 0; bin < kPerThread; ++bin) {
    counts[bin] = row.histograms[pass][threadIdx.x * kPerThread + bin];
    own += counts[bin];
  }
  int before = block_exclusive_sum<kLongThreads>(own, total);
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

WL_DEVICE void count_digits_kernel(const LongRows& rows, int pass) {
  __shared__ int histogram[RadixSearch::kBins];
  for (int bin = threadIdx.x; bin < RadixSearch::kBins; bin += kLongThreads) histogram[bin] = 0;
  __syncthreads();
  const uint32_t prefix = pass == 0 ? 0 : search_after(rows, pass - 1).prefix;
  for (int64_t start = rows.begin(); start < rows.end(); start += LongTile::kLength) {
    const LongTile tile(rows, blockIdx.y, start);
    WL_UNROLL
    for (const uint32_t key : tile.keys) {
      const uint32_t offset = key - prefix;
      if (offset > RadixSearch::largest_offset(pass)) continue;
      atomicAdd(histogram + (offset >> RadixSearch::shift(pass)), 1);
    }
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < RadixSearch::kBins; bin += kLongThreads) {
    if (histogram[bin] > 0) atomicAdd(rows.row().histograms[pass] + bin, histogram[bin]);
  }
}

WL_DEVICE void count_winners_kernel(const LongRows& rows) {
  const uint32_t key = search_after(rows, RadixSearch::kPasses - 1).prefix;
  PartCount count = {};
  for (int64_t start = rows.begin(); start < rows.end(); start += LongTile::kLength) {
    const LongTile tile(rows, blockIdx.y, start);
    const ItemMask better = tile.below(key);
    count = count + PartCount{__popc(better), __popc(tile.at_most(key) ^ better)};
  }
  count = block_reduce<kLongThreads>(count);
  if (threadIdx.x == 0) rows.row().parts[blockIdx.x] = count;
}

WL_DEVICE void write_winners_kernel(const LongRows& rows) {
  const auto [key, ties] = rows.row().searches[RadixSearch::kPasses - 1];
  PartCount earlier = {};
  for (unsigned part = threadIdx.x; part < blockIdx.x; part += kLongThreads) {
    earlier = earlier + rows.row().parts[part];
  }
  earlier = block_reduce<kLongThreads>(earlier);
  int quota = ties - earlier.tied, listed = earlier.winners(ties);
  const bool has_ties = rows.row().parts[blockIdx.x].tied > 0;
  for (int64_t start = rows.begin(); start < rows.end(); start += LongTile::kLength) {
    const LongTile tile(rows, blockIdx.y, start);
    ItemMask winners = tile.below(key);
    if (has_ties && quota > 0) winners |= tile.first_n(tile.at_most(key) ^ winners, quota);
    listed = tile.write(winners, listed);
  }
}

inline void select_long_rows(const Stream& stream, const Selection& selection) {
  const int64_t tiles = ceil_div(selection.scores.cols, LongTile::kLength);
  for (int64_t first = 0; first < selection.scores.rows; first += kLongRowsPerLaunch) {
    LongRows rows{selection.of_rows(first, kLongRowsPerLaunch), stream.scratch<LongRow>(kLongRowsPerLaunch)};
    const int64_t count = rows.scores.rows;
    const int64_t parts = smaller<int64_t>(ceil_div(stream.processors() * 6, count), kMaxParts);
    rows.part_length = ceil_div(tiles, parts) * LongTile::kLength;
    const Grid grid = {ceil_div(rows.scores.cols, rows.part_length), count};
    parallel_for(stream, count * ClearHistograms::kPerRow, ClearHistograms{rows.scratch});
    for (int pass = 0; pass < RadixSearch::kPasses; ++pass) {
      launch<count_digits_kernel, kLongThreads>(stream, grid, rows, pass);
    }
    launch<count_winners_kernel, kLongThreads>(stream, grid, rows);
    launch<write_winners_kernel, kLongThreads>(stream, grid, rows);
  }
}

}  // namespace wl
