// The gather kernel. A tile is a few windows of the batch. The copy of each field for a tile is divided into
// warp tasks. In a warp task, each lane copies one vector of columns from a few rows of one window, and
// issues all of its loads before its stores. All fields are therefore in flight at once, and a small batch
// pays the memory latency only once.
#include <warpline/divisor.h>
#include <warpline/parallel.h>

#include <algorithm>
#include <numeric>

#include "windows.h"

#ifdef WL_CUDA_SOURCE
#include <warpline/partial_results.cuh>
#endif

namespace wl::sampler {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr int kResidentBlocks = 4;
constexpr int kBlocksPerProcessor = 2;  // leaves room for the next kernel to be scheduled
constexpr int kMaxTasksPerWarp = 2;
constexpr int kMinTileWindows = 8;
constexpr int kCopiesPerLaunch = 16;
constexpr uint32_t kSectorBytes = 32;
constexpr double kCachedBytes = 8 << 20;

// How many rows a lane loads at once, using at most 64 bytes of registers.
WL_HD constexpr int rows_per_lane(size_t vector_bytes) {
  return vector_bytes == 16 ? 4 : 8;
}

// A Copy with its division among lanes. `vector_bytes` is the width of one load: the largest power of two, up
// to 16, to which every address of the copy is aligned.
struct TiledCopy : Copy {
  uint32_t vector_bytes, first_task;
  uint32_t row_step;  // between the rows of one lane
  Divisor vectors_per_row;
  Divisor inner;  // the length of the outputs' faster axis: row_step, or the windows per tile
};

struct Plan {
  uint32_t tile_windows, tasks;
  Divisor blocks_per_tile;
  bool time_major, is_last_launch;
  PartialResults tickets;  // only its ticket counter is used
  Anchors anchors;
  Faults faults;
  int copy_count;
  uint32_t task_ends[kCopiesPerLaunch];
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

template <class Vector>
concept FloatVector = sizeof(Vector) >= sizeof(float);

template <FloatVector Vector>
WL_DEVICE void scale_vectors(const Copy& copy, Vector (&vectors)[rows_per_lane(sizeof(Vector))],
                             int64_t column) {
  const Vector shift = reinterpret_cast<const Vector*>(copy.shift)[column];
  const Vector scale = reinterpret_cast<const Vector*>(copy.scale)[column];
  WL_UNROLL
  for (Vector& vector : vectors) {
    WL_UNROLL
    for (size_t at = 0; at < sizeof(Vector) / sizeof(float); ++at) {
      vector.values[at] = standardize(vector.values[at], shift.values[at], scale.values[at], copy.clip);
    }
  }
}

// One lane's part of a copy. The addresses are those of its first row, and the steps lead to its next row.
struct LaneCopy {
  uint32_t row, column, window;
  const uint8_t* source;
  uint8_t *first, *last;
  int64_t source_step, first_step, last_step;
};

// Loads the elements that `columns` names, one by one. The lane's source is then the start of a row.
template <class Element, FloatVector Vector>
WL_DEVICE void select_vectors(const TiledCopy& copy, const LaneCopy& lane_copy,
                              Vector (&vectors)[rows_per_lane(sizeof(Vector))]) {
  constexpr int kCount = sizeof(Vector) / sizeof(float);
  const int64_t first = copy.variant_of(lane_copy.window) + lane_copy.column * kCount;
  WL_UNROLL
  for (int at = 0; at < kCount; ++at) {
    const uint8_t* source = lane_copy.source + copy.columns[first + at] * sizeof(Element);
    WL_UNROLL
    for (int iteration = 0; iteration < rows_per_lane(sizeof(Vector)); ++iteration) {
      Element element{};
      if (lane_copy.row + iteration * copy.row_step < copy.rows)
        element = *reinterpret_cast<const Element*>(source + iteration * lane_copy.source_step);
      vectors[iteration].values[at] = convert<float>(element);
    }
  }
  scale_vectors(copy, vectors, first / kCount);
}

template <class Vector>
WL_DEVICE void load_vectors(const TiledCopy& copy, const LaneCopy& lane_copy,
                            Vector (&vectors)[rows_per_lane(sizeof(Vector))]) {
  if constexpr (FloatVector<Vector>) {
    if (copy.columns && copy.is_f16) return select_vectors<f16>(copy, lane_copy, vectors);
    if (copy.columns) return select_vectors<float>(copy, lane_copy, vectors);
  }
  WL_UNROLL
  for (int iteration = 0; iteration < rows_per_lane(sizeof(Vector)); ++iteration) {
    vectors[iteration] = {};
    if (lane_copy.row + iteration * copy.row_step >= copy.rows) continue;
    vectors[iteration] =
        *reinterpret_cast<const Vector*>(lane_copy.source + iteration * lane_copy.source_step);
  }
  if constexpr (FloatVector<Vector>) {
    if (copy.shift) scale_vectors(copy, vectors, lane_copy.column);
  }
}

template <class Vector>
WL_DEVICE void copy_lane(const TiledCopy& copy, const LaneCopy& lane_copy) {
  const uint32_t rows = copy.rows, length = copy.length, row_step = copy.row_step;
  const uint32_t last_begin = copy.last.data ? rows - length : rows;
  constexpr int kRowsPerLane = rows_per_lane(sizeof(Vector));
  Vector vectors[kRowsPerLane];
  load_vectors(copy, lane_copy, vectors);
  WL_UNROLL
  for (int iteration = 0; iteration < kRowsPerLane; ++iteration) {
    const uint32_t row = lane_copy.row + iteration * row_step;
    if (row < length)
      *reinterpret_cast<Vector*>(lane_copy.first + iteration * lane_copy.first_step) = vectors[iteration];
    if (row - last_begin < rows - last_begin)
      *reinterpret_cast<Vector*>(lane_copy.last + iteration * lane_copy.last_step) = vectors[iteration];
  }
}

// Computed as an integer, because the row in the next window may be negative and the destination may be null.
// Such an address is never written.
WL_DEVICE uint8_t* address_in(const Destination& destination, int64_t window, int64_t row, uint32_t byte) {
  return reinterpret_cast<uint8_t*>(reinterpret_cast<uintptr_t>(destination.data) +
                                    window * destination.window_stride + row * destination.row_stride + byte);
}

// A lane's part of a warp task, as far as it is known without the window.
struct LaneTask {
  const TiledCopy* copy;
  uint32_t slot;       // of its window in the tile; past the tile's count if the lane has nothing to do
  LaneCopy lane_copy;  // for a window at row 0

