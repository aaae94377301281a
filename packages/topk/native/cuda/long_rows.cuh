// Selection for long rows, which reads most scores only once. The row is cut into tiles, and the tiles are
// dealt to groups. At least k scores reach the k-th best of the groups' maxima, and usually few more do.
//
// 1. tile_maxima.cuh finds the maxima of the tiles and the groups.
// 2. One block per segment of the row finds that bound, and collects candidates from the tiles that reach it.
// 3. If there are several segments, one block per row selects among their candidates.
#pragma once

#include <algorithm>
#include <bit>
#include <warpline/launch.cuh>

#include "candidates.cuh"
#include "tile_maxima.cuh"

namespace wl {

// A block holds this many maxima or candidates.
inline constexpr int kBlockKeys = kGroups, kMaxLongK = kBlockKeys / 2;
inline constexpr int kLongThreads = 512, kLongItems = kBlockKeys / kLongThreads, kMaxSegments = 64;
using LongTile = KeyTile<kLongThreads, kLongItems>;
using LongCandidates = Candidates<kLongThreads>;

struct LongRows : TiledRows {
  int segments, tiles_per_segment;
  Matrix<uint64_t> lists;  // k slots per segment, for its candidates
  Matrix<int32_t> counts;  // how many of them each segment has filled

  // The most candidates that are worth passing to `write_winners`. Sorting drops the extra ones.
  WL_DEVICE int most_to_write() const {
    return sorted ? larger(k, smaller(k + kCountedRun / 2, kMaxLongK)) : k;
  }
};

WL_DEVICE void write_winners(const LongRows& rows, const LongCandidates& candidates) {
  const uint64_t* winners = candidates.list;
  if (rows.sorted) {
    winners = sort_in_block(candidates.list, candidates.list + kMaxLongK, candidates.count, candidates.count);
  }
  WL_NO_UNROLL
  for (int place = threadIdx.x; place < rows.k; place += kLongThreads) {
    const int32_t column = static_cast<int32_t>(winners[place]);
    rows.write_winner(blockIdx.y, place, column);
    if (rows.mask.data) rows.mask(blockIdx.y, column) = 1;
  }
}

// No winner is worse than `key`, and none that equals it lies in a tile from `ties_end` on.
struct Bound {
  uint32_t key;
  int ties_end;
};

WL_DEVICE Bound find_bound(const LongRows& rows, const LongTile& groups, int count) {
  const Threshold threshold = find_threshold(groups, count, rows.k, rows.k / 8 + 4);
  if (threshold.ties == kAllTies) return {threshold.key, rows.tiles};
  const ItemMask tied = groups.winners_of(threshold) & ~groups.below(threshold.key);
  int last = 0;
  WL_UNROLL
  for (int item = 0; item < kLongItems; ++item) {
    const int group = LongTile::position_of(item);
    if (tied & 1u << item)
      last = larger(last, rows.group_maxima.data ? rows.group_tiles(blockIdx.y, group) : group);
  }
  return {threshold.key, block_reduce<kLongThreads>(last, Max{}) + 1};
}

WL_DEVICE LongTile load_maxima(const float* maxima, int count) {
  LongTile tile;
  tile.valid = LongTile::items_before(count);
  WL_UNROLL
  for (int item = 0; item < kLongItems; item += 4) {
    float4 vec = {kNaN, kNaN, kNaN, kNaN};
    if (tile.valid & 1u << item) vec = *reinterpret_cast<const float4*>(maxima + LongTile::position_of(item));
    to_keys(vec, tile.keys + item);
  }
  return tile;
}

// The scores of a segment's chosen tiles, as one sequence.
struct ChosenTiles {
  AlignedRow row;
  const float* maxima;  // the segment's
  uint16_t* chosen;     // counted from the segment's first tile
  int first_tile, tile_count, tile_bits;
  int length = 0;

  // Chooses a set of the segment's tiles. It ends with a barrier.
  WL_DEVICE void choose(ItemMask tiles) {
    length =
        LongTile::enumerate(tiles, [&](int item, int place) { chosen[place] = LongTile::position_of(item); })
        << tile_bits;
    __syncthreads();
  }

