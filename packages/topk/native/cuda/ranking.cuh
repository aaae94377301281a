// Sorts the winners in place with a bitonic network. Every exchange moves the better one forward, so the
// padding that makes k a power of two never moves and needs no memory.
#pragma once

#include <warpline/parallel.h>

#include <bit>

#include "../selection.h"

namespace wl {

inline constexpr int kRankThreads = 512, kMostSlotsPerBlock = 4096;

struct SlotPair {
  int64_t first, second;
};

// A merge of `size` slots starts by mirroring its halves, and goes on at ever shorter distances.
WL_HD SlotPair pair_at(int64_t pair, int64_t distance, int64_t size) {
  const int64_t first = 2 * pair - (pair & (distance - 1));
  return {first, 2 * distance == size ? first ^ (size - 1) : first + distance};
}

// The rows laid end to end, each padded to 2^width_bits slots.
struct Slots : Ranking {
  int width_bits;

  WL_HD int64_t row_of(int64_t slot) const { return slot >> width_bits; }
  WL_HD int64_t place_of(int64_t slot) const { return slot - (row_of(slot) << width_bits); }
  WL_HD bool is_used(int64_t slot) const {
    return row_of(slot) < indices.rows && place_of(slot) < indices.cols;
  }
  WL_HD int32_t& index(int64_t slot) const { return indices(row_of(slot), place_of(slot)); }

  WL_HD uint64_t standing(int64_t slot) const {
    return is_used(slot) ? standing_of(scores(row_of(slot), index(slot)), index(slot)) : UINT64_MAX;
  }
};

// One step between slots too far apart for a block.
struct ExchangeFar : Slots {
  int64_t distance, size;

  WL_HD void operator()(int64_t pair) const {
    const auto [first, second] = pair_at(pair, distance, size);
    if (standing(first) <= standing(second)) return;
    const int32_t displaced = index(first);
    index(first) = index(second);
    index(second) = displaced;
  }
};

// The steps that stay within a block's `count` slots, of the merges from `first_size` to `last_size`.
WL_DEVICE void exchange_near_kernel(const Slots& slots, int count, int64_t first_size, int64_t last_size) {
  __shared__ uint64_t standings[kMostSlotsPerBlock];
  const int64_t start = int64_t{blockIdx.x} * count;
  for (int slot = threadIdx.x; slot < count; slot += kRankThreads)
    standings[slot] = slots.standing(start + slot);
  __syncthreads();
  for (int64_t size = first_size; size <= last_size; size *= 2) {
    for (int distance = smaller<int64_t>(size, count) / 2; distance > 0; distance /= 2) {
      for (int pair = threadIdx.x; pair < count / 2; pair += kRankThreads) {
        const auto [first, second] = pair_at(pair, distance, size);
        const uint64_t front = standings[first], back = standings[second];
        standings[first] = smaller(front, back);
        standings[second] = larger(front, back);
      }
      __syncthreads();
    }
  }
  const bool writes_values = slots.values.data && last_size >> slots.width_bits == 1;
  for (int64_t slot = start + threadIdx.x; slot < start + count; slot += kRankThreads) {
    if (!slots.is_used(slot)) continue;
    const int64_t row = slots.row_of(slot);
    const int32_t index = static_cast<int32_t>(standings[slot - start]);
    slots.index(slot) = index;
    if (writes_values) slots.values(row, slots.place_of(slot)) = slots.scores(row, index);
  }
}

inline void rank_on_gpu(const Stream& stream, const Ranking& ranking) {
  const Slots slots = {ranking, static_cast<int>(std::bit_width<uint64_t>(ranking.indices.cols - 1))};
  const int64_t width = int64_t{1} << slots.width_bits, total = ranking.indices.rows * width;
  const int64_t fewest = smaller<int64_t>(std::bit_ceil<uint64_t>(total), 2 * kRankThreads);
  const int count = larger(fewest, smaller<int64_t>(width, kMostSlotsPerBlock));
  const Grid grid = {ceil_div(total, count)};
  launch<exchange_near_kernel, kRankThreads>(stream, grid, slots, count, int64_t{2},
                                             smaller<int64_t>(width, count));
  for (int64_t size = 2 * count; size <= width; size *= 2) {
    for (int64_t distance = size / 2; distance >= count; distance /= 2) {
      parallel_for(stream, total / 2, ExchangeFar{slots, distance, size});
    }
    launch<exchange_near_kernel, kRankThreads>(stream, grid, slots, count, size, size);
  }
}

}  // namespace wl
