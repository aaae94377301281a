// The first pass over long rows, which finds the maximum of each tile of a row. See long_rows.cuh.
#pragma once

#include <bit>
#include <warpline/launch.cuh>

#include "row_tile.cuh"

namespace wl {

inline constexpr int kGroups = 4096, kMaximaThreads = 256;

// A lane loads four vectors of a tile at once, so no tile is shorter than that.
inline constexpr int kVectorsInFlight = 4, kMinTileBits = 4;

struct TiledRows : Selection {
  int tile_bits;
  int tiles;  // per row, rounded up to whole vectors of maxima
  // Scratch memory. The groups' arrays may be null, and otherwise have kGroups columns.
  Matrix<float> maxima, group_maxima;
  Matrix<int32_t> group_tiles;  // the first tile in which each group has its maximum
};

inline int count_tiles(const Matrix<const float>& scores, int tile_bits) {
  return ceil_div(aligned_length(scores), int64_t{4} << tile_bits) * 4;
}

// One row, as aligned vectors. A vector's first column is negative if it holds the head.
struct AlignedRow {
  const float* scores;
  int cols, head;

  WL_DEVICE AlignedRow(const Matrix<const float>& matrix, int64_t row)
      : scores(matrix.row(row)), cols(matrix.cols), head(head_of(scores)) {}

  WL_DEVICE bool has(int column) const { return static_cast<unsigned>(column) < static_cast<unsigned>(cols); }
  WL_DEVICE bool has_all(int column, int count) const { return column >= 0 && column <= cols - count; }
  WL_DEVICE float at(int column) const { return has(column) ? scores[column] : kNaN; }

