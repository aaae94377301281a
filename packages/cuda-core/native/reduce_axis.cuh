// The kernel for many results. The threads that share a slice are its lanes, and take its elements in turn:
// one at a time, or in packs of 16 bytes where the layout allows it.
#pragma once

#include "reduce_plan.cuh"

namespace wl {

template <class Fold, int width>
struct AxisReduction {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;
  using Loaded = PackedWords<Element, width>;
  static constexpr int kLoads = width > 1 ? 4 : 8, kResidentBlocks = sizeof(Value) > 8 ? 2 : 3;

  const Element* source;
  // In bytes: from a slice's load to the next, and from a lane's load to its next.
  int64_t spacing, lane_step;
  AxisPlan plan;
  int added_parts;  // in the second of two launches
  bool has_edges;   // whether slices may start or end within a pack
  Value* partials;
  Slices slices;
  Fold fold;

  WL_DEVICE Value sum_loads(const Element* next, int left, Element first) const {
    Value sum{};
    // Long slices of single elements need more loads in flight, and fewer instructions.
    if constexpr (width == 1 && sizeof(Element) <= 4) {
      WL_NO_UNROLL
      for (; left >= 2 * kLoads; left -= 2 * kLoads) {
        Element loaded[2 * kLoads];
        WL_UNROLL
        for (Element& element : loaded) element = *next, advance_bytes(next, lane_step);
        add_elements(fold, sum, loaded, first);
      }
    }
    WL_NO_UNROLL
    for (;; left -= kLoads) {
      Loaded loaded[kLoads];
      // Short slices skip the second half. Within a half, the work on single elements overlaps.
      WL_UNROLL
      for (int item = 0; item < kLoads; ++item) {
        if (item == 4 && left <= 4) break;
        if (item < left) loaded[item] = *reinterpret_cast<const Loaded*>(next);
        advance_bytes(next, lane_step);
      }
      WL_UNROLL
      for (int item = 0; item < kLoads; ++item) {
        if ((width > 1 || item == 4) && item >= left) break;
        if (item < left) add_pack<width>(fold, sum, loaded[item], first);
      }
      if (left <= kLoads) return sum;
    }
  }

  // Four values that are `step` apart, as far as they lie before `end`.
  WL_DEVICE static Value sum_four(const Value* values, int step, int end) {
    const auto at = [&](int item) { return item * step < end ? values[item * step] : Value{}; };
    return add<Fold>(add<Fold>(values[0], at(1)), add<Fold>(at(2), at(3)));
  }

  WL_DEVICE Value sum_parts(int64_t slice, int lane) const {
    const Value* parts = partials + slice * added_parts;
    Value sum{};
    WL_NO_UNROLL
    for (int part = lane; part < added_parts; part += 4 << plan.lane_bits)
      sum = add<Fold>(sum, sum_four(parts + part, 1 << plan.lane_bits, added_parts - part));
    return sum;
  }

  // The first lane of each slice gets the sum of its lanes in this block.
  WL_DEVICE Value sum_lanes(Value sum, bool is_first_lane) const {
    if (sizeof(Value) == 4 && plan.shuffles == 5) {
      sum = warp_reduce(sum, CombineOf<Fold>{});
    } else {
      WL_UNROLL
      for (int bit = 0; bit < 5; ++bit) {
        if (bit >= plan.shuffles) break;
        sum = add<Fold>(sum, shuffle_xor(sum, 1 << bit << plan.lane_shift));
      }
    }
    if (plan.shuffles == plan.lane_bits) return sum;
    __shared__ Value of_thread[kReduceThreads];
    of_thread[threadIdx.x] = sum;
    __syncthreads();
    const int step = 1 << plan.shuffles << plan.lane_shift, end = 1 << plan.lane_bits << plan.lane_shift;
    WL_NO_UNROLL
    for (int other = step; is_first_lane && other < end; other += 4 * step)
      sum = add<Fold>(sum, sum_four(of_thread + threadIdx.x + other, step, end - other));
    return sum;
  }

