// Reductions on a GPU. The threads that share a slice are its lanes. Each takes packs of neighbouring
// elements, chosen by their index alone, so a view gives the same bits as a copy of it.
#include <warpline/parallel.h>

#include <bit>

#include "folds.h"

namespace wl {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kReduceThreads = 512, kReduceResidents = 2;

// How threads map to slices and lanes. In a thread's index, `lane_bits` bits from `lane_shift` on are its
// lane, and the others choose a slice of the block's tile.
struct ReduceLayout {
  int lane_shift, lane_bits, tile_slices;
  int parts;  // blocks that share a slice. Unless the slice is the only one, a second launch adds their sums
  bool is_packed, adds_parts;
};

template <class Fold>
struct GpuReduction {
  using Element = typename Fold::Element;
  using Term = typename Fold::Term;
  using Value = typename Fold::Value;
  static constexpr int kWidth = 16 / sizeof(Element);
  using Elements = Pack<Element, kWidth>;

  Fold fold;
  Slices slices;
  ReduceLayout layout;
  const Element* source;
  Value* partials;

  WL_DEVICE Term sum_pack(const Elements& pack, int count, Element first) const {
    Term sum = fold.term(pack.values[0], first);
    WL_UNROLL
    for (int at = 1; at < kWidth; ++at) sum = at < count ? sum + fold.term(pack.values[at], first) : sum;
    return sum;
  }

