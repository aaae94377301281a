// Reductions on the CPU. Long slices are cut into parts, whose bounds do not depend on the number of threads.
#include <algorithm>
#include <vector>

#include "folds.h"

namespace wl {
namespace {

constexpr int64_t kElementsPerTask = 1 << 15, kMaxParts = 256;
// Independent sums, which the compiler keeps in vector registers.
constexpr int kLanes = 32;
// Neighbouring slices that are reduced together when the axis is not the last.
constexpr int kTileSlices = 256;

template <class Fold>
struct CpuReduction {
  using Element = typename Fold::Element;
  using Term = typename Fold::Term;
  using Value = typename Fold::Value;

  Fold fold;
  Slices slices;
  const Element* source;

  Element first_of(const Element* slice) const { return Fold::kUsesFirst ? *slice : Element{}; }

  // At most kElementsPerTask neighbouring elements.
  Term sum_run(const Element* elements, int count, Element first) const {
    Term total{};
    int at = 0;
    if (count >= kLanes) {
      Term lanes[kLanes] = {};
      for (; at + kLanes <= count; at += kLanes) {
        for (int lane = 0; lane < kLanes; ++lane)
          lanes[lane] = add<Fold>(lanes[lane], fold.term(elements[at + lane], first));
      }
      for (int half = kLanes / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; ++lane) lanes[lane] = add<Fold>(lanes[lane], lanes[lane + half]);
      }
      total = lanes[0];
    }
    for (; at < count; ++at) total = add<Fold>(total, fold.term(elements[at], first));
    return total;
  }

  // A view is copied a piece at a time, so that it is added in the same order as a contiguous tensor.
  Value sum_along(const Element* slice, int64_t begin, int64_t end) const {
    constexpr int kPiece = 2048;
    Element packed[kPiece];
    const bool is_one_run = slices.elements.cols >= slices.length;
    Value total{};
    for (; begin < end; begin += kPiece) {
      const int count = smaller<int64_t>(kPiece, end - begin);
      if (!is_one_run) {
        slices.elements.each_run(begin, begin + count, [&](int64_t index, int64_t offset, int64_t length) {
          std::copy_n(slice + offset, length, packed + (index - begin));
        });
      }
      total = add<Fold>(total, sum_run(is_one_run ? slice + begin : packed, count, first_of(slice)));
    }
    return total;
  }

  // Neighbouring slices are neighbours in memory, so the loop over them is the inner one.
  void sum_across(const Element* slice, int count, int64_t begin, int64_t end, Value* totals) const {
    Value sums[kTileSlices];
    std::fill_n(sums, count, Value{});
    for (int64_t index = begin; index < end; ++index) {
      const Element* elements = slice + index * slices.elements.stride;
      for (int at = 0; at < count; ++at)
        sums[at] = add<Fold>(sums[at], fold.term(elements[at], first_of(slice + at)));
    }
    std::copy_n(sums, count, totals);
  }

  // Sums the elements from `begin` to `end` of some slices.
  WL_VECTORIZED void sum_tile(int64_t first, int count, int64_t begin, int64_t end, Value* totals) const {
    if (slices.groups.cols == 1 && slices.elements.cols >= slices.length && slices.length < kLanes) {
      for (int at = 0; at < count; ++at) {
        const Element* slice = source + (first + at) * slices.groups.stride;
        totals[at] = add<Fold>(Value{}, sum_run(slice + begin, end - begin, first_of(slice)));
      }
      return;
    }
    for (int at = 0, run = 1; at < count; at += run) {
      const Element* slice = source + slices.start_of(first + at);
      if (slices.groups.cols == 1) {
        totals[at] = sum_along(slice, begin, end);
        continue;
      }
      const int64_t within = slices.groups(first + at).col;
      run = std::min<int64_t>(
          {count - at, slices.groups.cols - within, slices.inner.cols - slices.inner(within).col});
      sum_across(slice, run, begin, end, totals + at);
    }
  }

  void finish(int64_t slice, const Value& total) const {
    fold.finish(fold.results.place_of(slice), total, first_of(source + slices.start_of(slice)));
  }

  void run(const Stream& stream) const {
    const int64_t length = larger<int64_t>(slices.length, 1);
    const int64_t wanted = larger(slices.groups.cols, kElementsPerTask / length);
    const int64_t tile = std::min<int64_t>({wanted, kTileSlices, slices.count}),
                  tiles = ceil_div(slices.count, tile);
    const int64_t parts = smaller(ceil_div(length * tile, kElementsPerTask), ceil_div(kMaxParts, tiles));
    const int64_t part_length = ceil_div(length, parts);
    std::vector<Value> partials(parts > 1 ? parts * slices.count : 0);
    stream.on_threads(tiles * parts, [&](int64_t task) {
      const int64_t first = task % tiles * tile, part = task / tiles,
                    count = smaller(tile, slices.count - first);
      Value totals[kTileSlices];
      sum_tile(first, count, part * part_length, smaller(slices.length, (part + 1) * part_length),
               parts > 1 ? &partials[part * slices.count + first] : totals);
      for (int at = 0; parts == 1 && at < count; ++at) finish(first + at, totals[at]);
    });
    for (int64_t slice = 0; parts > 1 && slice < slices.count; ++slice) {
      Value total{};
      for (int64_t part = 0; part < parts; ++part)
        total = add<Fold>(total, partials[part * slices.count + slice]);
      finish(slice, total);
    }
  }
};

}  // namespace

void reduce_on_cpu(const Stream& stream, const Reduce& arguments) {
  with_fold(arguments, [&]<class Fold>(const Fold& fold) {
    const auto* source = reinterpret_cast<const typename Fold::Element*>(arguments.source.data);
    CpuReduction<Fold>{fold, Slices::of(arguments), source}.run(stream);
  });
}

}  // namespace wl
