// The kernel for a single result. Threads take packs of 16 bytes in turn, and then the elements left over.
// That depends on indices alone, so a view gives the same bits as a copy of it.
#pragma once

#include <warpline/grid_reduce.cuh>

#include "reduce_packs.cuh"

namespace wl {

// If `is_packed`, every pack is aligned and lies within a row.
template <class Fold, bool is_packed>
struct WholeReduction {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;
  static constexpr int kWidth = kFoldWidth<Fold>, kResidentBlocks = 2;
  // An element that is loaded by itself takes a whole register.
  static constexpr int kLoads = is_packed ? 4 : smaller(16 / kWidth, 4);
  using Loaded = std::conditional_t<is_packed, PackedWords<Element, kWidth>, Pack<Element, kWidth>>;

  const Element* source;
  Positions elements;
  CursorStep after;  // from a thread's pack to its next
  int64_t first_leftover;
  int packs_per_thread, longer_threads, leftovers;  // the longer threads have one more pack
  Fold fold;

  WL_DEVICE Loaded load(const Cursor<const Element>& cursor) const {
    if constexpr (is_packed) {
      return *reinterpret_cast<const Loaded*>(cursor.address);
    } else {
      Loaded pack;
      cursor.template each<kWidth>(elements,
                                   [&](int at, const Element* element) { pack.values[at] = *element; });
      return pack;
    }
  }

  WL_DEVICE static void kernel(const PreviousKernel& previous, const GridReduce<Value>& grid,
                               const WholeReduction& self) {
    const Positions& elements = self.elements;
    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    Cursor<const Element> cursors[kLoads] = {
        Cursor<const Element>::at(self.source, elements, thread * kWidth)};
    const auto follow_first = [&] {
      WL_UNROLL
      for (int item = 1; item < kLoads; ++item) cursors[item] = self.after(cursors[item - 1]);
    };
    follow_first();
    WL_UNROLL
    for (auto& cursor : cursors) compute_now(cursor.address);
    int left = self.packs_per_thread + (thread < self.longer_threads);
    const Element* own_leftover = self.source + elements.offset(self.first_leftover + thread);
    int has_leftover = thread < self.leftovers;
    compute_now(left, own_leftover, has_leftover);
    const uint32_t ticket = grid.start(previous, self);

    const Element first = Fold::kUsesFirst ? *self.source : Element{};
    const Element leftover = has_leftover ? *own_leftover : Element{};
    Value sum{};
    WL_NO_UNROLL
    for (;; left -= kLoads) {
      Loaded loaded[kLoads];
      WL_UNROLL
      for (int item = 0; item < kLoads; ++item) {
        if (item < left) loaded[item] = self.load(cursors[item]);
      }
      cursors[0] = self.after(cursors[kLoads - 1]);
      follow_first();
      WL_UNROLL
      for (int item = 0; item < kLoads; ++item) {
        if (item >= left) break;
        add_pack<kWidth>(self.fold, sum, loaded[item], first);
      }
      if (left <= kLoads) break;
    }
    if (has_leftover) sum = add<Fold>(sum, self.fold.term(leftover, first));
    if (grid.finish(sum, ticket, CombineOf<Fold>{}))
      self.fold.finish({0, self.fold.results.data}, sum, first);
  }

  // The limits were measured on an H200.
  static Grid grid_for(const Stream& stream, int64_t packs) {
    // One block on each multiprocessor leaves room for the next kernel to start, and few sums to collect.
    const bool is_long = packs > stream.processors() * kReduceThreads * (is_packed ? 40 : 96 / kWidth);
    // Fewer warps finish sooner, unless there are very few, or a pack takes many instructions to load.
    const bool takes_two = is_packed && (packs <= 2 * kWarp || packs > 8 * kWarp);
    const ReductionLimits limits{.block = takes_two   ? kWarp
                                          : is_packed ? 8 * kWarp
                                                      : 1024 / kWidth,
                                 .cluster = is_packed ? 3072 + 12288 / kWidth : smaller(32768 / kWidth, 8192),
                                 .spread = 2 * kWarp};
    const int64_t tasks = takes_two ? ceil_div(packs, 2) : packs;
    Grid grid = reduction_grid(stream, tasks, kReduceThreads, is_long ? kResidentBlocks : 1, limits);
    grid.blocks = smaller<int64_t>(grid.blocks, GridReduce<Value>::kMaxBlocks);
    return grid;
  }

  static void run(const Stream& stream, const Fold& fold, const Slices& slices, const Element* source) {
    const Positions& elements = slices.elements;
    const int64_t packs = slices.length / kWidth;
    const Grid grid = grid_for(stream, packs);
    const int64_t threads = grid.blocks * grid.threads;
    require(packs / threads < INT32_MAX, "the axis is too long");
    const WholeReduction self{source,
                              elements,
                              CursorStep::of(elements, threads * kWidth),
                              packs * kWidth,
                              static_cast<int>(packs / threads),
                              static_cast<int>(packs % threads),
                              static_cast<int>(slices.length % kWidth),
                              fold};
    launch_reduction<kernel, Value, kReduceThreads, kResidentBlocks>(stream, grid, self);
  }
};

template <class Fold>
void reduce_whole(const Stream& stream, const Fold& fold, const Slices& slices,
                  const typename Fold::Element* source) {
  const Positions& elements = slices.elements;
  const bool is_packed =
      is_aligned(source, 16) &&
      (elements.cols >= slices.length || (elements.cols | elements.stride) % kFoldWidth<Fold> == 0);
  if (is_packed) return WholeReduction<Fold, true>::run(stream, fold, slices, source);
  WholeReduction<Fold, false>::run(stream, fold, slices, source);
}

}  // namespace wl
