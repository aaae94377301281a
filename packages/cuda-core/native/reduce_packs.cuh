// What the reduction kernels share.
#pragma once

#include <warpline/collectives.cuh>
#include <warpline/launch.cuh>

#include "folds.h"

namespace wl {

inline constexpr int kReduceThreads = 512;

template <class Fold>
inline constexpr int kFoldWidth = 16 / sizeof(typename Fold::Element);

template <class Fold>
using CombineOf = std::conditional_t<Fold::kKeepsGreatest, Max, Add>;

// A chain of these takes fewer instructions than the products that the compiler would turn it into.
template <class T>
WL_DEVICE void advance_bytes(T*& pointer, int64_t bytes) {
  pointer = reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
  compute_now(pointer);
}

template <class Fold, int width>
WL_DEVICE void add_elements(const Fold& fold, typename Fold::Value& sum,
                            const typename Fold::Element (&elements)[width], typename Fold::Element first) {
  // Two chains of additions take half as long as one.
  typename Fold::Term halves[2];
  WL_UNROLL
  for (int at = 0; at < width; ++at) {
    const auto term = fold.term(elements[at], first);
    halves[at % 2] = at < 2 ? term : add<Fold>(halves[at % 2], term);
  }
  sum = add<Fold>(sum, width == 1 ? halves[0] : add<Fold>(halves[0], halves[1]));
}

// Adds a pack of `width` elements, in whatever form it was loaded.
template <int width, class Fold, class Loaded>
WL_DEVICE void add_pack(const Fold& fold, typename Fold::Value& sum, const Loaded& loaded,
                        typename Fold::Element first) {
  const auto pack = bit_cast<Pack<typename Fold::Element, width>>(loaded);
  add_elements(fold, sum, pack.values, first);
}

}  // namespace wl
