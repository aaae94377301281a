// Sorts each row's winners in place with a bitonic sorting network. Every compare-exchange puts the better
// element first, so the padding that rounds k up to a power of two never moves and needs no memory.
#pragma once

#include <warpline/parallel.h>

#include <bit>

#include "../selection.h"

namespace wl {

inline constexpr int kSortThreads = 512, kMaxSlotsPerBlock = 4096;

struct SlotPair {
  int64_t first, second;
};

// The two slots of a compare-exchange. A merge of `size` slots first compares mirrored positions of its two
// halves, and then pairs at halving distances.
WL_HD SlotPair pair_at(int64_t pair, int64_t distance, int64_t size) {
  const int64_t first = 2 * pair - (pair & (distance - 1));
  return {first, 2 * distance == size ? first ^ (size - 1) : first + distance};
}

// All rows as one array of slots, with each row padded to 2^width_bits slots.
struct Slots : WinnerSort {
  int width_bits;

  WL_HD int64_t row_of(int64_t slot) const { return slot >> width_bits; }
  WL_HD int64_t position_of(int64_t slot) const { return slot - (row_of(slot) << width_bits); }
  WL_HD bool is_used(int64_t slot) const {
    return row_of(slot) < indices.rows && position_of(slot) < indices.cols;
  }
  WL_HD int32_t& index(int64_t slot) const { return indices(row_of(slot), position_of(slot)); }

  WL_HD uint64_t sort_key(int64_t slot) const {
    return is_used(slot) ? sort_key_of(scores(row_of(slot), index(slot)), index(slot)) : UINT64_MAX;
  }
};

// One compare-exchange step in global memory, for pairs that are too far apart for one block.
struct GlobalExchange : Slots {
  int64_t distance, size;

  WL_HD void operator()(int64_t pair) const {
    const auto [first, second] = pair_at(pair, distance, size);
    if (sort_key(first) <= sort_key(second)) return;
    const int32_t displaced = index(first);
    index(first) = index(second);
    index(second) = displaced;
  }
};

// For the merges from `first_size` to `last_size`, runs the steps whose pairs lie within a block's `count`
// slots, in shared memory.
WL_DEVICE void block_exchange_kernel(const Slots& slots, int count, int64_t first_size, int64_t last_size) {
  __shared__ uint64_t sort_keys[kMaxSlotsPerBlock];
  const int64_t start = int64_t{blockIdx.x} * count;
  for (int slot = threadIdx.x; slot < count; slot += kSortThreads)
    sort_keys[slot] = slots.sort_key(start + slot);
  __syncthreads();
  for (int64_t size = first_size; size <= last_size; size *= 2) {
    for (int distance = smaller<int64_t>(size, count) / 2; distance > 0; distance /= 2) {
      for (int pair = threadIdx.x; pair < count / 2; pair += kSortThreads) {
        const auto [first, second] = pair_at(pair, distance, size);
        const uint64_t front = sort_keys[first], back = sort_keys[second];
        sort_keys[first] = smaller(front, back);
        sort_keys[second] = larger(front, back);
      }
      __syncthreads();
    }
  }
  const bool writes_values = slots.values.data && last_size >> slots.width_bits == 1;
  for (int64_t slot = start + threadIdx.x; slot < start + count; slot += kSortThreads) {
    if (!slots.is_used(slot)) continue;
    const int64_t row = slots.row_of(slot);
    const int32_t index = static_cast<int32_t>(sort_keys[slot - start]);
    slots.index(slot) = index;
    if (writes_values) slots.values(row, slots.position_of(slot)) = slots.scores(row, index);
  }
}

inline void sort_on_gpu(const Stream& stream, const WinnerSort& sort) {
  const Slots slots = {sort, static_cast<int>(std::bit_width<uint64_t>(sort.indices.cols - 1))};
  const int64_t width = int64_t{1} << slots.width_bits, total = sort.indices.rows * width;
  const int64_t fewest = smaller<int64_t>(std::bit_ceil<uint64_t>(total), 2 * kSortThreads);
  const int count = larger(fewest, smaller<int64_t>(width, kMaxSlotsPerBlock));
  const Grid grid = {ceil_div(total, count)};
  launch<block_exchange_kernel, kSortThreads>(stream, grid, slots, count, int64_t{2},
                                              smaller<int64_t>(width, count));
  for (int64_t size = 2 * count; size <= width; size *= 2) {
    for (int64_t distance = size / 2; distance >= count; distance /= 2) {
      parallel_for(stream, total / 2, GlobalExchange{slots, distance, size});
    }
    launch<block_exchange_kernel, kSortThreads>(stream, grid, slots, count, size, size);
  }
}

}  // namespace wl