  WL_DEVICE static void kernel(const PreviousKernel& previous, const AxisReduction& self) {
    const AxisPlan& plan = self.plan;
    if (plan.is_short) ptx::schedule_next_kernel();
    const uint32_t own_lane = threadIdx.x >> plan.lane_shift & ((1 << plan.lane_bits) - 1),
                   lane = (blockIdx.y << plan.lane_bits) + own_lane;
    const uint32_t own_slice =
        plan.lane_shift > 0 ? threadIdx.x & (plan.block_slices - 1) : threadIdx.x >> plan.lane_bits;
    const int64_t slice = uint64_t{blockIdx.x} * plan.block_slices + own_slice;
    const bool exists = slice < self.slices.count;
    const Element* elements = self.source + self.slices.start_of(slice);
    const Element* next = elements;
    int loads = plan.loads_per_lane + (lane < plan.longer_lanes);
    // A lane takes up to one element before the first whole pack, and one after the last.
    bool has_head = false, has_tail = false;
    uint32_t tail = 0;
    if (width > 1 && self.has_edges && exists) {
      const uint32_t head = -reinterpret_cast<uintptr_t>(elements) / sizeof(Element) % width,
                     odd = static_cast<uint32_t>(self.slices.length) % width;
      tail = (odd - head) % width;
      has_head = lane < head, has_tail = lane < tail;
      next += head;
      // The head may take the place of the last pack.
      loads -= head > odd && lane == plan.last_lane;
    }
    if (!exists) loads = 0;
    advance_bytes(next, lane * self.spacing);
    uint8_t* result = gridDim.y > 1
                          ? reinterpret_cast<uint8_t*>(self.partials + slice * gridDim.y + blockIdx.y)
                          : self.fold.results.place_of(slice).address;
    int stores = own_lane == 0 && exists;
    compute_now(loads, result, stores);
    previous.wait(self);

    const Element first = Fold::kUsesFirst && exists ? *elements : Element{};
    const Element before = has_head ? elements[lane] : Element{},
                  after = has_tail ? elements[self.slices.length - tail + lane] : Element{};
    Value sum = width > 1 || self.added_parts == 0 ? self.sum_loads(next, loads, first)
                : exists                           ? self.sum_parts(slice, own_lane)
                                                   : Value{};
    if (width > 1 && self.has_edges) {
      if (has_head) sum = add<Fold>(sum, self.fold.term(before, first));
      if (has_tail) sum = add<Fold>(sum, self.fold.term(after, first));
    }
    sum = self.sum_lanes(sum, stores);
    if (!stores) return;
    if (gridDim.y == 1) return self.fold.finish({slice, result}, sum, first);
    *reinterpret_cast<Value*>(result) = sum;
  }

  // With `added_parts`, it adds up the parts that an earlier launch left. Returns the parts that it leaves.
  static int run(const Stream& stream, const Fold& fold, const Slices& slices, const Element* source,
                 bool has_edges, int added_parts = 0) {
    const AxisWork work{.slices = slices.count,
                        .loads = added_parts > 0 ? added_parts : slices.length / width,
                        .neighbours = added_parts > 0 ? 1 : slices.groups.cols,
                        .load_bytes = sizeof(Loaded),
                        .batch = added_parts > 0 ? 4 : kLoads,
                        .min_lanes = has_edges ? width : 1,
                        .processors = stream.processors(),
                        .resident_threads = kResidentBlocks * kReduceThreads,
                        .may_split = added_parts == 0};
    AxisPlan plan;
    const Grid grid = plan.arrange(work);
    const int64_t spacing = sizeof(Element) * (slices.elements.cols == 1 ? slices.elements.stride : width);
    Value* partials = stream.scratch<Value>(grid.blocks_y > 1 ? grid.blocks_y * slices.count : 0);
    const int64_t lane_step = spacing * (grid.blocks_y << plan.lane_bits);
    const AxisReduction self{source,    spacing,  lane_step, plan, added_parts,
                             has_edges, partials, slices,    fold};
    launch<kernel, kReduceThreads, kResidentBlocks>(stream, grid, PreviousKernel{}, self);
    return grid.blocks_y;
  }
};

// For a great many slices of a few elements, which would not repay the set-up of AxisReduction. A thread
// takes several whole slices, a block apart.
template <class Fold>
struct ShortSlices {
  using Element = typename Fold::Element;
  static constexpr int kThreads = 256, kItems = 4, kRun = 4;
  // Offsets within a block have 32 bits.
  static constexpr int64_t kMaxStep = INT32_MAX / (kItems * kThreads * sizeof(Element));

