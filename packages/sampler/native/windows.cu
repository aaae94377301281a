// A tile is a few windows of the batch. Each field's part of a tile is cut into pieces, and a warp moves a
// piece: it starts all its loads, then stores them. So every field is in flight at once, and a small batch
// waits for memory only once.
#include <warpline/parallel.h>

#include <cstdlib>

#include "windows.h"

namespace wl::sampler {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr int kUnitsPerLane = 4;
constexpr int kUnitsPerPiece = kUnitsPerLane * kWarp;
constexpr int kCopiesPerLaunch = 16;

// Divides numbers below 2^31 with a multiplication (Granlund and Montgomery, 1994).
struct Divisor {
  uint32_t value, multiplier, shift;

  static Divisor of(uint32_t value) {
    uint32_t shift = 0;
    while (uint64_t{1} << shift < value) ++shift;
    return {value, static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1), shift};
  }

  WL_DEVICE uint32_t divide(uint32_t number) const {
    return (__umulhi(number, multiplier) + number) >> shift;
  }
};

// A unit is what one load moves: the most bytes, up to 16, that every address of the copy is aligned to.
struct TiledCopy : Copy {
  uint32_t unit_bytes, first_piece;
  Divisor units_per_row;
  Divisor inner;  // the faster axis of the outputs: rows of a window, or windows of a tile
};

