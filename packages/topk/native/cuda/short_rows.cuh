// Short rows: a few lanes a row, with 32 keys in each. The keys are turned into bit planes, words that hold
// the same bit of all 32. One AND and one population count then settle that bit for all of a lane's keys.
#pragma once

#include <warpline/launch.cuh>

#include "strip.cuh"

namespace wl {

inline constexpr int kKeysPerLane = 32, kShortThreads = 128;

// Bit i of planes[b] becomes bit b of the given byte of keys[i].
WL_DEVICE void slice_byte(const uint32_t (&keys)[kKeysPerLane], int byte, ItemSet (&planes)[8]) {
  const unsigned of_both = 0x40 + 0x11 * byte;
  WL_UNROLL
  for (int word = 0; word < 8; ++word) {
    planes[word] = __byte_perm(__byte_perm(keys[word], keys[word + 8], of_both),
                               __byte_perm(keys[word + 16], keys[word + 24], of_both), 0x5410);
  }
  // Transposes the four 8 × 8 matrices of bits, by swapping ever smaller corners.
  WL_UNROLL
  for (int size = 4; size > 0; size /= 2) {
    const uint32_t low_bits = 0xffffffffu / ((1 << size) + 1);
    WL_UNROLL
    for (int word = 0; word < 8; ++word) {
      if (word & size) continue;
      const uint32_t differing = (planes[word] >> size ^ planes[word + size]) & low_bits;
      planes[word] ^= differing << size;
      planes[word + size] ^= differing;
    }
  }
}

template <int lanes>
WL_DEVICE void short_rows_kernel(const Selection& selection) {
  const int64_t row = int64_t{blockIdx.x} * (kShortThreads / lanes) + threadIdx.x / lanes;
  const Strip<lanes, kKeysPerLane> strip(selection, row);
  // From the top bit down, the undecided keys with a 0 there either all win, or are all that stay undecided.
  ItemSet winners = 0, undecided = ~0u;
  int needed = row < selection.scores.rows ? selection.k : 0;
  bool settled = false;
#pragma unroll 1
  for (int byte = 3; byte >= 0 && !settled; --byte) {
    ItemSet planes[8];
    slice_byte(strip.keys, byte, planes);
    WL_UNROLL
    for (int bit = 7; bit >= 0; --bit) {
      const ItemSet better = undecided & ~planes[bit];
      const int count = warp_reduce<lanes>(__popc(better));
      const bool all_win = count <= needed;
      winners |= all_win ? better : 0;
      needed -= all_win ? count : 0;
      undecided = all_win ? undecided ^ better : better;
      if (bit % 4 != 0) continue;
      settled = __all_sync(kAllLanes, needed == 0);
      if (settled) break;
    }
  }
  // Keys still undecided agree in every bit.
  if (!settled) winners |= strip.first_of(undecided, needed);
  strip.write(winners);
}

template <int lanes>
void select_short_rows(const Stream& stream, const Selection& selection) {
  const int64_t blocks = ceil_div(selection.scores.rows, kShortThreads / lanes);
  launch<short_rows_kernel<lanes>, kShortThreads>(stream, {blocks}, selection);
}

}  // namespace wl
