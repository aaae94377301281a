// Selection for long rows whose k is too large for one block, but still a small part of the row. All k
// winners lie in the k tiles with the best maxima, because each of those maxima beats every score in the
// other tiles. Ties go to the earlier tile. So it selects k tiles by their maxima, gathers their scores as
// candidates, and selects again among those.
#pragma once

#include <warpline/parallel.h>

#include "radix_rows.cuh"
#include "tile_maxima.cuh"

namespace wl {

inline constexpr int kFilterThreads = 256, kMinFilteredScores = 1 << 22;

struct TileFilter : TiledRows {
  Matrix<float> candidates;                     // all scores of the best tiles
  Matrix<int32_t> best_tiles, best_candidates;  // the indices selected from the maxima and the candidates

  // The candidates leave out the row's head, so that padding comes last and loses its ties.
  WL_DEVICE int column_of(int row, int candidate) const {
    const int head = head_of(scores.row(row)), position = candidate + (best_tiles(row, 0) == 0 ? head : 0);
    if (position >= candidates.cols) return scores.cols;
    return (best_tiles(row, position >> tile_bits) << tile_bits) + position % (1 << tile_bits) - head;
  }
};

WL_DEVICE void gather_candidates_kernel(const TileFilter& filter) {
  const int row = blockIdx.y, candidate = blockIdx.x * kFilterThreads + threadIdx.x;
  if (candidate >= filter.candidates.cols) return;
  filter.candidates(row, candidate) = AlignedRow(filter.scores, row).at(filter.column_of(row, candidate));
}

WL_DEVICE void scatter_winners_kernel(const TileFilter& filter) {
  const int row = blockIdx.y, place = blockIdx.x * kFilterThreads + threadIdx.x;
  if (place >= filter.k) return;
  const int column = filter.column_of(row, filter.best_candidates(row, place));
  filter.write_winner(row, place, column);
  if (filter.mask.data) filter.mask(row, column) = 1;
}

// Returns false, having launched nothing, if the filter would not save time.
inline bool try_tile_filter(const Stream& stream, const Selection& selection) {
  // The two inner selections use the front of the scratch memory, and the filter uses the rest.
  constexpr int64_t kInnerWords = kRadixRowsPerLaunch * sizeof(RadixRow) / sizeof(float);
  constexpr int64_t kWords = Stream::scratch_capacity<float>() - kInnerWords;
  const int64_t k = selection.k;
  int bits = kMinTileBits;
  while (count_tiles(selection.scores, bits) > smaller(k << (bits + 1), kWords / 2)) ++bits;
  // The candidates overwrite the maxima.
  const int tiles = count_tiles(selection.scores, bits);
  const int64_t candidates = k << bits, stride = larger<int64_t>(tiles, candidates),
                per_launch = kWords / (stride + 2 * k);
  // A small input takes less time than the extra launches.
  const bool pays = candidates <= selection.scores.cols / 8 &&
                    smaller(per_launch, selection.scores.rows) * selection.scores.cols >= kMinFilteredScores;
  if (!pays) return false;

  for (int64_t first = 0; first < selection.scores.rows; first += per_launch) {
    const Selection part = selection.of_rows(first, per_launch);
    const int64_t rows = part.scores.rows;
    float* scores = stream.scratch<float>(kInnerWords + kWords) + kInnerWords;
    int32_t* lists = reinterpret_cast<int32_t*>(scores + rows * stride);
    const TileFilter filter = {{part, bits, tiles, {scores, rows, tiles, stride}},
                               {scores, rows, candidates, stride},
                               {lists, rows, k, k},
                               {lists + rows * k, rows, k, k}};
    const auto select_among = [&](int64_t count, const Matrix<int32_t>& indices) {
      select_radix_rows(stream,
                        {.scores = {scores, rows, count, stride}, .k = selection.k, .indices = indices});
    };
    find_tile_maxima(stream, filter);
    select_among(tiles, filter.best_tiles);
    launch<gather_candidates_kernel, kFilterThreads>(stream, {ceil_div(candidates, kFilterThreads), rows},
                                                     filter);
    select_among(candidates, filter.best_candidates);
    launch<scatter_winners_kernel, kFilterThreads>(stream, {ceil_div(k, kFilterThreads), rows}, filter);
  }
  return true;
}

}  // namespace wl
