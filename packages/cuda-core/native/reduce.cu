// Reductions on a GPU: one kernel for a single result, and one for many.
#include <warpline/parallel.h>

#include <bit>

#include "folds.h"

#ifdef WL_CUDA_SOURCE
#include "reduce_lanes.cuh"
#endif

namespace wl {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kReduceThreads = 512, kReduceResidents = 2;

template <class Fold>
using CombineOf = std::conditional_t<Fold::kKeepsGreatest, Max, Add>;

// Every thread of the grid is a lane of the one slice.
template <class Fold>
struct WholeReduction {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;

  const Element* source;
  LanePlan<Fold> plan;
  Fold fold;

  WL_DEVICE static void kernel(const PreviousKernel& previous, const GridReduce<Value>& grid,
                               const WholeReduction& self) {
    const SliceLane<Fold> lane(self.fold, self.plan, blockIdx.x * blockDim.x + threadIdx.x);
    const uint32_t ticket = grid.start(previous, self);
    const Element first = Fold::kUsesFirst ? *self.source : Element{};
    Value sum = lane.template sum<true>(self.source, first);
    if (grid.finish(sum, ticket, CombineOf<Fold>{})) self.fold.finish(0, sum, first);
  }

  static void run(const Stream& stream, const Fold& fold, const Slices& slices, const Element* source) {
    const int64_t packs = slices.length / LanePlan<Fold>::kWidth;
    // One block on each multiprocessor leaves room for the next kernel to start, and few sums to collect.
    const bool is_long = packs > stream.processors() * kReduceThreads * 16;
    // One warp needs no barrier, and fewer warps finish sooner than more once the device is busy.
    const int packs_per_lane = packs <= 4 * kWarp                                 ? 4
                               : packs > stream.processors() * kReduceThreads / 2 ? 2
                                                                                  : 1;
    Grid grid =
        reduction_grid(stream, packs / packs_per_lane, kReduceThreads, is_long ? kReduceResidents : 1);
    grid.blocks = smaller<int64_t>(grid.blocks, GridReduce<Value>::kMaxBlocks);
    const WholeReduction self{source, LanePlan<Fold>::of(slices, source, grid.blocks * grid.threads), fold};
    launch_reduction<kernel, Value, kReduceThreads, kReduceResidents>(stream, grid, self);
  }
};

// A block takes a tile of slices at a time. In a thread's index, `lane_bits` bits from `lane_shift` on are
// its lane, and the others choose its slice. Blocks along y take parts of a slice, which a second launch adds
// up.
template <class Fold>
struct AxisReduction {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;

  const Element* source;
  Fold fold;
  Slices slices;
  LanePlan<Fold> plan;
  int lane_shift, lane_bits, tile_slices;
  int added_parts;  // in the second launch
  Value* partials;

  WL_DEVICE Value sum_parts(int64_t slice, int lane) const {
    Value sum{};
    WL_NO_UNROLL
    for (int part = lane; part < added_parts; part += 1 << lane_bits)
      sum = add<Fold>(sum, partials[part * slices.count + slice]);
    return sum;
  }

  // The first lane of each slice gets the sum of its lanes in this block.
  WL_DEVICE Value sum_lanes(Value sum, bool is_first_lane) const {
    const int lowest = 1 << lane_shift, end = lowest << lane_bits;
    WL_NO_UNROLL
    for (int mask = lowest; mask < smaller(end, kWarp); mask *= 2)
      sum = add<Fold>(sum, shuffle_xor(sum, mask));
    const int step = larger(lowest, kWarp);
    if (end <= step) return sum;
    __shared__ Value of_thread[kReduceThreads];
    of_thread[threadIdx.x] = sum;
    __syncthreads();
    WL_NO_UNROLL
    for (int other = step; is_first_lane && other < end; other += 2 * step) {
      const Value* next = of_thread + threadIdx.x + other;
      sum = add<Fold>(sum, add<Fold>(next[0], other + step < end ? next[step] : Value{}));
    }
    __syncthreads();
    return sum;
  }