  const Element* source;
  int64_t count;
  int length, step;  // the step is in bytes
  Fold fold;

  WL_DEVICE static void kernel(const PreviousKernel& previous, const ShortSlices& self) {
    const int64_t first = int64_t{blockIdx.x} * (kItems * kThreads), own = first + threadIdx.x;
    const int last = smaller<int64_t>(self.count - first, kItems * kThreads) - 1, thread = threadIdx.x;
    const Element* elements[kItems];
    // Items past the end repeat the last slice.
    WL_UNROLL
    for (int item = 0; item < kItems; ++item) {
      elements[item] = self.source;
      advance_bytes(elements[item], first * self.step + smaller(thread + item * kThreads, last) * self.step);
    }
    uint8_t* result = self.fold.results.data;
    advance_bytes(result, own * self.fold.results.bytes);
    previous.wait(self);
    Element firsts[kItems];
    typename Fold::Value sums[kItems] = {};
    WL_UNROLL
    for (int item = 0; item < kItems; ++item) firsts[item] = Fold::kUsesFirst ? *elements[item] : Element{};
    WL_NO_UNROLL
    for (int left = self.length;; left -= kRun) {
      WL_UNROLL
      for (int at = 0; at < kRun; ++at) {
        if (at > 0 && at >= left) break;
        WL_UNROLL
        for (int item = 0; item < kItems; ++item)
          sums[item] = add<Fold>(sums[item], self.fold.term(elements[item][at], firsts[item]));
      }
      if (left <= kRun) break;
      WL_UNROLL
      for (const Element*& next : elements) next += kRun;
    }
    WL_UNROLL
    for (int item = 0; item < kItems; ++item) {
      if (thread + item * kThreads > last) break;
      const ResultPlace place{own + item * kThreads, result + item * kThreads * self.fold.results.bytes};
      self.fold.finish(place, sums[item], firsts[item]);
    }
  }

  static void run(const Stream& stream, const Fold& fold, const Slices& slices, const Element* source) {
    const ShortSlices self{source, slices.count, static_cast<int>(slices.length),
                           static_cast<int>(slices.step * sizeof(Element)), fold};
    launch<kernel, kThreads>(stream, {ceil_div(slices.count, kItems * kThreads)}, PreviousKernel{}, self);
  }
};

template <class Fold>
void reduce_axis(const Stream& stream, const Fold& fold, const Slices& slices,
                 const typename Fold::Element* source) {
  constexpr int kWidth = kFoldWidth<Fold>;
  const bool is_run = slices.groups.cols == 1 && slices.elements.cols > 1;
  const bool has_edges = !is_aligned(source, 16) || (slices.length | slices.step) % kWidth != 0;
  const bool is_plain =
      is_run && slices.step <= ShortSlices<Fold>::kMaxStep && fold.results.positions.cols >= slices.count;
  if (is_plain && slices.length < 2 * kWidth && slices.count > 1024 * stream.processors())
    return ShortSlices<Fold>::run(stream, fold, slices, source);
  const int64_t packs = slices.length / kWidth,
                per_processor = slices.length * slices.count / stream.processors();
  const bool repays_edges = packs >= 8 && per_processor > (packs >= 64 ? 1024 : 2048);
  const bool is_packed = is_run && packs > 0 && (!has_edges || repays_edges);
  const int parts = is_packed ? AxisReduction<Fold, kWidth>::run(stream, fold, slices, source, has_edges)
                              : AxisReduction<Fold, 1>::run(stream, fold, slices, source, false);
  if (parts > 1) AxisReduction<Fold, 1>::run(stream, fold, slices, source, false, parts);
}

}  // namespace wl