  WL_DEVICE ItemMask reaching(const LongTile& tiles, const Bound& bound) const {
    const ItemMask may_tie = LongTile::items_before(bound.ties_end - first_tile);
    return tiles.below(bound.key) | (tiles.at_most(bound.key) & may_tie);
  }

  WL_DEVICE int count() const { return length >> tile_bits; }
  WL_DEVICE int last() const { return chosen[count() - 1]; }

  WL_DEVICE int column_of(int position) const {
    const int index = position >> tile_bits;
    return position + ((first_tile + chosen[index] - index) << tile_bits) - row.head;
  }

  template <class Visit>
  WL_DEVICE void read(int start, int end, const Visit& visit) const {
    constexpr int kInFlight = 2, kStep = kLongThreads * kPieceLength;
    WL_NO_UNROLL
    for (int first = start + threadIdx.x * kPieceLength; first < end; first += kInFlight * kStep) {
      int columns[kInFlight];
      float4 vectors[kInFlight][2];
      WL_UNROLL
      for (int own = 0; own < kInFlight; ++own) {
        columns[own] = first + own * kStep < end ? column_of(first + own * kStep) : row.cols;
        if (!row.has_all(columns[own], kPieceLength)) continue;
        vectors[own][0] = row.vector_at(columns[own]);
        vectors[own][1] = row.vector_at(columns[own] + 4);
      }
      WL_UNROLL
      for (int own = 0; own < kInFlight; ++own) {
        if (first + own * kStep >= end) break;
        Piece piece = {.valid = 0xff};
        if (!row.has_all(columns[own], kPieceLength)) {
          vectors[own][0] = row.partial_vector_at(columns[own]);
          vectors[own][1] = row.partial_vector_at(columns[own] + 4);
          const int in_row = smaller(larger(row.cols - columns[own], 0), kPieceLength);
          piece.valid = ((1u << in_row) - 1) & ~0u << larger(-columns[own], 0);
        }
        to_keys(vectors[own][0], piece.keys);
        to_keys(vectors[own][1], piece.keys + 4);
        visit(first + own * kStep, piece);
      }
    }
  }

  WL_DEVICE uint64_t sort_key(int position) const {
    const int column = column_of(position);
    return sort_key_of(row.scores[column], column);
  }