  WL_DEVICE Value sum_lane(const Element* slice, Element first, int lane, int lanes) const {
    Value sum{};
    int64_t pack = lane;
    if (layout.is_packed) {
      constexpr int kLoads = 4;
      const auto* packs = reinterpret_cast<const Elements*>(slice);
      const int64_t whole_packs = static_cast<uint64_t>(slices.length) / kWidth;
      WL_NO_UNROLL
      while (pack < whole_packs) {
        const int left = smaller<int64_t>(whole_packs - pack, INT32_MAX);
        Elements loaded[kLoads];
        WL_UNROLL
        for (int load = 0; load < kLoads; ++load) {
          if (load * lanes < left) loaded[load] = load_pack(packs + pack + load * lanes);
        }
        WL_UNROLL
        for (int load = 0; load < kLoads; ++load) {
          if (load * lanes >= left) break;
          sum = sum + sum_pack(loaded[load], kWidth, first);
          pack += lanes;
        }
      }
    }
    constexpr int kLoads = kWidth > 4 ? 1 : 2;
    WL_NO_UNROLL
    for (; pack * kWidth < slices.length; pack += kLoads * lanes) {
      const int left = smaller<int64_t>(slices.length - pack * kWidth, INT32_MAX);
      Elements loaded[kLoads] = {};
      WL_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const int count = left - load * lanes * kWidth;
        if (count <= 0) break;
        slices.elements.template each_from<kWidth>((pack + load * lanes) * kWidth,
                                                   [&](int at, int64_t offset) {
                                                     if (at < count) loaded[load].values[at] = slice[offset];
                                                   });
      }
      WL_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const int count = left - load * lanes * kWidth;
        if (count > 0) sum = sum + sum_pack(loaded[load], count, first);
      }
    }
    return sum;
  }

  WL_DEVICE Value sum_parts(int64_t slice, int lane, int lanes) const {
    Value sum{};
    for (int part = lane; part < layout.parts; part += lanes)
      sum = sum + partials[part * slices.count + slice];
    return sum;
  }

  // The first lane of each slice gets the sum of its lanes in this block.
  WL_DEVICE Value sum_lanes(Value sum, bool is_first_lane) const {
    const int lowest = 1 << layout.lane_shift, end = lowest << layout.lane_bits;
    WL_NO_UNROLL
    for (int mask = lowest; mask < smaller(end, kWarp); mask *= 2) sum = sum + shuffle_xor(sum, mask);
    const int step = larger(lowest, kWarp);
    if (end <= step) return sum;
    __shared__ Value of_thread[kReduceThreads];
    of_thread[threadIdx.x] = sum;
    __syncthreads();
    for (int other = step; is_first_lane && other < end; other += step)
      sum = sum + of_thread[threadIdx.x + other];
    __syncthreads();
    return sum;
  }

  WL_DEVICE static void kernel(const PreviousKernel& previous, const GridReduce<Value>& grid,
                               const GpuReduction& self) {
    const Slices& slices = self.slices;
    const ReduceLayout& layout = self.layout;
    const bool is_whole = slices.count == 1;
    const int block_lanes = is_whole ? blockDim.x : 1 << layout.lane_bits;
    const int own_lane = is_whole ? threadIdx.x : threadIdx.x >> layout.lane_shift & (block_lanes - 1);
    const int own_slice =
        layout.lane_shift > 0 ? threadIdx.x & (layout.tile_slices - 1) : threadIdx.x >> layout.lane_bits;
    const int lane = (is_whole ? blockIdx.x : blockIdx.y) * block_lanes + own_lane;
    const int lanes = (is_whole ? gridDim.x : gridDim.y) * block_lanes;
    int64_t tile = is_whole ? 0 : blockIdx.x * layout.tile_slices;
    // Threads past the end repeat the last slice, because the whole block must take part.
    const auto slice_of_thread = [&] { return smaller(tile + own_slice, slices.count - 1); };
    const Element* elements = self.source + slices.start_of(slice_of_thread());
    uint32_t ticket = 0;
    if (is_whole) {
      ticket = grid.start(previous);
    } else {
      previous.wait();
    }
    WL_NO_UNROLL
    for (;;) {
      const int64_t slice = slice_of_thread();
      const Element first = Fold::kUsesFirst ? *elements : Element{};
      Value sum = layout.adds_parts ? self.sum_parts(slice, lane, lanes)
                                    : self.sum_lane(elements, first, lane, lanes);
      bool has_result = own_lane == 0 && tile + own_slice < slices.count;
      if (is_whole) {
        has_result = grid.finish(sum, ticket);
      } else {
        sum = self.sum_lanes(sum, own_lane == 0);
      }
      if (has_result && gridDim.y > 1) self.partials[blockIdx.y * slices.count + slice] = sum;
      if (has_result && gridDim.y == 1) self.fold.finish(slice, sum, first);
      tile += gridDim.x * layout.tile_slices;
      if (tile >= slices.count) return;
      elements = self.source + slices.start_of(slice_of_thread());
    }
  }

  // Gives each slice as many lanes as it takes to fill the device, within one block.
  void launch_tiles(const Stream& stream, int64_t loads, bool may_split) {
    const auto power_of_two = [](int64_t least) -> int64_t { return std::bit_ceil<uint64_t>(least); };
    const int64_t full = stream.processors() * kReduceResidents * kReduceThreads;
    const int64_t wanted = smaller(ceil_div(full, slices.count), loads);
    // A warp must read whole sectors: of several slices if they are neighbours in memory, or else of one.
    const bool lie_across = slices.groups.cols > 1 || layout.adds_parts;
    const int64_t min_slices =
        lie_across ? smaller<int64_t>(power_of_two(layout.adds_parts ? 2 : slices.groups.cols),
                                      tune("RS", 2) * kWidth)
                   : 1;
    const int64_t min_lanes = lie_across ? 1 : smaller<int64_t>(ceil_div(loads, 4), kWarp);
    const int64_t lanes = smaller(power_of_two(larger(wanted, min_lanes)), kReduceThreads / min_slices);
    const int64_t threads =
        std::clamp<int64_t>(power_of_two(slices.count * lanes / stream.processors()),
                            larger<int64_t>(min_slices * lanes, 2 * kWarp), kReduceThreads);
    layout.tile_slices = threads / lanes;
    layout.lane_bits = std::countr_zero<uint64_t>(lanes);
    layout.lane_shift = lie_across ? std::countr_zero<uint64_t>(layout.tile_slices) : 0;
    // A second launch takes about as long as eight more loads.
    const int64_t parts = may_split && loads > tune("RP", 8) * lanes ? larger<int64_t>(wanted / lanes, 1) : 1;
    const Grid grid{.blocks = smaller(ceil_div(slices.count, layout.tile_slices), full / threads),
                    .blocks_y = parts,
                    .threads = static_cast<int>(threads)};
    if (parts > 1) partials = stream.scratch<Value>(parts * slices.count);
    launch<kernel, kReduceThreads, kReduceResidents>(stream, grid, PreviousKernel{},
                                                     GridReduce<Value>(stream, false), *this);
    if (parts == 1) return;
    layout.parts = parts;
    layout.adds_parts = true;
    launch_tiles(stream, parts, false);
  }

  void run(const Stream& stream) {
    const int64_t packs = ceil_div(slices.length, kWidth);
    const bool are_runs = slices.groups.cols == 1 && slices.elements.cols >= slices.length;
    // A partial pack at the end would cost a short slice a second trip to memory.
    layout.is_packed = are_runs && is_aligned(source, 16) &&
                       (slices.count == 1 || slices.groups.stride % kWidth == 0) &&
                       (slices.length % kWidth == 0 || packs > tune("RT", 1024));
    if (slices.count > 1) return launch_tiles(stream, larger<int64_t>(packs, 1), true);
    Grid grid =
        reduction_grid(stream, ceil_div(packs, tune("RL", 1)), kReduceThreads, tune("RR", kReduceResidents));
    grid.blocks = smaller<int64_t>(grid.blocks, GridReduce<Value>::kMaxBlocks);
    layout.tile_slices = 1;
    launch_reduction<kernel, Value, kReduceThreads, kReduceResidents>(stream, grid, *this);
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
      GpuReduction<Fold>{fold, Slices::of(arguments), {}, source, nullptr}.run(stream);
    });
  }
#endif
  reduce_on_cpu(stream, arguments);
}

}  // namespace wl
