// What one GPU thread adds up. The threads that share a slice are its lanes. They take packs of 16 bytes in
// turn, and then the elements left over. That depends on indices alone, so a view gives the same bits as a
// copy of it.
#pragma once

#include <warpline/launch.cuh>

#include <utility>

#include "folds.h"

namespace wl {

// How a slice's elements lie in memory.
enum class SliceAccess {
  vectors,  // side by side, and aligned
  strided,  // a fixed distance apart
  rows,     // in the rows of a view, which only a whole tensor's are
  aligned_rows,
};

template <class Fold>
struct LanePlan {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;
  static constexpr int kWidth = 16 / sizeof(Element);
  using Elements = Pack<Element, kWidth>;

  Positions elements;
  SliceAccess access;
  int lanes, longer_lanes, leftovers;
  int packs_per_lane;  // the longer lanes have one more
  int64_t spacing, first_leftover;

  static SliceAccess access_of(const Slices& slices, const Element* source) {
    const Positions& elements = slices.elements;
    if (elements.cols == 1) return SliceAccess::strided;
    const bool starts_aligned =
        is_aligned(source, 16) && (slices.count == 1 || slices.groups.stride % kWidth == 0);
    if (elements.cols >= slices.length) return starts_aligned ? SliceAccess::vectors : SliceAccess::strided;
    return starts_aligned && (elements.cols | elements.stride) % kWidth == 0 ? SliceAccess::aligned_rows
                                                                             : SliceAccess::rows;
  }

  static LanePlan of(const Slices& slices, const Element* source, int64_t lanes) {
    const Positions& elements = slices.elements;
    const int64_t packs = slices.length / kWidth;
    require(packs / lanes < INT32_MAX, "the axis is too long");
    return {elements,
            access_of(slices, source),
            static_cast<int>(lanes),
            static_cast<int>(packs % lanes),
            static_cast<int>(slices.length % kWidth),
            static_cast<int>(packs / lanes),
            elements.cols == 1 ? elements.stride : 1,
            packs * kWidth};
  }
};

// It is made before the kernel's wait, so that few instructions lie between that wait and the first loads.
template <class Fold>
class SliceLane {
  using Plan = LanePlan<Fold>;
  using Element = typename Fold::Element;
  using Elements = typename Plan::Elements;
  using Value = typename Fold::Value;
  static constexpr int kWidth = Plan::kWidth;
  using Words = PackedWords<Element, kWidth>;

 public:
  WL_DEVICE SliceLane(const Fold& fold, const Plan& plan, int lane)
      : fold_(fold),
        plan_(plan),
        lane_(lane),
        packs_(plan.packs_per_lane + (lane < plan.longer_lanes)),
        first_pack_(lane * kWidth * plan.spacing),
        pack_step_(plan.lanes * kWidth * plan.spacing),
        leftover_(plan.elements.offset(plan.first_leftover + lane)) {
    compute_now(lane_, packs_, first_pack_, pack_step_, leftover_);
  }

  template <bool may_have_rows>
  WL_DEVICE Value sum(const Element* slice, Element first) const {
    Element leftover{};
    if (lane_ < plan_.leftovers) leftover = slice[leftover_];
    Value sum{};
    if (plan_.access == SliceAccess::vectors) {
      sum = sum_packs<4>(first, [&, next = slice + first_pack_]() mutable {
        return *reinterpret_cast<const Words*>(std::exchange(next, next + pack_step_));
      });
    } else if (!may_have_rows || plan_.access == SliceAccess::strided) {
      sum = sum_packs<kScalarPacks>(first, [&, next = slice + first_pack_]() mutable {
        return load_spaced(std::exchange(next, next + pack_step_), plan_.spacing);
      });
    } else if (plan_.access == SliceAccess::aligned_rows) {
      sum = sum_packs<4>(first, [&, index = int64_t{lane_} * kWidth]() mutable {
        const int64_t offset = plan_.elements.offset(std::exchange(index, index + plan_.lanes * kWidth));
        return *reinterpret_cast<const Words*>(slice + offset);
      });
    } else {
      sum = sum_packs < kWidth == 2
                ? 4
                : (kScalarPacks + 1) / 2 > (first, [&, index = int64_t{lane_} * kWidth]() mutable {
                    return load_from_rows(slice, std::exchange(index, index + plan_.lanes * kWidth));
                  });
    }
    if (lane_ < plan_.leftovers) sum = add<Fold>(sum, fold_.term(leftover, first));
    WL_NO_UNROLL
    for (int at = lane_ + plan_.lanes; at < plan_.leftovers; at += plan_.lanes) {
      sum = add<Fold>(sum, fold_.term(slice[plan_.elements.offset(plan_.first_leftover + at)], first));
    }
    return sum;
  }

 private:
  // The packs in flight where each element takes a register.
  static constexpr int kScalarPacks = smaller(16 / kWidth, 4);

  const Fold& fold_;
  const Plan& plan_;
  int lane_, packs_;
  int64_t first_pack_, pack_step_, leftover_;

  WL_DEVICE static Elements load_spaced(const Element* elements, int64_t spacing) {
    Elements pack;
    WL_UNROLL
    for (int at = 0; at < kWidth; ++at) pack.values[at] = elements[at * spacing];
    return pack;
  }

  WL_DEVICE Elements load_from_rows(const Element* slice, int64_t index) const {
    const Positions& positions = plan_.elements;
    const auto [row, col] = positions(index);
    if (col + kWidth <= positions.cols) return load_spaced(slice + row * positions.stride + col, 1);
    Elements pack;
    positions.template each_from<kWidth>({row, col},
                                         [&](int at, int64_t offset) { pack.values[at] = slice[offset]; });
    return pack;
  }

  template <int loads, class Next>
  WL_DEVICE Value sum_packs(Element first, Next next) const {
    Value sum{};
    WL_NO_UNROLL
    for (int left = packs_; left > 0; left -= loads) {
      decltype(next()) loaded[loads];
      WL_UNROLL
      for (int load = 0; load < loads; ++load) {
        if (load < left) loaded[load] = next();
      }
      WL_UNROLL
      for (int load = 0; load < loads; ++load) {
        if (load >= left) break;
        const Elements pack = bit_cast<Elements>(loaded[load]);
        // Two chains of additions take half as long as one.
        typename Fold::Term halves[2];
        WL_UNROLL
        for (int at = 0; at < kWidth; ++at) {
          const auto term = fold_.term(pack.values[at], first);
          halves[at % 2] = at < 2 ? term : add<Fold>(halves[at % 2], term);
        }
        sum = add<Fold>(sum, add<Fold>(halves[0], halves[1]));
      }
    }
    return sum;
  }
};

}  // namespace wl