  WL_DEVICE bool may_reach(uint32_t key, int start) const {
    const LongTile tiles = load_maxima(maxima, tile_count);
    return __syncthreads_or(tiles.at_most(key) & ~LongTile::items_before(chosen[start >> tile_bits]));
  }
};

// Whether there are many chosen tiles, and they lie much closer together than chance would put them.
WL_DEVICE bool is_clustered(const LongRows& rows, const ChosenTiles& source) {
  if (source.length <= 2 * kBlockKeys) return false;
  const int64_t count = source.count(), span = source.last() - source.chosen[0] + 1;
  return 8 * count > 7 * span || count * rows.tiles > 3 * rows.k * span;
}

// In sorted or smooth scores a few tiles hold all the winners, so the k-th best maximum is a weak bound. This
// takes a stricter one from the scores of the best tiles, and chooses again.
WL_DEVICE void choose_fewer(const LongRows& rows, ChosenTiles& source, Bound& bound) {
  const LongTile maxima = load_maxima(source.maxima, source.tile_count);
  const int best_tiles = (2 * rows.k >> rows.tile_bits) + 2;
  if (!__syncthreads_or(maxima.below(bound.key)) || best_tiles >= source.count()) return;
  source.choose(maxima.winners_of(find_threshold(maxima, source.tile_count, best_tiles, best_tiles / 2)));
  const uint32_t key = LongCandidates::bound_from(source, 0, rows.k);
  if (key < bound.key) bound = {key, source.first_tile + source.last() + 1};
  source.choose(source.reaching(maxima, bound));
}

struct FilterMemory {
  uint64_t list[kBlockKeys];
  uint16_t chosen[kBlockKeys];
};

WL_DEVICE void filter_segment_kernel(const PreviousKernel& previous, const LongRows& rows) {
  previous.wait(rows);
  uint64_t* list = ptx::dynamic_shared<FilterMemory>()->list;
  uint16_t* chosen = ptx::dynamic_shared<FilterMemory>()->chosen;
  const int first_tile = blockIdx.x * rows.tiles_per_segment, group_count = smaller(rows.tiles, kBlockKeys);
  const int tile_count = smaller(rows.tiles - first_tile, rows.tiles_per_segment);
  const float* own_maxima = rows.maxima.row(blockIdx.y) + first_tile;
  const LongTile groups =
      load_maxima((rows.group_maxima.data ? rows.group_maxima : rows.maxima).row(blockIdx.y), group_count);
  const LongTile maxima = load_maxima(own_maxima, tile_count);
  Bound bound = find_bound(rows, groups, group_count);
  ChosenTiles source = {
      {rows.scores, blockIdx.y}, own_maxima, chosen, first_tile, tile_count, rows.tile_bits};
  source.choose(source.reaching(maxima, bound));
  if (is_clustered(rows, source)) [[unlikely]]
    choose_fewer(rows, source, bound);

  LongCandidates candidates = {list, rows.k, bound.key};
  // Ties fill the list at once, so a long round would be wasted.
  if (bound.ties_end < rows.tiles) candidates.round = 2 * kBlockKeys;
  candidates.select(source, 0, rows.segments == 1 ? rows.most_to_write() : rows.k);
  if (rows.segments == 1) return write_winners(rows, candidates);
  if (threadIdx.x == 0) rows.counts(blockIdx.y, blockIdx.x) = candidates.count;
  WL_NO_UNROLL
  for (int slot = threadIdx.x; slot < candidates.count; slot += kLongThreads) {
    rows.lists(blockIdx.y, blockIdx.x * rows.k + slot) = list[slot];
  }
}

// The candidates of all of a row's segments, as one sequence.
struct SegmentLists {
  const LongRows& rows;
  const int* starts;  // each segment's first position
  int length;

  WL_DEVICE uint64_t sort_key(int position) const {
    int segment = 0;
    WL_UNROLL
    for (int step = kMaxSegments / 2; step > 0; step /= 2) {
      if (starts[segment + step] <= position) segment += step;
    }
    return rows.lists.row(blockIdx.y)[segment * rows.k + position - starts[segment]];
  }

  template <class Visit>
  WL_DEVICE void read(int start, int end, const Visit& visit) const {
    WL_NO_UNROLL
    for (int first = start + threadIdx.x * kPieceLength; first < end; first += kLongThreads * kPieceLength) {
      Piece piece = {.valid = (1u << smaller(end - first, kPieceLength)) - 1};
      WL_UNROLL
      for (int item = 0; item < kPieceLength; ++item) {
        const uint32_t key = sort_key(smaller(first + item, end - 1)) >> 32;
        piece.keys[item] = first + item < end ? key : kWorstKey;
      }
      visit(first, piece);
    }
  }

