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

// One lane's view of a row's contest, which is settled from the top bit down.
struct Contest {
  int needed;  // winners that the row still lacks
  ItemSet winners = 0, undecided = ~0u;

  // Two bits split the undecided keys into four classes. The best classes win as long as they fit whole, and
  // the next one stays undecided.
  template <int lanes>
  WL_DEVICE void settle(ItemSet high_bit, ItemSet low_bit) {
    const ItemSet one = undecided & ~(high_bit | low_bit);
    const ItemSet two = undecided & ~high_bit;
    const ItemSet three = undecided & ~(high_bit & low_bit);
    static_assert(lanes * kKeysPerLane < 1024, "three counts share one word");
    const int counts = warp_reduce<lanes>(__popc(one) + (__popc(two) << 10) + (__popc(three) << 20));
    const int in_one = counts & 1023, in_two = counts >> 10 & 1023, in_three = counts >> 20;
    const bool two_fit = in_two <= needed;
    const int in_next = two_fit ? in_three : in_one;
    const bool next_fits = in_next <= needed;
    const ItemSet next = two_fit ? three : one;
    const ItemSet won = next_fits ? next : two_fit ? two : 0;
    const ItemSet reached = !next_fits ? next : two_fit ? undecided : two;
    needed -= next_fits ? in_next : two_fit ? in_two : 0;
    winners |= won;
    undecided = reached ^ won;
  }
};

template <int lanes>
WL_DEVICE void short_rows_kernel(const Selection& selection) {
  const int64_t row = int64_t{blockIdx.x} * (kShortThreads / lanes) + threadIdx.x / lanes;
  const Strip<lanes, kKeysPerLane> strip(selection, row);
  Contest contest = {.needed = row < selection.scores.rows ? selection.k : 0};
  bool settled = false;
#pragma unroll 1
  for (int byte = 3; byte >= 0 && !settled; --byte) {
    ItemSet planes[8];
    slice_byte(strip.keys, byte, planes);
    WL_UNROLL
    for (int bit = 7; bit > 0; bit -= 4) {
      contest.settle<lanes>(planes[bit], planes[bit - 1]);
      contest.settle<lanes>(planes[bit - 2], planes[bit - 3]);
      settled = __all_sync(kAllLanes, contest.needed == 0);
      if (settled) break;
    }
  }
  // Keys still undecided agree in every bit.
  if (!settled) contest.winners |= strip.first_of(contest.undecided, contest.needed);
  strip.write(contest.winners);
}

template <int lanes>
void select_short_rows(const Stream& stream, const Selection& selection) {
  const int64_t blocks = ceil_div(selection.scores.rows, kShortThreads / lanes);
  launch<short_rows_kernel<lanes>, kShortThreads>(stream, {blocks}, selection);
}

}  // namespace wl
