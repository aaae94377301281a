// One launch of a compiled program. It has a number of lanes, which are GPU threads, and each lane runs the
// program's prologue, its body for each of a number of steps, and its epilogue. Each member has
// lanes of its own.
#pragma once

#include <warpline/philox.h>
#include <warpline/stream.h>

#include <vector>

namespace wl::kernel {

// Sums are taken block by block, so both back ends must use the same size to give the same bits.
inline constexpr int kBlockLanes = 256;
inline constexpr int kMaxTotals = 32;

// The memory behind one of the program's buffers: a tensor, or else part of the stream's scratch memory.
struct Binding {
  Optional<AnyInput> input;
  Optional<AnyOutput> output;
  int64_t offset, member_stride, lane_stride, step_stride;  // in bytes
  WL_FIELDS(input, output, offset, member_stride, lane_stride, step_stride)

  uint8_t* address(const Stream& stream) const {
    if (input) return const_cast<uint8_t*>(input.data) + offset;
    return (output ? output.data : stream.scratch<uint8_t>(offset)) + offset;
  }
};

// A sum over all rows, which the program has left in scratch memory as `count` arrays of `size` partial sums
// for each member.
struct Total {
  AnyOutput target;
  int32_t offset, members, count, size;
  double scale;
  WL_FIELDS(target, offset, members, count, size, scale)

  WL_HD int elements() const { return members * size; }
};

// What must wait until every block is done.
struct Finish {
  Optional<RandomState> counter;
  bool is_double;
  List<Total, kMaxTotals> totals;
  WL_FIELDS(counter, is_double, totals)
};

// At each step, a lane's row is first_row + lane * rows_per_lane + step * rows_per_step.
struct Extent {
  int32_t lanes, steps, rows, first_row, rows_per_lane, rows_per_step;
  WL_FIELDS(lanes, steps, rows, first_row, rows_per_lane, rows_per_step)

  int64_t blocks() const { return ceil_div(lanes, kBlockLanes); }
};

// The compiler checks every index against the shapes that it compiled for, so there is no check() here.
struct Launch {
  uint32_t module;
  int32_t members;
  Extent extent;
  std::vector<Binding> bindings;
  std::vector<double> numbers;
  Finish finish;
  WL_FIELDS(module, members, extent, bindings, numbers, finish)
  static constexpr bool in_place = true;

  int64_t blocks() const { return members * extent.blocks(); }
};

void run(const Stream& stream, const Launch& launch);
void finish(const Stream& stream, const Finish& work);

}  // namespace wl::kernel