  WL_DEVICE static void kernel(const PreviousKernel& previous, const AxisReduction& self) {
    const Slices& slices = self.slices;
    int own_lane = threadIdx.x >> self.lane_shift & ((1 << self.lane_bits) - 1);
    const int own_slice =
        self.lane_shift > 0 ? threadIdx.x & (self.tile_slices - 1) : threadIdx.x >> self.lane_bits;
    const SliceLane<Fold> lane(self.fold, self.plan, (blockIdx.y << self.lane_bits) + own_lane);
    int64_t wanted = blockIdx.x * self.tile_slices + own_slice;
    // Threads past the end repeat the last slice, because the whole block must take part.
    const auto slice_of_thread = [&] { return smaller(wanted, slices.count - 1); };
    const Element* elements = self.source + slices.start_of(slice_of_thread());
    compute_now(own_lane, wanted, elements);
    previous.wait(self);
    WL_NO_UNROLL
    for (;;) {
      const Element first = Fold::kUsesFirst ? *elements : Element{};
      Value sum = self.added_parts == 0 ? lane.template sum<false>(elements, first)
                                        : self.sum_parts(slice_of_thread(), own_lane);
      sum = self.sum_lanes(sum, own_lane == 0);
      if (own_lane == 0 && wanted < slices.count) {
        if (gridDim.y == 1) self.fold.finish(wanted, sum, first);
        if (gridDim.y > 1) self.partials[blockIdx.y * slices.count + wanted] = sum;
      }
      wanted += gridDim.x * self.tile_slices;
      if (wanted - own_slice >= slices.count) return;
      elements = self.source + slices.start_of(slice_of_thread());
    }
  }

  // Gives each slice as many lanes as it takes to fill the device. A slice has `loads` packs or parts.
  void run(const Stream& stream, int64_t loads) {
    const auto power_of_two = [](int64_t least) -> int64_t { return std::bit_ceil<uint64_t>(least); };
    const int64_t full = stream.processors() * kReduceResidents * kReduceThreads;
    const int64_t wanted = smaller(ceil_div(full, slices.count), ceil_div(loads, added_parts > 0 ? 1 : 2));
    // A warp must read whole sectors: of several slices if they are neighbours in memory, or else of one.
    const bool lie_across = slices.groups.cols > 1;
    const int64_t side_by_side = (slices.count * loads > 8 * full ? 8 : 2) * LanePlan<Fold>::kWidth;
    const int64_t min_slices =
        lie_across && added_parts == 0 ? smaller(power_of_two(slices.groups.cols), side_by_side) : 1;
    const int64_t min_lanes = lie_across ? 1 : smaller<int64_t>(ceil_div(loads, 4), kWarp);
    int64_t lanes = smaller(power_of_two(larger(wanted, min_lanes)), kReduceThreads / min_slices);
    // Four loads in flight are quicker than a second pass over the slices.
    if (lanes > 1 && slices.count * lanes > full && loads <= 2 * lanes) lanes /= 2;
    // A lane takes leftover elements one after another, so an idle device gives each its own lane.
    const int64_t leftovers = added_parts == 0 ? slices.length % LanePlan<Fold>::kWidth : 0;
    while (lanes < leftovers && 8 * slices.count * lanes <= full && 2 * lanes * min_slices <= kReduceThreads)
      lanes *= 2;
    const int64_t threads =
        std::clamp<int64_t>(power_of_two(slices.count * lanes / stream.processors()),
                            larger<int64_t>(min_slices * lanes, 2 * kWarp), kReduceThreads);
    tile_slices = threads / lanes;
    lane_bits = std::countr_zero<uint64_t>(lanes);
    lane_shift = lie_across ? std::countr_zero<uint64_t>(tile_slices) : 0;
    // A second launch takes about as long as eight more loads.
    const int64_t parts = added_parts == 0 && loads > 8 * lanes ? larger<int64_t>(wanted / lanes, 1) : 1;
    if (parts > 1) partials = stream.scratch<Value>(parts * slices.count);
    plan = LanePlan<Fold>::of(slices, source, lanes * parts);
    const Grid grid{.blocks = smaller(ceil_div(slices.count, tile_slices), full / threads),
                    .blocks_y = parts,
                    .threads = static_cast<int>(threads)};
    launch<kernel, kReduceThreads, kReduceResidents>(stream, grid, PreviousKernel{}, *this);
    if (parts == 1) return;
    added_parts = parts;
    run(stream, parts);
  }
};

}  // namespace
#endif

void reduce(const Stream& stream, const Reduce& arguments) {
  if (arguments.result.size() == 0) return;
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    return with_fold(arguments, [&]<class Fold>(const Fold& fold) {
      const auto* source = reinterpret_cast<const typename Fold::Element*>(arguments.source.data);
      const Slices slices = Slices::of(arguments);
      if (slices.count == 1) return WholeReduction<Fold>::run(stream, fold, slices, source);
      AxisReduction<Fold>{source, fold, slices}.run(
          stream, larger<int64_t>(slices.length / LanePlan<Fold>::kWidth, 1));
    });
  }
#endif
  reduce_on_cpu(stream, arguments);
}

}  // namespace wl