  WL_DEVICE LaneTask(const Plan& plan, const Tile& tile, uint32_t task) {
    int field = 0;
    while (task >= plan.task_ends[field] && field + 1 < plan.copy_count) ++field;
    copy = &plan.copies[field];
    const uint32_t index = (task - copy->first_task) * kWarp + lane_index(),
                   line = copy->vectors_per_row.divide(index);
    const uint32_t column = index - line * copy->vectors_per_row.value, byte = column * copy->vector_bytes;
    const uint32_t outer = copy->inner.divide(line), inner = line - outer * copy->inner.value;
    const uint32_t row = plan.time_major ? outer : inner;
    slot = task < plan.tasks && row < copy->row_step ? (plan.time_major ? inner : outer) : tile.count;
    lane_copy = {row,
                 column,
                 static_cast<uint32_t>(tile.first + slot),
                 copy->source + row * copy->source_stride + (copy->columns ? 0 : byte),
                 address_in(copy->first, tile.first + slot, row, byte),
                 address_in(copy->last, tile.first + slot,
                            static_cast<int32_t>(row + copy->length - copy->rows), byte),
                 copy->row_step * copy->source_stride,
                 copy->row_step * copy->first.row_stride,
                 copy->row_step * copy->last.row_stride};
  }

  // Depends on the slow part of the above. Without it, the compiler puts that off until after the wait.
  WL_DEVICE uint32_t digest() const {
    const auto bits = [](const void* address) { return reinterpret_cast<uintptr_t>(address); };
    return slot ^ (bits(lane_copy.source) ^ bits(lane_copy.first) ^ bits(lane_copy.last)) >> 16;
  }

