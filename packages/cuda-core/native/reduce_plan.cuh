// How the threads of a reduction along an axis divide the slices. The limits were measured on an H200.
#pragma once

#include <algorithm>
#include <bit>

#include "reduce_packs.cuh"

namespace wl {

inline int64_t power_above(int64_t count) {
  return std::bit_ceil<uint64_t>(count);
}

inline int64_t power_below(int64_t count) {
  return std::bit_floor<uint64_t>(larger<int64_t>(count, 1));
}

struct AxisWork {
  int64_t slices, loads;  // a slice has this many loads
  int64_t neighbours;     // the slices that lie side by side in memory
  int64_t load_bytes;
  int64_t batch;  // the loads that a thread has in flight
  int64_t min_lanes, processors, resident_threads;
  bool may_split;

  int64_t per_processor() const { return slices * loads / processors; }

  // Until the data outgrows the cache, it is better to leave room for the next kernel to start.
  int64_t threads() const {
    return processors * resident_threads / (per_processor() * load_bytes <= 180 << 10 ? 2 : 1);
  }

  // Whether narrow blocks of whole slices occupy the device, and finish sooner than two launches would.
  bool fits_one_launch() const {
    return slices >= 4 * processors && loads <= 2048 && per_processor() <= 32768;
  }

  // The neighbouring slices that a warp takes. The busier the device, the more of a cache line it must use.
  int64_t side_by_side() const {
    const int64_t work = per_processor();
    const int64_t wanted = work <= 256                    ? power_above(ceil_div(work, 128))
                           : work <= 512 && loads <= 1024 ? 4
                           : work <= 2048                 ? 8
                           : work <= 16384                ? 16
                                                          : kWarp;
    const int64_t most = fits_one_launch() ? larger<int64_t>(power_below(slices / 128), 8) : kWarp;
    return std::min({wanted, most, power_above(neighbours)});
  }

  // Whether blocks take parts of a slice. The second launch takes as long as a few batches.
  bool splits() const {
    const int64_t batches = neighbours > 1 ? 2 : 4;
    return may_split && !fits_one_launch() && loads * side_by_side() > batches * batch * kReduceThreads;
  }

  // Every lane adds to the cost of combining them, so only an idle device gives a lane less than a batch.
  int64_t most_lanes() const {
    const int64_t batches = per_processor() / batch;
    if (batches > 64 * batch) return power_below(loads / (batch > 4 ? 12 : 4));
    if (batches > 128) return power_above(ceil_div(loads, batch));
    return power_above(
        larger(smaller(ceil_div(loads, 2), kWarp / side_by_side()), ceil_div(loads, batch / 2)));
  }

  // Along a row, the lanes read whole cache lines, and a block is short enough for the work to spread evenly.
  int64_t fewest_lanes() const {
    if (neighbours > 1) return 1;
    const int64_t batches = loads / batch;
    return batches > 128 ? smaller<int64_t>(power_above(batches / 4), 256)
                         : std::clamp<int64_t>(power_below(batches / 2), 8, kWarp);
  }
};

// In a thread's index, `lane_bits` bits from `lane_shift` on are its lane, and the others choose one of the
// block's slices. Blocks along y take parts of a slice, which a second launch adds up.
struct AxisPlan {
  int lane_shift, lane_bits;
  int shuffles;  // the lane bits within a warp
  uint32_t block_slices;
  uint32_t loads_per_lane, longer_lanes;  // the longer lanes have one more
  uint32_t last_lane;                     // which has a slice's last load
  bool is_short;                          // whether the kernel is shorter than its launch

  Grid arrange(const AxisWork& work) {
    const int64_t side_by_side = work.side_by_side(),
                  slices = ceil_div(work.slices, side_by_side) * side_by_side;
    const int64_t filling = power_below(work.threads() / slices);
    const int64_t wanted = smaller(work.most_lanes(), larger(work.fewest_lanes(), filling));
    const int64_t max_threads = work.splits() && side_by_side > 1 ? kReduceThreads / 2 : kReduceThreads;
    const int64_t lanes = smaller(larger(wanted, work.min_lanes), max_threads / side_by_side);
    const int64_t most_parts = work.splits() ? ceil_div(work.loads, work.batch * lanes) : 1;
    const int64_t parts = std::clamp<int64_t>(work.threads() / (slices * lanes), 1, most_parts);
    const int64_t spread = power_above(slices * lanes / work.processors);
    const int threads = larger(side_by_side * lanes, std::clamp<int64_t>(spread, 4 * kWarp, 8 * kWarp));
    require(work.loads / (lanes * parts) < INT32_MAX, "the axis is too long");
    block_slices = threads / lanes;
    lane_bits = std::countr_zero<uint64_t>(lanes);
    lane_shift = side_by_side > 1 ? std::countr_zero(block_slices) : 0;
    shuffles = std::clamp(5 - lane_shift, 0, lane_bits);
    loads_per_lane = work.loads / (lanes * parts);
    longer_lanes = work.loads % (lanes * parts);
    last_lane = (work.loads - 1) % (lanes * parts);
    is_short = work.neighbours == 1 && work.may_split && work.per_processor() <= 32;
    return {.blocks = ceil_div(work.slices, block_slices), .blocks_y = parts, .threads = threads};
  }
};

}  // namespace wl
