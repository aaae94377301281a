// A tile is a few windows of the batch. Each field's part of a tile is cut into pieces, and a warp moves a
// piece: each lane takes one column of one window at a few rows, starts all its loads, then stores them. So
// every field is in flight at once, and a small batch waits for memory only once.
#include <warpline/divisor.h>
#include <warpline/parallel.h>

#include <algorithm>
#include <numeric>

#include "windows.h"

namespace wl::sampler {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr int kResidentBlocks = 4;
constexpr int kBlocksPerProcessor = 2;  // leaves room for the next kernel to be scheduled
constexpr int kMostPiecesPerWarp = 2;
constexpr int kLeastTileWindows = 8;
constexpr int kCopiesPerLaunch = 16;
constexpr uint32_t kSectorBytes = 32;
constexpr double kCachedBytes = 8 << 20;

// As many as fit in 64 bytes of registers.
WL_HD constexpr int rows_per_lane(size_t unit_bytes) {
  return unit_bytes == 16 ? 4 : 8;
}

// A unit is what one load moves: the most bytes, up to 16, that every address of the copy is aligned to.
struct TiledCopy : Copy {
  uint32_t unit_bytes, first_piece;
  uint32_t row_step;  // between the rows of one lane
  Divisor units_per_row;
  Divisor inner;  // the faster axis of the outputs: a lane's first row, or the windows of a tile
};

struct Plan {
  uint32_t tile_windows, pieces;
  Divisor blocks_per_tile;
  bool time_major, is_last_launch;
  uint32_t* counter;
  Anchors anchors;
  Faults faults;
  uint32_t piece_ends[kCopiesPerLaunch];  // all ones where there is no copy
  TiledCopy copies[kCopiesPerLaunch];
};

struct Tile {
  const Window* windows;
  int64_t first;
  uint32_t count;
};

template <int count>
struct alignas(4 * count) Floats {
  float values[count];
};

template <class Unit>
concept OfFloats = sizeof(Unit) >= sizeof(float);

template <OfFloats Unit>
WL_DEVICE void scale_units(const Copy& copy, Unit (&units)[rows_per_lane(sizeof(Unit))], uint32_t column) {
  const Unit shift = reinterpret_cast<const Unit*>(copy.shift)[column];
  const Unit scale = reinterpret_cast<const Unit*>(copy.scale)[column];
  WL_UNROLL
  for (Unit& unit : units) {
    WL_UNROLL
    for (size_t at = 0; at < sizeof(Unit) / sizeof(float); ++at) {
      unit.values[at] = standardise(unit.values[at], shift.values[at], scale.values[at], copy.clip);
    }
  }
}

// One lane's share of a copy. Addresses are those of its first row, and steps lead to its next.
struct Strand {
  uint32_t row, column;
  const uint8_t* source;
  uint8_t *first, *last;
  int64_t source_step, first_step, last_step;
};

template <class Unit>
WL_DEVICE void move_strand(const TiledCopy& copy, const Strand& strand) {
  const uint32_t rows = copy.rows, length = copy.length, row_step = copy.row_step;
  const uint32_t last_begin = copy.last.data ? rows - length : rows;
  constexpr int kRowsPerLane = rows_per_lane(sizeof(Unit));
  Unit units[kRowsPerLane];
  WL_UNROLL
  for (int turn = 0; turn < kRowsPerLane; ++turn) {
    units[turn] = {};
    if (strand.row + turn * row_step >= rows) continue;
    units[turn] = *reinterpret_cast<const Unit*>(strand.source + turn * strand.source_step);
  }
  if constexpr (OfFloats<Unit>) {
    if (copy.shift) scale_units(copy, units, strand.column);
  }
  WL_UNROLL
  for (int turn = 0; turn < kRowsPerLane; ++turn) {
    const uint32_t row = strand.row + turn * row_step;
    if (row < length) *reinterpret_cast<Unit*>(strand.first + turn * strand.first_step) = units[turn];
    if (row - last_begin < rows - last_begin)
      *reinterpret_cast<Unit*>(strand.last + turn * strand.last_step) = units[turn];
  }
}

// As an integer, since the next window's row may be negative, and its target null. Neither is then written.
WL_DEVICE uint8_t* address_in(const Target& target, int64_t window, int64_t row, uint32_t byte) {
  return reinterpret_cast<uint8_t*>(reinterpret_cast<uintptr_t>(target.data) + window * target.window_stride +
                                    row * target.row_stride + byte);
}

WL_DEVICE void move_piece(const TiledCopy& copy, const Tile& tile, uint32_t piece, bool time_major) {
  const uint32_t index = piece * kWarp + lane_index(), line = copy.units_per_row.divide(index);
  const uint32_t column = index - line * copy.units_per_row.value, byte = column * copy.unit_bytes;
  const uint32_t outer = copy.inner.divide(line), inner = line - outer * copy.inner.value;
  const uint32_t slot = time_major ? inner : outer, row = time_major ? outer : inner;
  if (slot >= tile.count || row >= copy.row_step) return;
  const Window window = tile.windows[slot];
  if (!window.valid()) return;
  const Strand strand{
      row,
      column,
      copy.source_of(window) + row * copy.source_stride + byte,
      address_in(copy.first, tile.first + slot, row, byte),
      address_in(copy.last, tile.first + slot, static_cast<int32_t>(row + copy.length - copy.rows), byte),
      copy.row_step * copy.source_stride,
      copy.row_step * copy.first.row_stride,
      copy.row_step * copy.last.row_stride};
  if (copy.unit_bytes == 16) return move_strand<Floats<4>>(copy, strand);
  if (copy.unit_bytes == 8) return move_strand<Floats<2>>(copy, strand);
  if (copy.unit_bytes == 4) return move_strand<Floats<1>>(copy, strand);
  if (copy.unit_bytes == 2) return move_strand<uint16_t>(copy, strand);
  move_strand<uint8_t>(copy, strand);
}

WL_DEVICE void move_pieces(const Plan& plan, const Tile& tile, uint32_t part) {
  for (uint32_t piece = part * kWarps + warp_index(); piece < plan.pieces;
       piece += plan.blocks_per_tile.value * kWarps) {
    int field = 0;
    WL_UNROLL
    for (int slot = 0; slot < kCopiesPerLaunch; ++slot) field += piece >= plan.piece_ends[slot];
    const TiledCopy& copy = plan.copies[field];
    move_piece(copy, tile, piece - copy.first_piece, plan.time_major);
  }
}

// The blocks of a tile are neighbours, so that a sector which two of them write is whole before it leaves the
// cache. Each places the windows again: that is quicker than to wait for another.
WL_DEVICE void windows_kernel(const Plan& plan) {
  __shared__ Window windows[kThreads];
  const Anchors& anchors = plan.anchors;
  const uint32_t tile_index = plan.blocks_per_tile.divide(blockIdx.x),
                 part = blockIdx.x - tile_index * plan.blocks_per_tile.value;
  const int64_t first = int64_t{tile_index} * plan.tile_windows, index = first + threadIdx.x;
  const Tile tile{windows, first,
                  static_cast<uint32_t>(smaller<int64_t>(plan.tile_windows, anchors.batch_size - first))};
  const bool places = threadIdx.x < tile.count;
  Draws draws{};
  if (places && anchors.distribution) {
    draws = anchors.distribution.counter.draws();
    windows[threadIdx.x] = anchors.draw(draws, index, plan.faults);
  } else if (places) {
    windows[threadIdx.x] = anchors.look_up(index, plan.faults);
  }
  __syncthreads();

  // This block has read the random counter. The last to say so advances it, and nobody waits for that.
  const uint32_t others = gridDim.x - 1;
  const bool signs = threadIdx.x == 0 && anchors.distribution && plan.is_last_launch;
  const uint32_t signed_before = signs ? atomicInc(plan.counter, others) : 0;
  // The last threads of a tile's last block have the least else to do.
  const uint32_t reported = kThreads - 1 - threadIdx.x;
  if (anchors.distribution && part == plan.blocks_per_tile.value - 1 && reported < tile.count)
    anchors.report(first + reported, windows[reported]);
  move_pieces(plan, tile, part);
  if (signs && signed_before == others) anchors.distribution.counter[1] = draws.call + 1;
}

uint32_t unit_bytes_of(const Copy& copy) {
  uint64_t bits = 16 | copy.row_bytes | copy.source_stride;
  for (const Target& target : {copy.first, copy.last}) bits |= target.window_stride | target.row_stride;
  for (const void* address : std::initializer_list<const void*>{copy.source, copy.first.data, copy.last.data,
                                                                copy.shift, copy.scale}) {
    bits |= reinterpret_cast<uintptr_t>(address);
  }
  return bits & (0 - bits);
}

// A batch that outgrows the cache is limited by memory, where a sector written in parts costs extra.
bool wants_whole_sectors(const std::vector<Copy>& copies, int64_t batch_size) {
  double window_bytes = 0;
  for (const Copy& copy : copies) window_bytes += static_cast<double>(copy.rows) * copy.row_bytes;
  return window_bytes * batch_size > kCachedBytes;
}

uint32_t row_step_of(const Copy& copy, bool whole_sectors) {
  const uint32_t multiple = whole_sectors ? kSectorBytes / std::gcd(kSectorBytes, copy.row_bytes) : 1;
  const int64_t least = ceil_div(copy.rows, rows_per_lane(unit_bytes_of(copy)));
  return smaller<int64_t>(ceil_div(least, multiple) * multiple, copy.rows);
}

int64_t strands_per_window(const Copy& copy, bool whole_sectors) {
  return int64_t{row_step_of(copy, whole_sectors)} * (copy.row_bytes / unit_bytes_of(copy));
}

// Enough windows that pieces are full, and that time-major stores fill whole sectors.
uint32_t tile_windows_of(const std::vector<Copy>& copies, int64_t batch_size, bool whole_sectors) {
  int64_t strands = 0;
  for (const Copy& copy : copies) strands += strands_per_window(copy, whole_sectors);
  strands = larger<int64_t>(strands, 1);
  const int64_t wanted = larger<int64_t>(kLeastTileWindows, ceil_div(kThreads, strands));
  return smaller(smaller(wanted, batch_size), ceil_div(kMostWindowBytes, strands));
}

void add_copy(Plan& plan, int slot, const Copy& copy, bool whole_sectors) {
  const uint32_t unit_bytes = unit_bytes_of(copy), row_step = row_step_of(copy, whole_sectors);
  plan.copies[slot] = {copy,
                       unit_bytes,
                       plan.pieces,
                       row_step,
                       Divisor::of(copy.row_bytes / unit_bytes),
                       Divisor::of(plan.time_major ? plan.tile_windows : row_step)};
  plan.pieces += ceil_div(plan.tile_windows * strands_per_window(copy, whole_sectors), kWarp);
  plan.piece_ends[slot] = plan.pieces;
}

// A piece a warp while the device has room for them all; then two, which share the cost of placing windows.
void launch_plan(const Stream& stream, Plan& plan) {
  const int64_t tiles = ceil_div(plan.anchors.batch_size, plan.tile_windows);
  const int64_t resident_warps = int64_t{stream.processors()} * kBlocksPerProcessor * kWarps;
  const int64_t rounds =
      std::clamp<int64_t>(ceil_div(tiles * plan.pieces, resident_warps), 1, kMostPiecesPerWarp);
  const int64_t blocks_per_tile = std::clamp<int64_t>(ceil_div(plan.pieces, rounds * kWarps), 1, 65535);
  plan.blocks_per_tile = Divisor::of(blocks_per_tile);
  launch<windows_kernel, kThreads, kResidentBlocks>(stream, {tiles * blocks_per_tile}, plan);
}

void copy_windows_on_cuda(const Stream& stream, const Windows& windows) {
  const Anchors& anchors = windows.anchors;
  const std::vector<Copy> copies = windows.copies();
  const bool whole_sectors = wants_whole_sectors(copies, anchors.batch_size);
  const uint32_t tile_windows = tile_windows_of(copies, anchors.batch_size, whole_sectors);
  size_t done = 0;
  do {
    const size_t end = smaller(done + kCopiesPerLaunch, copies.size());
    Plan plan{tile_windows,    0,  {}, windows.time_major, end == copies.size(), stream.counters(), anchors,
              stream.faults(), {}, {}};
    std::ranges::fill(plan.piece_ends, ~0u);
    for (int slot = 0; done < end; ++slot) add_copy(plan, slot, copies[done++], whole_sectors);
    launch_plan(stream, plan);
  } while (done < copies.size());
}

}  // namespace
#endif

void copy_windows(const Stream& stream, const Windows& windows) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return copy_windows_on_cuda(stream, windows);
#endif
  copy_windows_on_cpu(stream, windows);
}

}  // namespace wl::sampler