  WL_DEVICE bool may_reach(uint32_t, int) const { return true; }
};

WL_DEVICE void merge_segments_kernel(const PreviousKernel& previous, const LongRows& rows) {
  previous.wait(rows);
  __shared__ uint64_t list[kBlockKeys];
  __shared__ int starts[kMaxSegments];
  SegmentLists source = {rows, starts};
  const int own = static_cast<int>(threadIdx.x) < rows.segments ? rows.counts(blockIdx.y, threadIdx.x) : 0;
  const int before = LongTile::exclusive_sum(own, source.length);
  if (threadIdx.x < kMaxSegments) starts[threadIdx.x] = before;
  __syncthreads();
  LongCandidates candidates = {list, rows.k, kWorstKey};
  candidates.gather(source, smaller(source.length, kBlockKeys), [](int place) { return place; });
  candidates.select(source, candidates.count, rows.most_to_write());
  write_winners(rows, candidates);
}

// Short tiles make more maxima to search, and long ones make more scores to read again: about k tiles' worth.
inline LongRows plan_long_rows(const Stream& stream, const Selection& selection) {
  constexpr int kLongestTileBits = 7, kMostRereadAlone = 10 * kBlockKeys, kLeastRereadPerSegment = 2048;
  const int64_t k = selection.k;
  const int64_t most_segments =
      std::clamp<int64_t>(2 * stream.processors() / selection.scores.rows, 1, kMaxSegments);
  const auto tiles_at = [&](int bits) { return count_tiles(selection.scores, bits); };
  int bits = kMinTileBits;
  while (bits < kLongestTileBits &&
         tiles_at(bits + 1) >= larger<int64_t>(2 * k, smaller<int64_t>(k << bits, kBlockKeys) / 2))
    ++bits;
  // One segment saves a launch, if it has little to read again.
  int lone_bits = bits;
  while (tiles_at(lone_bits) > kBlockKeys) ++lone_bits;
  const bool is_lone = k << lone_bits <= kMostRereadAlone;
  // Tiles grow further only if a block could not hold its segment's maxima.
  while (tiles_at(bits) > (is_lone ? 1 : most_segments) * kBlockKeys) ++bits;

  LongRows rows = {{selection, bits, tiles_at(bits)}};
  const int64_t useful =
      larger(ceil_div(rows.tiles, kBlockKeys), ceil_div(k << bits, kLeastRereadPerSegment));
  rows.tiles_per_segment = ceil_div(rows.tiles, 4 * (is_lone ? 1 : smaller(useful, most_segments))) * 4;
  rows.segments = ceil_div(rows.tiles, rows.tiles_per_segment);
  return rows;
}

// Points the arrays at `scratch`, one row's after another, and returns the bytes per row.
inline int64_t lay_out(LongRows& rows, uint8_t* scratch) {
  int64_t bytes = 0;
  const auto place = [&]<class T>(Matrix<T>& matrix, int64_t cols) {
    if (cols > 0) matrix.data = reinterpret_cast<T*>(scratch + bytes);
    bytes += ceil_div(cols * sizeof(T), sizeof(uint4)) * sizeof(uint4);
  };
  const int64_t groups = rows.tiles > kBlockKeys ? kBlockKeys : 0,
                lists = rows.segments > 1 ? rows.segments : 0;
  place(rows.maxima, rows.tiles);
  place(rows.group_maxima, groups);
  place(rows.group_tiles, groups);
  place(rows.counts, lists);
  place(rows.lists, lists * rows.k);
  rows.maxima.stride = rows.group_maxima.stride = rows.group_tiles.stride = rows.counts.stride =
      bytes / sizeof(float);
  rows.lists.stride = bytes / sizeof(uint64_t);
  return bytes;
}

// The bound needs clearly more tiles than winners.
inline bool suits_long_rows(const Selection& selection) {
  return selection.k <= kMaxLongK && 2 * count_tiles(selection.scores, kMinTileBits) >= 3 * selection.k;
}

inline void select_long_rows(const Stream& stream, const Selection& selection) {
  constexpr int64_t kScratchBytes = Stream::scratch_capacity<uint8_t>();
  LongRows rows = plan_long_rows(stream, selection);
  const int64_t row_bytes = lay_out(rows, stream.scratch<uint8_t>(kScratchBytes));
  const int64_t launches =
      ceil_div(selection.scores.rows, smaller<int64_t>(kScratchBytes / row_bytes, UINT16_MAX));
  const int64_t per_launch = ceil_div(selection.scores.rows, launches);
  for (int64_t first = 0; first < selection.scores.rows; first += per_launch) {
    static_cast<Selection&>(rows) = selection.of_rows(first, per_launch);
    const int64_t count = rows.scores.rows;
    find_tile_maxima(stream, rows);
    launch<filter_segment_kernel, kLongThreads, 2>(stream, {rows.segments, count, sizeof(FilterMemory)},
                                                   PreviousKernel{}, rows);
    if (rows.segments > 1)
      launch<merge_segments_kernel, kLongThreads>(stream, {1, count}, PreviousKernel{}, rows);
  }
}

}  // namespace wl