struct Plan {
  uint32_t tile_windows, pieces;
  bool time_major, is_last_launch;
  uint32_t* counter;
  Anchors anchors;
  Faults faults;
  uint32_t piece_ends[kCopiesPerLaunch];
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
WL_DEVICE Unit scaled(const Copy& copy, Unit unit, uint32_t column) {
  const Unit shift = reinterpret_cast<const Unit*>(copy.shift)[column];
  const Unit scale = reinterpret_cast<const Unit*>(copy.scale)[column];
  WL_UNROLL
  for (size_t at = 0; at < sizeof(Unit) / sizeof(float); ++at) {
    unit.values[at] = standardise(unit.values[at], shift.values[at], scale.values[at], copy.clip);
  }
  return unit;
}

struct Place {
  uint32_t window, row, column;
};

template <class Unit>
WL_DEVICE void store(const Target& target, const Tile& tile, const Place& place, const Unit& unit) {
  uint8_t* row =
      target.data + (tile.first + place.window) * target.window_stride + place.row * target.row_stride;
  reinterpret_cast<Unit*>(row)[place.column] = unit;
}

template <class Unit>
WL_DEVICE void move_piece(const TiledCopy& copy, const Tile& tile, uint32_t piece, bool time_major) {
  Unit units[kUnitsPerLane] = {};
  Place places[kUnitsPerLane];
  bool wanted[kUnitsPerLane];
  WL_UNROLL
  for (int turn = 0; turn < kUnitsPerLane; ++turn) {
    const uint32_t index = piece * kUnitsPerPiece + turn * kWarp + lane_index();
    const uint32_t line = copy.units_per_row.divide(index);
    const uint32_t outer = copy.inner.divide(line), inner = line - outer * copy.inner.value;
    const Place place{time_major ? inner : outer, time_major ? outer : inner,
                      index - line * copy.units_per_row.value};
    const Window window = tile.windows[smaller(place.window, tile.count - 1)];
    places[turn] = place;
    wanted[turn] = place.window < tile.count && place.row < copy.rows && window.valid();
    const uint8_t* row = copy.source_of(window) + place.row * copy.source_stride;
    if (wanted[turn]) units[turn] = reinterpret_cast<const Unit*>(row)[place.column];
  }
  if constexpr (OfFloats<Unit>) {
    if (copy.shift) {
      WL_UNROLL
      for (int turn = 0; turn < kUnitsPerLane; ++turn)
        units[turn] = scaled(copy, units[turn], places[turn].column);
    }
  }
  WL_UNROLL
  for (int turn = 0; turn < kUnitsPerLane; ++turn) {
    Place place = places[turn];
    if (wanted[turn] && place.row < copy.length) store(copy.first, tile, place, units[turn]);
    place.row -= copy.rows - copy.length;
    if (wanted[turn] && place.row < copy.length && copy.last.data) store(copy.last, tile, place, units[turn]);
  }
}

WL_DEVICE void move_pieces(const Plan& plan, const Tile& tile) {
  int field = 0;
  for (uint32_t piece = blockIdx.y * kWarps + warp_index(); piece < plan.pieces;
       piece += gridDim.y * kWarps) {
    while (piece >= plan.piece_ends[field]) ++field;
    const TiledCopy& copy = plan.copies[field];
    const uint32_t within = piece - copy.first_piece;
    if (copy.unit_bytes == 16) {
      move_piece<Floats<4>>(copy, tile, within, plan.time_major);
    } else if (copy.unit_bytes == 8) {
      move_piece<Floats<2>>(copy, tile, within, plan.time_major);
    } else if (copy.unit_bytes == 4) {
      move_piece<Floats<1>>(copy, tile, within, plan.time_major);
    } else if (copy.unit_bytes == 2) {
      move_piece<uint16_t>(copy, tile, within, plan.time_major);
    } else {
      move_piece<uint8_t>(copy, tile, within, plan.time_major);
    }
  }
}

// Blocks along y share a tile, and each places its windows again: that is quicker than to wait for another.
WL_DEVICE void windows_kernel(const Plan& plan) {
  __shared__ Window windows[kThreads];
  const Anchors& anchors = plan.anchors;
  const int64_t first = int64_t{blockIdx.x} * plan.tile_windows, index = first + threadIdx.x;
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
  const uint32_t others = gridDim.x * gridDim.y - 1;
  const bool signs = threadIdx.x == 0 && anchors.distribution && plan.is_last_launch;
  const uint32_t signed_before = signs ? atomicInc(plan.counter, others) : 0;
  if (places && anchors.distribution && blockIdx.y == gridDim.y - 1)
    anchors.report(index, windows[threadIdx.x]);
  move_pieces(plan, tile);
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

int tuning(const char* name, int fallback) {
  const char* value = getenv(name);
  return value ? atoi(value) : fallback;
}

// Enough windows that pieces are full, and that time-major stores fill whole sectors.
uint32_t tile_windows_of(const std::vector<Copy>& copies, int64_t batch_size) {
  int64_t units = 1;
  for (const Copy& copy : copies) units += int64_t{copy.rows} * (copy.row_bytes / unit_bytes_of(copy));
  const int64_t wanted = larger<int64_t>(tuning("WL_TILE", 8), ceil_div(kWarps * kUnitsPerPiece, units));
  const int64_t most = larger<int64_t>(1, kMostWindowBytes / units);
  return smaller(smaller<int64_t>(wanted, kThreads), smaller(most, batch_size));
}

void add_copy(Plan& plan, int slot, const Copy& copy) {
  const uint32_t unit_bytes = unit_bytes_of(copy), units_per_row = copy.row_bytes / unit_bytes;
  plan.copies[slot] = {copy, unit_bytes, plan.pieces, Divisor::of(units_per_row),
                       Divisor::of(plan.time_major ? plan.tile_windows : copy.rows)};
  plan.pieces += ceil_div(int64_t{plan.tile_windows} * copy.rows * units_per_row, kUnitsPerPiece);
  plan.piece_ends[slot] = plan.pieces;
}

void launch_plan(const Stream& stream, const Plan& plan) {
  const int64_t tiles = ceil_div(plan.anchors.batch_size, plan.tile_windows);
  const int64_t rounds =
      ceil_div(tiles * plan.pieces, int64_t{stream.processors()} * tuning("WL_RESIDENT", 4) * kWarps);
  const int64_t pieces_per_block =
      kWarps * smaller<int64_t>(larger<int64_t>(rounds, 1), tuning("WL_ROUNDS", 4));
  const int64_t blocks_per_tile = smaller<int64_t>(ceil_div(plan.pieces, pieces_per_block), 65535);
  launch<windows_kernel, kThreads, 4>(stream, {tiles, larger<int64_t>(blocks_per_tile, 1)}, plan);
}

void copy_windows_on_cuda(const Stream& stream, const Windows& windows) {
  const Anchors& anchors = windows.anchors;
  const std::vector<Copy> copies = windows.copies();
  const uint32_t tile_windows = tile_windows_of(copies, anchors.batch_size);
  size_t done = 0;
  do {
    const size_t end = smaller(done + kCopiesPerLaunch, copies.size());
    Plan plan{tile_windows,
              0,
              windows.time_major,
              end == copies.size(),
              stream.counters(),
              anchors,
              stream.faults(),
              {},
              {}};
    for (int slot = 0; done < end; ++slot) add_copy(plan, slot, copies[done++]);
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
