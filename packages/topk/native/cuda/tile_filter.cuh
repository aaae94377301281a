// Selection for long rows and a small k, which reads most scores only once. The row is cut into tiles. All k
// winners lie in the k tiles with the best maxima, because each of those maxima beats every score in the
// other tiles. Ties go to the earlier tile. So it selects k tiles by their maxima, gathers their scores as
// candidates, and selects again among those.
#pragma once

#include <warpline/parallel.h>

#include <bit>

#include "dispatch.cuh"

namespace wl {

inline constexpr int kTileLanes = 8, kMinTileLength = 4 * kTileLanes, kTileThreads = 256;

struct TileFilter : Selection {
  int tile_bits;
  Matrix<float> maxima, candidates;             // each tile's maximum; all scores of the best tiles
  Matrix<int32_t> best_tiles, best_candidates;  // the indices selected from each of those

  WL_HD int64_t column_of(int64_t row, int candidate) const {
    return (int64_t{best_tiles(row, candidate >> tile_bits)} << tile_bits) + candidate % (1 << tile_bits);
  }
};

WL_DEVICE float better_of(float a, float b) {
  return a != a || b > a ? b : a;
}

WL_DEVICE float max_of_lane(const float* tile, int length, int lane) {
  float best = kNaN;
  if (length % 4 == 0 && is_aligned(tile, sizeof(float4))) {
#pragma unroll 4
    for (int vec = lane; vec < length / 4; vec += kTileLanes) {
      const float4 scores = reinterpret_cast<const float4*>(tile)[vec];
      best = better_of(best, better_of(better_of(scores.x, scores.y), better_of(scores.z, scores.w)));
    }
    return best;
  }
#pragma unroll 8
  for (int column = lane; column < length; column += kTileLanes) best = better_of(best, tile[column]);
  return best;
}

WL_DEVICE void tile_maxima_kernel(const TileFilter& filter) {
  const int64_t row = blockIdx.y, tile = (blockIdx.x * kTileThreads + threadIdx.x) / kTileLanes;
  const int64_t start = tile << filter.tile_bits;
  const int length = smaller<int64_t>(filter.scores.cols - start, 1 << filter.tile_bits);
  const int lane = threadIdx.x % kTileLanes;
  float best = max_of_lane(filter.scores.row(row) + start, length, lane);
  WL_UNROLL
  for (int mask = 1; mask < kTileLanes; mask *= 2) best = better_of(best, shuffle_xor(best, mask));
  if (lane == 0 && length > 0) filter.maxima(row, tile) = best;
  if (!filter.mask.data) return;

  uint8_t* mask = filter.mask.row(row) + start;
  const int words = length > 0 && is_aligned(mask, 4) ? length / 4 : 0;
  for (int word = lane; word < words; word += kTileLanes) reinterpret_cast<uint32_t*>(mask)[word] = 0;
  for (int column = 4 * words + lane; column < length; column += kTileLanes) mask[column] = 0;
}

WL_DEVICE void gather_candidates_kernel(const TileFilter& filter) {
  const int row = blockIdx.y, candidate = blockIdx.x * kTileThreads + threadIdx.x;
  if (candidate >= filter.candidates.cols) return;
  const int64_t column = filter.column_of(row, candidate);
  filter.candidates(row, candidate) = column < filter.scores.cols ? filter.scores(row, column) : kNaN;
}

WL_DEVICE void scatter_winners_kernel(const TileFilter& filter) {
  const int row = blockIdx.y, winner = blockIdx.x * kTileThreads + threadIdx.x;
  if (winner >= filter.k) return;
  const int candidate = filter.best_candidates(row, winner);
  const int64_t column = filter.column_of(row, candidate);
  if (filter.mask.data) filter.mask(row, column) = 1;
  if (filter.indices.data) filter.indices(row, winner) = static_cast<int32_t>(column);
  if (filter.values.data) filter.values(row, winner) = filter.candidates(row, candidate);
}

// The two inner selections use the front of the scratch memory, and the filter uses the rest.
inline constexpr int64_t kInnerWords = kLongRowsPerLaunch * sizeof(LongRow) / sizeof(float);
inline constexpr int64_t kFilterWords = Stream::scratch_capacity<float>() - kInnerWords;

struct TileFilterPlan {
  int tile_bits;
  int64_t tiles, candidates;

  // Picks the shortest tiles that give at most twice as many maxima as candidates. Tiles stop growing at
  // 1,024 scores, to keep the GPU busy, unless the maxima would not fit in the scratch memory.
  TileFilterPlan(int64_t cols, int64_t k) {
    for (tile_bits = std::countr_zero<unsigned>(kMinTileLength);; ++tile_bits) {
      tiles = ceil_div(cols, 1 << tile_bits);
      candidates = k << tile_bits;
      if (tiles <= kFilterWords / 2 && (tiles <= 2 * candidates || tile_bits >= 10)) break;
    }
  }

  // The candidates overwrite the maxima.
  int64_t scores_per_row() const { return ceil_div(larger(tiles, candidates), 4) * 4; }
  int64_t words_per_row() const { return scores_per_row() + 2 * (candidates >> tile_bits); }
};

inline void run_tile_filter(const Stream& stream, const Selection& selection, const TileFilterPlan& plan) {
  const int64_t rows = selection.scores.rows, stride = plan.scores_per_row();
  const int32_t k = selection.k;
  float* scores = stream.scratch<float>(kInnerWords + rows * plan.words_per_row()) + kInnerWords;
  int32_t* lists = reinterpret_cast<int32_t*>(scores + rows * stride);
  const TileFilter filter = {selection,
                             plan.tile_bits,
                             {scores, rows, plan.tiles, stride},
                             {scores, rows, plan.candidates, stride},
                             {lists, rows, k, k},
                             {lists + rows * k, rows, k, k}};
  const Selection among_tiles = {
      .scores = {scores, rows, plan.tiles, stride}, .k = k, .indices = filter.best_tiles};
  const Selection among_candidates = {
      .scores = {scores, rows, plan.candidates, stride}, .k = k, .indices = filter.best_candidates};
  const auto grid_of = [&](int64_t threads) { return Grid{ceil_div(threads, kTileThreads), rows}; };
  launch<tile_maxima_kernel, kTileThreads>(stream, grid_of(plan.tiles * kTileLanes), filter);
  select_by_length(stream, among_tiles);
  launch<gather_candidates_kernel, kTileThreads>(stream, grid_of(plan.candidates), filter);
  select_by_length(stream, among_candidates);
  launch<scatter_winners_kernel, kTileThreads>(stream, grid_of(k), filter);
}

inline void select_on_gpu(const Stream& stream, const Selection& selection) {
  const int64_t rows = selection.scores.rows, cols = selection.scores.cols;
  if (cols <= kMaxMediumRow || selection.kept.data) return select_by_length(stream, selection);
  const TileFilterPlan plan(cols, selection.k);
  const int64_t rows_per_launch = kFilterWords / plan.words_per_row();
  if (plan.candidates > cols / 4 || rows_per_launch == 0) return select_by_length(stream, selection);
  for (int64_t first = 0; first < rows; first += rows_per_launch) {
    run_tile_filter(stream, selection.of_rows(first, rows_per_launch), plan);
  }
}

}  // namespace wl