  // Callers load all whole vectors before any partial one, whose branches would keep the loads from
  // overlapping.
  WL_DEVICE float4 vector_at(int column) const { return *reinterpret_cast<const float4*>(scores + column); }
  WL_DEVICE float4 partial_vector_at(int column) const {
    return {at(column), at(column + 1), at(column + 2), at(column + 3)};
  }
};

WL_DEVICE void to_keys(const float4& vec, uint32_t* keys) {
  keys[0] = key_of(vec.x);
  keys[1] = key_of(vec.y);
  keys[2] = key_of(vec.z);
  keys[3] = key_of(vec.w);
}

WL_DEVICE void clear_mask(uint8_t* mask, const AlignedRow& row, int column) {
  if (row.has_all(column, 4) && is_aligned(mask + column, 4)) {
    *reinterpret_cast<uint32_t*>(mask + column) = 0;
    return;
  }
  WL_UNROLL
  for (int item = 0; item < 4; ++item) {
    if (row.has(column + item)) mask[column + item] = 0;
  }
}

// Tiles are dealt to the groups in rounds, so that the best tiles fall into different groups even if they are
// neighbours. Each round starts at another group, so that the same holds if they recur with some period.
WL_DEVICE int tile_of(int group, int round, int group_bits) {
  return (round << group_bits) + ((group + (round * 0x9e3779b9u >> 20)) & ((1 << group_bits) - 1));
}

// A streaming load, so that the scores do not push what the next kernels need out of the cache.
WL_DEVICE float4 load_once(const float* scores) {
#ifdef WL_DEVICE_PASS
  return __ldcs(reinterpret_cast<const float4*>(scores));
#else
  return *reinterpret_cast<const float4*>(scores);
#endif
}

// The maximum of one lane's share of a tile. It also clears that share of the mask.
WL_DEVICE float max_of_lane(const TiledRows& rows, const AlignedRow& row, int tile, int lane, int lanes) {
  const int step = 4 * lanes, end = ((tile + 1) << rows.tile_bits) - row.head;
  float best = kNaN;
  WL_NO_UNROLL
  for (int first = (tile << rows.tile_bits) - row.head + 4 * lane; first < end;
       first += kVectorsInFlight * step) {
    float4 vectors[kVectorsInFlight];
    if (row.has_all(first, (kVectorsInFlight - 1) * step + 4)) {
      WL_UNROLL
      for (int own = 0; own < kVectorsInFlight; ++own)
        vectors[own] = load_once(row.scores + first + own * step);
    } else {
      WL_UNROLL
      for (int own = 0; own < kVectorsInFlight; ++own)
        vectors[own] = row.partial_vector_at(first + own * step);
    }
    WL_UNROLL
    for (const float4& vec : vectors)
      best = better_of(better_of(better_of(vec.x, vec.y), better_of(vec.z, vec.w)), best);
    if (!rows.mask.data) continue;
    WL_NO_UNROLL
    for (int own = 0; own < kVectorsInFlight; ++own)
      clear_mask(rows.mask.row(blockIdx.y), row, first + own * step);
  }
  return best;
}

// How a row's threads are laid out, as powers of two. A group's threads take several of its rounds at once.
struct MaximaLayout {
  int lane_bits, round_bits, group_bits;
};

WL_DEVICE void tile_maxima_kernel(const PreviousKernel& previous, const TiledRows& rows,
                                  const MaximaLayout& layout) {
  const auto [lane_bits, round_bits, group_bits] = layout;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, lanes = 1 << lane_bits;
  const int group = thread >> (lane_bits + round_bits), member = thread - (group << (lane_bits + round_bits));
  const AlignedRow row(rows.scores, blockIdx.y);
  previous.wait(rows);
  float group_best = kNaN;
  int group_tile = group;
  WL_NO_UNROLL
  for (int round = 0; round << group_bits < rows.tiles; round += 1 << round_bits) {
    const int tile = tile_of(group, round + (member >> lane_bits), group_bits);
    float best = tile < rows.tiles ? max_of_lane(rows, row, tile, member & (lanes - 1), lanes) : kNaN;
    WL_NO_UNROLL
    for (int mask = 1; mask < lanes; mask *= 2) best = better_of(best, shuffle_xor(best, mask));
    if ((member & (lanes - 1)) == 0 && tile < rows.tiles) rows.maxima.row(blockIdx.y)[tile] = best;
    if (key_of(best) < key_of(group_best)) {
      group_best = best;
      group_tile = tile;
    }
  }
  if (!rows.group_maxima.data) return;
  WL_NO_UNROLL
  for (int mask = lanes; mask < lanes << round_bits; mask *= 2) {
    const float other = shuffle_xor(group_best, mask);
    const int other_tile = shuffle_xor(group_tile, mask);
    if (sort_key_of(other, other_tile) < sort_key_of(group_best, group_tile)) group_tile = other_tile;
    group_best = better_of(group_best, other);
  }
  if (member != 0) return;
  rows.group_maxima(blockIdx.y, group) = group_best;
  rows.group_tiles(blockIdx.y, group) = group_tile;
}

inline void find_tile_maxima(const Stream& stream, const TiledRows& rows) {
  const auto log2 = [](uint32_t value) { return static_cast<int>(std::bit_width(value)) - 1; };
  const int lane_bits = smaller(rows.tile_bits - kMinTileBits, log2(kWarp));
  // If nobody reads the groups' maxima, one round covers all tiles.
  MaximaLayout layout = {lane_bits, 0, log2(rows.tiles) + 1};
  int64_t threads = int64_t{rows.tiles} << lane_bits;
  if (rows.group_maxima.data) {
    layout = {lane_bits, smaller(log2(kWarp) - lane_bits, log2(rows.tiles / kGroups)), log2(kGroups)};
    threads = kGroups << (lane_bits + layout.round_bits);
  }
  // This memory is unused. Asking for it sets multiprocessors up with shared memory, which the next kernel
  // needs, and saves about a microsecond between the two.
  constexpr size_t kSharedBytes = 16000;
  const Grid grid = {ceil_div(threads, kMaximaThreads), rows.scores.rows, kSharedBytes};
  launch<tile_maxima_kernel, kMaximaThreads, 6>(stream, grid, PreviousKernel{}, rows, layout);
}

}  // namespace wl
