// A bit-sliced radix select for short rows, with a few lanes per row and 32 keys per lane. Each lane
// transposes its keys into bit planes: words that hold the same bit of all 32 keys. One AND and one
// population count then process that bit for all of the lane's keys.
#pragma once

#include <warpline/launch.cuh>

#include "row_tile.cuh"

namespace wl {

inline constexpr int kKeysPerLane = 32, kShortThreads = 128, kSortedPerLane = 8;

// The bits of `a` where the mask is set, and of `b` elsewhere. The compiler would split this instruction in
// two.
WL_DEVICE uint32_t merge_bits(uint32_t a, uint32_t b, uint32_t mask) {
#ifdef WL_DEVICE_PASS
  asm("lop3.b32 %0, %0, %1, %2, 0xe4;" : "+r"(a) : "r"(b), "r"(mask));
  return a;
#else
  return (a & mask) | (b & ~mask);
#endif
}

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
      const uint32_t upper = planes[word], lower = planes[word + size];
      planes[word] = merge_bits(upper, lower << size, low_bits);
      planes[word + size] = merge_bits(upper >> size, lower, low_bits);
    }
  }
}

// One lane's state in a row's radix select, which runs from the most significant bit down.
struct RadixSelect {
  int needed;  // how many more winners the row needs
  ItemMask undecided, winners = 0;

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
WL_DEVICE ItemMask radix_select(const KeyTile<lanes, kKeysPerLane>& tile, int k) {
  RadixSelect select = {k, tile.valid};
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
  return select.winners;
}

// A score that at least k of the row's scores reach, and usually few more, for k up to twice the lanes. Each
// lane splits its scores into four groups and offers two of the groups' maxima. The bound is the k-th best
// offer.
template <int lanes>
WL_DEVICE float bound_of_few(const float (&scores)[kKeysPerLane], int k) {
  float best[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
  WL_UNROLL
  for (int item = 0; item < kKeysPerLane; ++item) best[item % 4] = better_of(best[item % 4], scores[item]);
  const float left = fmaxf(best[0], best[1]), right = fmaxf(best[2], best[3]);
  const float runner_up = fmaxf(fminf(best[0], best[1]), fminf(best[2], best[3]));
  const float first = fmaxf(left, right), second = fmaxf(fminf(left, right), runner_up);
  // Counting in floats leaves the integer units, which limit this kernel, to the comparisons.
  float reach_first = 1, reach_second = 2;
  WL_UNROLL
  for (int mask = 1; mask < lanes; ++mask) {
    for (const float other : {shuffle_xor(first, mask), shuffle_xor(second, mask)}) {
      reach_first += other >= first ? 1.0f : 0.0f;
      reach_second += other >= second ? 1.0f : 0.0f;
    }
  }
  const float own = reach_first >= k ? first : reach_second >= k ? second : -INFINITY;
  return warp_reduce<lanes>(own, [](float a, float b) { return fmaxf(a, b); });
}

// The items whose scores are less than the bound, which NaN is not.
WL_DEVICE ItemMask less_than(const float (&scores)[kKeysPerLane], float bound) {
  ItemMask found = 0;
  WL_UNROLL
  for (int item = kKeysPerLane - 1; item >= 0; --item) {
#ifdef WL_DEVICE_PASS
    // The sign of the difference. On a GPU it is clear for NaN, and written this way, for zeros of either
    // sign.
    found = __funnelshift_l(__float_as_uint(__fadd_rn(scores[item], __fsub_rn(0.0f, bound))), found, 1);
#else
    found = found << 1 | (scores[item] < bound);
#endif
  }
  return found;
}

template <int lanes, bool sorted>
WL_DEVICE void short_rows_kernel(const PreviousKernel& previous, const Selection& selection) {
  previous.wait(selection);
  const int64_t row = int64_t{blockIdx.x} * (kShortThreads / lanes) + threadIdx.x / lanes;
  const int k = row < selection.scores.rows ? selection.k : 0;
  RowTile<lanes, kKeysPerLane, sorted> tile(selection, row, 0, lanes * kKeysPerLane);
  if constexpr (sorted) {
    // The sort can drop a few losers for less than the radix select costs.
    constexpr int kCapacity = kSortedPerLane * lanes;
    __shared__ uint64_t lists[kShortThreads / lanes][kCapacity + 1];
    ItemMask candidates = 0;
    bool has_few = selection.k <= 2 * lanes && !selection.mask.data;
    if (has_few) {
      candidates = tile.valid & ~less_than(tile.scores, bound_of_few<lanes>(tile.scores, k));
      has_few = __all_sync(kAllLanes, warp_reduce<lanes>(__popc(candidates)) <= kCapacity);
    }
    if (!has_few) {
      tile.find_keys();
      candidates = radix_select(tile, k);
    }
    tile.write_sorted(candidates, lists[threadIdx.x / lanes]);
  } else {
    tile.write(radix_select(tile, k));
  }
}

template <int lanes>
void select_short_rows(const Stream& stream, const Selection& selection) {
  const Grid grid = {ceil_div(selection.scores.rows, kShortThreads / lanes)};
  if (selection.sorted && selection.k <= kSortedPerLane * lanes) {
    return launch<short_rows_kernel<lanes, true>, kShortThreads>(stream, grid, PreviousKernel{}, selection);
  }
  select_then_sort(stream, selection, [&](const Selection& unsorted) {
    launch<short_rows_kernel<lanes, false>, kShortThreads>(stream, grid, PreviousKernel{}, unsorted);
  });
}

}  // namespace wl
