// Sorting the winners. A block sorts in shared memory with a merge sort. Longer lists are sorted in place by
// a bitonic network over such blocks. Every compare-exchange puts the better element first, so the padding
// that rounds k up to a power of two never moves and needs no memory.
#pragma once

#include <warpline/parallel.h>

#include <algorithm>
#include <bit>

#include "../selection.h"

namespace wl {

inline constexpr int kSortThreads = 512, kMaxSlotsPerBlock = 2048, kCountedRun = 64;

WL_DEVICE int count_smaller(const uint64_t* keys, int count, uint64_t key) {
  int found = 0;
#pragma unroll 4
  for (int slot = 0; slot < count; ++slot) found += keys[slot] < key;
  return found;
}

// Writes `outputs` slots from `slot` on, of the merge of two neighbouring sorted runs. A binary search finds
// how many of the earlier outputs come from each run (the merge path).
WL_DEVICE void merge_part(const uint64_t* source, uint64_t* target, int count, int run, int slot,
                          int outputs) {
  const int start = slot & -2 * run, middle = smaller(start + run, count), end = smaller(middle + run, count);
  int left = larger(start, slot + middle - end), last_left = smaller(slot, middle);
  WL_NO_UNROLL
  while (left < last_left) {
    const int probe = (left + last_left) >> 1;
    if (source[probe] < source[slot + middle - 1 - probe]) {
      left = probe + 1;
    } else {
      last_left = probe;
    }
  }
  int right = slot + middle - left;
  WL_NO_UNROLL
  for (const int stop = smaller(slot + outputs, count); slot < stop; ++slot) {
    const uint64_t of_left = left < middle ? source[left] : UINT64_MAX;
    const uint64_t of_right = right < end ? source[right] : UINT64_MAX;
    target[slot] = smaller(of_left, of_right);
    left += of_left < of_right;
    right += of_left >= of_right;
  }
}

// Sorts `count` distinct keys in runs of `width`, which is a power of two or else `count`. Short runs are
// sorted by counting, and then merged. Returns whichever of the two arrays holds the result. It begins and
// ends with a barrier.
WL_DEVICE const uint64_t* sort_in_block(uint64_t* keys, uint64_t* spare, int count, int width) {
  const int threads = blockDim.x;
  int per_thread = 1;
  while (per_thread * threads < count) per_thread *= 2;
  const int longest = count <= kCountedRun ? kCountedRun : larger(kCountedRun / 2 / per_thread, per_thread);
  const int counted = width < smaller(count, longest) ? width : longest;
  __syncthreads();
  WL_NO_UNROLL
  for (int slot = threadIdx.x; slot < count; slot += threads) {
    const int start = slot & -counted;
    spare[start + count_smaller(keys + start, smaller(counted, count - start), keys[slot])] = keys[slot];
  }
  __syncthreads();
  uint64_t *source = spare, *target = keys;
  for (int run = counted; run < width; run *= 2) {
    const int slot = threadIdx.x * per_thread;
    if (slot < count) merge_part(source, target, count, run, slot, per_thread);
    __syncthreads();
    uint64_t* const merged = target;
    target = source;
    source = merged;
  }
  return source;
}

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

  // Padding sorts last, and keeps its order.
  WL_HD uint64_t sort_key(int64_t slot) const {
    return is_used(slot) ? sort_key_of(scores(row_of(slot), index(slot)), index(slot))
                         : UINT64_MAX - (~slot & INT32_MAX);
  }
};

// One compare-exchange step in global memory, for pairs that are too far apart for one block.
struct GlobalExchange : Slots {
  int64_t distance, size;

  WL_HD void operator()(int64_t pair) const {
    const auto [first, second] = pair_at(pair, distance, size);
    if (!is_used(second) || sort_key(first) <= sort_key(second)) return;
    const int32_t displaced = index(first);
    index(first) = index(second);
    index(second) = displaced;
  }
};

// Sorts each row's part of a block's `count` slots.
WL_DEVICE void sort_slots_kernel(const Slots& slots, int count, bool is_last) {
  __shared__ uint64_t keys[2][kMaxSlotsPerBlock];
  const int64_t start = int64_t{blockIdx.x} * count;
  for (int slot = threadIdx.x; slot < count; slot += kSortThreads)
    keys[0][slot] = slots.sort_key(start + slot);
  const int width = smaller<int64_t>(int64_t{1} << slots.width_bits, count);
  const uint64_t* sorted = sort_in_block(keys[0], keys[1], count, width);
  for (int64_t slot = start + threadIdx.x; slot < start + count; slot += kSortThreads) {
    if (!slots.is_used(slot)) continue;
    const int64_t row = slots.row_of(slot);
    const int32_t index = static_cast<int32_t>(sorted[slot - start]);
    slots.index(slot) = index;
    if (is_last && slots.values.data) slots.values(row, slots.position_of(slot)) = slots.scores(row, index);
  }
}

inline void sort_on_gpu(const Stream& stream, const WinnerSort& sort) {
  const Slots slots = {sort, static_cast<int>(std::bit_width<uint64_t>(sort.indices.cols - 1))};
  const int64_t width = int64_t{1} << slots.width_bits, total = sort.indices.rows * width;
  const int count = std::clamp<int64_t>(width, kSortThreads, kMaxSlotsPerBlock);
  for (int64_t size = count; size <= larger<int64_t>(width, count); size *= 2) {
    for (int64_t distance = size / 2; distance >= count; distance /= 2) {
      parallel_for(stream, total / 2, GlobalExchange{slots, distance, size});
    }
    launch<sort_slots_kernel, kSortThreads>(stream, {ceil_div(total, count)}, slots, count, size >= width);
  }
}

// For a kernel that cannot sort this many winners itself.
template <class Select>
void select_then_sort(const Stream& stream, const Selection& selection, const Select& select) {
  if (!selection.sorted) return select(selection);
  const Selection unsorted = selection.before_sort();
  select(unsorted);
  sort_on_gpu(stream, {selection.scores, unsorted.indices, selection.values});
}

}  // namespace wl