  WL_DEVICE void run(const Tile& tile) {
    if (slot >= tile.count) return;
    const Window window = tile.windows[slot];
    if (!window.valid()) return;
    lane_copy.source += copy->offset_of(window);
    if (copy->vector_bytes == 16) return copy_lane<Floats<4>>(*copy, lane_copy);
    if (copy->vector_bytes == 8) return copy_lane<Floats<2>>(*copy, lane_copy);
    if (copy->vector_bytes == 4) return copy_lane<Floats<1>>(*copy, lane_copy);
    if (copy->vector_bytes == 2) return copy_lane<uint16_t>(*copy, lane_copy);
    copy_lane<uint8_t>(*copy, lane_copy);
  }
};

// The blocks of a tile have consecutive indices, so that a sector which two of them write is complete before
// it is evicted from the cache. Each of them computes the anchors again, which is faster than waiting for
// another block.
WL_DEVICE void windows_kernel(const PreviousKernel& previous, const Plan& plan) {
  __shared__ Window windows[kThreads];
  const Anchors& anchors = plan.anchors;
  const uint32_t tile_index = plan.blocks_per_tile.divide(blockIdx.x),
                 part = blockIdx.x - tile_index * plan.blocks_per_tile.value;
  const int64_t first = int64_t{tile_index} * plan.tile_windows, index = first + threadIdx.x;
  const Tile tile{windows, first,
                  static_cast<uint32_t>(smaller<int64_t>(plan.tile_windows, anchors.batch_size - first))};
  const bool finds_anchor = threadIdx.x < tile.count;
  uint32_t task = part * kWarps + warp_index();
  LaneTask lane_task(plan, tile, task);
  previous.wait(anchors, plan.faults, lane_task.digest());

  Draws draws{};
  if (finds_anchor && anchors.distribution) {
    draws = anchors.distribution.counter.draws();
    windows[threadIdx.x] = anchors.draw(draws, index, plan.faults);
  } else if (finds_anchor) {
    windows[threadIdx.x] = anchors.look_up(index, plan.faults);
  }
  __syncthreads();

  // This block has now read the random counter. The last block to arrive here advances it, and no block waits
  // for that.
  const bool arrives = threadIdx.x == 0 && anchors.distribution && plan.is_last_launch;
  const uint32_t ticket = arrives ? plan.tickets.take_ticket() : PartialResults::kNoTicket;
  // The last threads of a tile's last block have the least to copy, so they write the series and anchors.
  const uint32_t anchor_slot = kThreads - 1 - threadIdx.x;
  if (anchors.distribution && part == plan.blocks_per_tile.value - 1 && anchor_slot < tile.count)
    anchors.write_anchor(first + anchor_slot, windows[anchor_slot]);
  for (;;) {
    lane_task.run(tile);
    task += plan.blocks_per_tile.value * kWarps;
    if (task >= plan.tasks) break;
    lane_task = LaneTask(plan, tile, task);
  }
  if (arrives && plan.tickets.is_last_ticket(ticket)) anchors.distribution.counter[1] = draws.call + 1;
}

uint32_t vector_bytes_of(const Copy& copy) {
  uint64_t bits = 16 | copy.row_bytes;
  if (!copy.columns) bits |= copy.source_stride | reinterpret_cast<uintptr_t>(copy.source);
  for (const Destination& destination : {copy.first, copy.last})
    bits |= destination.window_stride | destination.row_stride;
  for (const void* address :
       std::initializer_list<const void*>{copy.first.data, copy.last.data, copy.shift, copy.scale}) {
    bits |= reinterpret_cast<uintptr_t>(address);
  }
  return bits & (0 - bits);
}

// A batch that does not fit in the cache is limited by memory bandwidth, and partly written sectors then cost
// extra.
bool wants_whole_sectors(const std::vector<Copy>& copies, int64_t batch_size) {
  double window_bytes = 0;
  for (const Copy& copy : copies) window_bytes += static_cast<double>(copy.rows) * copy.row_bytes;
  return window_bytes * batch_size > kCachedBytes;
}

uint32_t row_step_of(const Copy& copy, bool whole_sectors) {
  const uint32_t multiple = whole_sectors ? kSectorBytes / std::gcd(kSectorBytes, copy.row_bytes) : 1;
  const int64_t min_step = ceil_div(copy.rows, rows_per_lane(vector_bytes_of(copy)));
  const int64_t step = ceil_div(min_step, multiple) * multiple;
  // A longer step leaves each lane fewer loads, which costs a wide row more than its few partial sectors do.
  const bool is_worth_it = copy.row_bytes < 2 * kSectorBytes || 4 * step <= 5 * min_step;
  return smaller<int64_t>(is_worth_it ? step : min_step, copy.rows);
}

int64_t lanes_per_window(const Copy& copy, bool whole_sectors) {
  return int64_t{row_step_of(copy, whole_sectors)} * (copy.row_bytes / vector_bytes_of(copy));
}

int64_t tasks_of(const Copy& copy, int64_t tile_windows, bool whole_sectors) {
  return ceil_div(tile_windows * lanes_per_window(copy, whole_sectors), kWarp);
}

// Picks enough windows per tile to fill the warps, and to make time-major stores cover whole sectors.
uint32_t tile_windows_of(const Windows& windows, const std::vector<Copy>& copies, bool whole_sectors) {
  int64_t lanes = 0;
  for (const Copy& copy : copies) lanes += lanes_per_window(copy, whole_sectors);
  lanes = larger<int64_t>(lanes, 1);
  const int64_t wanted = larger<int64_t>(kMinTileWindows, ceil_div(kThreads, lanes));
  const int64_t most = smaller(smaller(wanted, windows.anchors.batch_size), ceil_div(kMaxWindowBytes, lanes));
  // A few windows fewer may save a round in which most warps would be idle.
  const auto rounds_per_window = [&](int64_t tile_windows) {
    int64_t tasks = 0;
    for (const Copy& copy : copies) tasks += tasks_of(copy, tile_windows, whole_sectors);
    return static_cast<double>(ceil_div(tasks, kWarps)) / tile_windows;
  };
  int64_t best = most;
  for (int64_t fewer = most - 1; 2 * fewer >= most && !windows.time_major; --fewer) {
    if (rounds_per_window(fewer) < 0.9 * rounds_per_window(best)) best = fewer;
  }
  return best;
}

void add_copy(Plan& plan, const Copy& copy, bool whole_sectors) {
  const int slot = plan.copy_count++;
  const uint32_t vector_bytes = vector_bytes_of(copy), row_step = row_step_of(copy, whole_sectors);
  plan.copies[slot] = {copy,
                       vector_bytes,
                       plan.tasks,
                       row_step,
                       Divisor::of(copy.row_bytes / vector_bytes),
                       Divisor::of(plan.time_major ? plan.tile_windows : row_step)};
  plan.tasks += tasks_of(copy, plan.tile_windows, whole_sectors);
  plan.task_ends[slot] = plan.tasks;
}

// Each warp gets one task if all warps then fit on the device at once. Otherwise it gets two, which share the
// cost of computing the anchors.
void launch_plan(const Stream& stream, Plan& plan) {
  const int64_t tiles = ceil_div(plan.anchors.batch_size, plan.tile_windows);
  const int64_t resident_warps = int64_t{stream.processors()} * kBlocksPerProcessor * kWarps;
  const int64_t rounds =
      std::clamp<int64_t>(ceil_div(tiles * plan.tasks, resident_warps), 1, kMaxTasksPerWarp);
  const int64_t blocks_per_tile = std::clamp<int64_t>(ceil_div(plan.tasks, rounds * kWarps), 1, 65535);
  plan.blocks_per_tile = Divisor::of(blocks_per_tile);
  launch<windows_kernel, kThreads, kResidentBlocks>(stream, {tiles * blocks_per_tile}, PreviousKernel{},
                                                    plan);
}

void copy_windows_on_cuda(const Stream& stream, const Windows& windows) {
  const Anchors& anchors = windows.anchors;
  const std::vector<Copy> copies = windows.copies();
  const bool whole_sectors = wants_whole_sectors(copies, anchors.batch_size);
  const uint32_t tile_windows = tile_windows_of(windows, copies, whole_sectors);
  size_t done = 0;
  do {
    const size_t end = smaller(done + kCopiesPerLaunch, copies.size());
    Plan plan{tile_windows,
              0,
              {},
              windows.time_major,
              end == copies.size(),
              PartialResults::in(stream, 0),
              anchors,
              stream.faults()};
    while (done < end) add_copy(plan, copies[done++], whole_sectors);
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
