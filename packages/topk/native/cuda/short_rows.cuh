// A bit-sliced radix select for short rows, with a few lanes per row and 32 keys per lane. Each lane
// transposes its keys into bit planes: words that hold the same bit of all 32 keys. One AND and one
// population count then process that bit for all of the lane's keys.
#pragma once

#include <warpline/launch.cuh>

#include "register_tile.cuh"

namespace wl {

inline constexpr int kKeysPerLane = 32, kShortThreads = 128;

// Bit i of planes[b] becomes bit b of the given byte of keys[i].
WL_DEVICE void to_bit_planes(const uint32_t (&keys)[kKeysPerLane], int byte, ItemMask (&planes)[8]) {
  const unsigned of_both = 0x40 + 0x11 * byte;
  WL_UNROLL
  for (int word = 0; word < 8; ++word) {
    planes[word] = __byte_perm(__byte_perm(keys[word], keys[word + 8], of_both),
                               __byte_perm(keys[word + 16], keys[word + 24], of_both), 0x5410);
  }
  // Transposes four 8 × 8 bit matrices, by swapping off-diagonal blocks of halving size.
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

// One lane's state in a row's radix select, which runs from the most significant bit down.
struct RadixSelect {
  int needed;  // how many more winners the row needs
  ItemMask winners = 0, undecided = ~0u;

  // Two bits split the undecided keys into four buckets. The best buckets win as long as all of their keys
  // are needed, the next bucket stays undecided, and the rest lose.
  template <int lanes>
  WL_DEVICE void narrow(ItemMask high_bit, ItemMask low_bit) {
    const ItemMask one = undecided & ~(high_bit | low_bit);
    const ItemMask two = undecided & ~high_bit;
    const ItemMask three = undecided & ~(high_bit & low_bit);
    static_assert(lanes * kKeysPerLane < 1024, "three counts share one word");
    const int counts = warp_reduce<lanes>(__popc(one) + (__popc(two) << 10) + (__popc(three) << 20));
    const int in_one = counts & 1023, in_two = counts >> 10 & 1023, in_three = counts >> 20;
    const bool two_fit = in_two <= needed;
    const int in_next = two_fit ? in_three : in_one;
    const bool next_fits = in_next <= needed;
    const ItemMask next = two_fit ? three : one;
    const ItemMask won = next_fits ? next : two_fit ? two : 0;
    const ItemMask reached = !next_fits ? next : two_fit ? undecided : two;
    needed -= next_fits ? in_next : two_fit ? in_two : 0;
    winners |= won;
    undecided = reached ^ won;
  }
};

template <int lanes>
WL_DEVICE void short_rows_kernel(const Selection& selection) {
  const int64_t row = int64_t{blockIdx.x} * (kShortThreads / lanes) + threadIdx.x / lanes;
  const RegisterTile<lanes, kKeysPerLane> tile(selection, row);
  RadixSelect select = {.needed = row < selection.scores.rows ? selection.k : 0};
  bool done = false;
  WL_NO_UNROLL
  for (int byte = 3; byte >= 0 && !done; --byte) {
    ItemMask planes[8];
    to_bit_planes(tile.keys, byte, planes);
    WL_UNROLL
    for (int bit = 7; bit > 0; bit -= 4) {
      select.narrow<lanes>(planes[bit], planes[bit - 1]);
      select.narrow<lanes>(planes[bit - 2], planes[bit - 3]);
      done = __all_sync(kAllLanes, select.needed == 0);
      if (done) break;
    }
  }
  // The keys that are still undecided are equal, so the lowest indices win.
  if (!done) select.winners |= tile.first_n(select.undecided, select.needed);
  tile.write(select.winners);
}

template <int lanes>
void select_short_rows(const Stream& stream, const Selection& selection) {
  const int64_t blocks = ceil_div(selection.scores.rows, kShortThreads / lanes);
  launch<short_rows_kernel<lanes>, kShortThreads>(stream, {blocks}, selection);
}

}  // namespace wl
