// Long rows with few winners, read only once. Cut a row into tiles: all k winners lie in the k tiles with the
// best maxima, since any other score is beaten by each of those maxima. Ties go to the earlier tile.
#pragma once

#include <warpline/parallel.h>

#include <bit>

#include "by_length.cuh"

namespace wl {

inline constexpr int kTileLanes = 8, kShortestTile = 4 * kTileLanes, kTileThreads = 256;

struct Tournament : Selection {
  int tile_bits;
  Matrix<float> maxima, finalists;     // the best of each tile, then every score of the best tiles
  Matrix<int32_t> best_tiles, places;  // the winners among those two

  WL_HD int64_t column_of(int64_t row, int finalist) const {
    return (int64_t{best_tiles(row, finalist >> tile_bits)} << tile_bits) + finalist % (1 << tile_bits);
  }
};

WL_DEVICE float better_of(float a, float b) {
  return a != a || b > a ? b : a;
}

WL_DEVICE float max_of_lane(const float* tile, int length, int lane) {
  float best = kNaN;
  if (length % 4 == 0 && is_aligned(tile, sizeof(float4))) {
#pragma unroll 4
    for (int quad = lane; quad < length / 4; quad += kTileLanes) {
      const float4 scores = reinterpret_cast<const float4*>(tile)[quad];
      best = better_of(best, better_of(better_of(scores.x, scores.y), better_of(scores.z, scores.w)));
    }
    return best;
  }
#pragma unroll 8
  for (int column = lane; column < length; column += kTileLanes) best = better_of(best, tile[column]);
  return best;
}

WL_DEVICE void tile_maxima_kernel(const Tournament& tournament) {
  const int64_t row = blockIdx.y, tile = (blockIdx.x * kTileThreads + threadIdx.x) / kTileLanes;
  const int64_t start = tile << tournament.tile_bits;
  const int length = smaller<int64_t>(tournament.scores.cols - start, 1 << tournament.tile_bits);
  const int lane = threadIdx.x % kTileLanes;
  float best = max_of_lane(tournament.scores.row(row) + start, length, lane);
  WL_UNROLL
  for (int mask = 1; mask < kTileLanes; mask *= 2) best = better_of(best, shuffle_xor(best, mask));
  if (lane == 0 && length > 0) tournament.maxima(row, tile) = best;
  if (!tournament.mask.data) return;

  uint8_t* mask = tournament.mask.row(row) + start;
  const int words = length > 0 && is_aligned(mask, 4) ? length / 4 : 0;
  for (int word = lane; word < words; word += kTileLanes) reinterpret_cast<uint32_t*>(mask)[word] = 0;
  for (int column = 4 * words + lane; column < length; column += kTileLanes) mask[column] = 0;
}

WL_DEVICE void gather_finalists_kernel(const Tournament& tournament) {
  const int row = blockIdx.y, finalist = blockIdx.x * kTileThreads + threadIdx.x;
  if (finalist >= tournament.finalists.cols) return;
  const int64_t column = tournament.column_of(row, finalist);
  tournament.finalists(row, finalist) =
      column < tournament.scores.cols ? tournament.scores(row, column) : kNaN;
}

WL_DEVICE void announce_winners_kernel(const Tournament& tournament) {
  const int row = blockIdx.y, winner = blockIdx.x * kTileThreads + threadIdx.x;
  if (winner >= tournament.k) return;
  const int finalist = tournament.places(row, winner);
  const int64_t column = tournament.column_of(row, finalist);
  if (tournament.mask.data) tournament.mask(row, column) = 1;
  if (tournament.indices.data) tournament.indices(row, winner) = static_cast<int32_t>(column);
  if (tournament.values.data) tournament.values(row, winner) = tournament.finalists(row, finalist);
}

// The two inner selections have the front of the scratch memory, and the tournament has the rest.
inline constexpr int64_t kInnerWords = kLongRowsAtOnce * sizeof(LongRow) / sizeof(float);
inline constexpr int64_t kTournamentWords = Stream::scratch_capacity<float>() - kInnerWords;

struct TournamentPlan {
  int tile_bits;
  int64_t tiles, finalists;

  // The shortest tiles that leave no more maxima than finalists, as far as they keep the GPU busy.
  TournamentPlan(int64_t cols, int64_t k) {
    for (tile_bits = std::countr_zero<unsigned>(kShortestTile);; ++tile_bits) {
      tiles = ceil_div(cols, 1 << tile_bits);
      finalists = k << tile_bits;
      if (tiles <= kTournamentWords / 2 && (tiles <= 2 * finalists || tile_bits >= 10)) break;
    }
  }

  // The finalists take the place of the maxima.
  int64_t scores_per_row() const { return ceil_div(larger(tiles, finalists), 4) * 4; }
  int64_t words_per_row() const { return scores_per_row() + 2 * (finalists >> tile_bits); }
};

inline void run_tournament(const Stream& stream, const Selection& selection, const TournamentPlan& plan) {
  const int64_t rows = selection.scores.rows, stride = plan.scores_per_row();
  const int32_t k = selection.k;
  float* scores = stream.scratch<float>(kInnerWords + rows * plan.words_per_row()) + kInnerWords;
  int32_t* lists = reinterpret_cast<int32_t*>(scores + rows * stride);
  const Tournament tournament = {selection,
                                 plan.tile_bits,
                                 {scores, rows, plan.tiles, stride},
                                 {scores, rows, plan.finalists, stride},
                                 {lists, rows, k, k},
                                 {lists + rows * k, rows, k, k}};
  const Selection first_round = {
      .scores = {scores, rows, plan.tiles, stride}, .k = k, .indices = tournament.best_tiles};
  const Selection final_round = {
      .scores = {scores, rows, plan.finalists, stride}, .k = k, .indices = tournament.places};
  const auto grid_of = [&](int64_t threads) { return Grid{ceil_div(threads, kTileThreads), rows}; };
  launch<tile_maxima_kernel, kTileThreads>(stream, grid_of(plan.tiles * kTileLanes), tournament);
  select_by_length(stream, first_round);
  launch<gather_finalists_kernel, kTileThreads>(stream, grid_of(plan.finalists), tournament);
  select_by_length(stream, final_round);
  launch<announce_winners_kernel, kTileThreads>(stream, grid_of(k), tournament);
}

inline void select_on_gpu(const Stream& stream, const Selection& selection) {
  const int64_t rows = selection.scores.rows, cols = selection.scores.cols;
  if (cols <= kLongestMediumRow || selection.kept.data) return select_by_length(stream, selection);
  const TournamentPlan plan(cols, selection.k);
  const int64_t rows_at_once = kTournamentWords / plan.words_per_row();
  if (plan.finalists > cols / 4 || rows_at_once == 0) return select_by_length(stream, selection);
  for (int64_t first = 0; first < rows; first += rows_at_once) {
    run_tournament(stream, selection.of_rows(first, rows_at_once), plan);
  }
}

}  // namespace wl
