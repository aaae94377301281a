// A warp's copy of a span, which is part of a long row. Whatever the alignment, it stores whole vectors,
// which it shifts together from the source's aligned words. The few elements at each end go one by one.
#pragma once

#include <warpline/collectives.cuh>
#include <warpline/launch.cuh>

#include "pieces.cuh"

namespace replay {

// `ratio` is the size of the target's elements over the source's.
WL_HD constexpr int vectors_per_lane(int ratio) {
  return ratio == 4 ? 8 : 4;
}

// Calls put(address, value) for all `bytes` of the target. Without a source, the values are zeros.
template <int ratio, class Put>
WL_DEVICE void visit_span(const uint8_t* source, bool has_source, uint8_t* target, int bytes,
                          const Converter& converter, const Put& put) {
  using Stored = std::conditional_t<ratio == 2, uint16_t, uint8_t>;
  constexpr int kVector = sizeof(FourWords), kWords = 4 / ratio, kVectors = vectors_per_lane(ratio);
  const auto convert = [&](auto piece) {
    if constexpr (ratio == 1) {
      return piece;
    } else {
      return converter.widen(piece);
    }
  };
  using Element = decltype(convert(Stored{}));
  const int lane = wl::lane_index();
  const int head = wl::smaller<int>((0 - reinterpret_cast<uintptr_t>(target)) % kVector, bytes);
  const uint8_t* body = source + head / ratio;
  const int shift = reinterpret_cast<uintptr_t>(body) % 4;
  // A shifted vector reads a little past its own end, which must still be within the span.
  const int vectors = wl::larger(bytes - head - (-shift & 3) * ratio, 0) / kVector;

  uint32_t words[kVectors + 1][kWords] = {};
  const int loaded = has_source ? vectors - lane : -1;
  const auto* own_words = reinterpret_cast<const uint32_t*>(body - shift) + lane * kWords;
  WL_UNROLL
  for (int item = 0; item <= kVectors; ++item) {
    WL_UNROLL
    for (int word = 0; word < (item < kVectors ? kWords : 1); ++word) {
      if (item * wl::kWarp < loaded + (word == 0 && shift > 0 && vectors > 0))
        words[item][word] = own_words[item * wl::kWarp * kWords + word];
    }
  }
  const unsigned tail = head + vectors * kVector;
  const unsigned edges[2] = {static_cast<unsigned>(lane),
                             static_cast<unsigned>(tail / sizeof(Element) + lane)};
  const bool has_edge[2] = {edges[0] < head / sizeof(Element), edges[1] < bytes / sizeof(Element)};
  Stored at_edge[2] = {};
  WL_UNROLL
  for (int end = 0; end < 2; ++end) {
    if (has_edge[end] && has_source) at_edge[end] = reinterpret_cast<const Stored*>(source)[edges[end]];
  }

  WL_UNROLL
  for (int item = 0; item < kVectors; ++item) {
    if (item > 0 && item % kPiecesInGroup == 0 && item * wl::kWarp >= vectors) break;
    // The word after a vector's own is the first of the next vector.
    const uint32_t last =
        __shfl_sync(wl::kAllLanes, lane == 0 ? words[item + 1][0] : words[item][0], (lane + 1) % wl::kWarp);
    LanePieces shifted;
    WL_UNROLL
    for (int word = 0; word < kWords; ++word) {
      const uint32_t next = word + 1 < kWords ? words[item][word + 1] : last;
      shifted.words[word] = (uint64_t{next} << 32 | words[item][word]) >> 8 * shift;
    }
    using Piece = std::conditional_t<ratio == 4, uint32_t, Elements<uint32_t, kWords>>;
    FourWords vector = convert(shifted.get<Piece>(0));
    // Converting only where it stores would take a branch for each vector.
    wl::compute_now(vector.values[0], vector.values[1], vector.values[2], vector.values[3]);
    if (item * wl::kWarp < vectors - lane)
      put(reinterpret_cast<FourWords*>(target + head) + item * wl::kWarp + lane, vector);
  }
  WL_UNROLL
  for (int end = 0; end < 2; ++end) {
    if (has_edge[end]) put(reinterpret_cast<Element*>(target) + edges[end], convert(at_edge[end]));
  }
}

template <int ratio>
WL_DEVICE void copy_span(const uint8_t* source, bool has_source, uint8_t* target, int bytes,
                         const Converter& converter = {}) {
  visit_span<ratio>(source, has_source, target, bytes, converter,
                    [](auto* address, auto value) { *address = value; });
}

// Whether the copy would change any of this lane's part of the target.
WL_DEVICE bool span_differs(const uint8_t* source, uint8_t* target, int bytes) {
  bool differs = false;
  visit_span<1>(source, true, target, bytes, {},
                [&](auto* address, auto value) { differs |= differ(value, decltype(value)(*address)); });
  return differs;
}

}  // namespace replay
