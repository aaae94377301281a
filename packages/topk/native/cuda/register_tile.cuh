// The register tile that every selection kernel uses to load scores and to write out winners.
#pragma once

#include <warpline/collectives.cuh>

#include "../selection.h"

namespace wl {

// A bit mask over one thread's items: bit i stands for item i.
using ItemMask = uint32_t;

// A contiguous part of one row, held in the registers of `threads` threads: some lanes of a warp, or a whole
// block. Neighbouring lanes hold neighbouring vectors of four columns, so that loads and stores coalesce. All
// threads must make every call together.
template <int threads, int items>
class RegisterTile {
 public:
  static constexpr int kLanes = smaller(threads, kWarp), kVectors = items / 4, kLength = threads * items;

  uint32_t keys[items];

  // Columns past the end of the row, and rows past the last, are padding.
  WL_DEVICE RegisterTile(const Selection& selection, int64_t row, int64_t start = 0)
      : selection_(selection), row_(row) {
    const int warp = threads > kWarp ? warp_index() : 0;
    first_ = start + warp * kWarp * items + lane() * 4;
    length_ = row < selection.scores.rows ? selection.scores.cols - first_ : 0;
    load(selection.scores.row(row), scores_);
    if (selection.boosts) {
      float boosts[items];
      load(selection.boosts, boosts);
      WL_UNROLL
      for (int item = 0; item < items; ++item) keys[item] = key_of(boosted(scores_[item], boosts[item]));
    } else {
      WL_UNROLL
      for (int item = 0; item < items; ++item) keys[item] = key_of(scores_[item]);
    }
  }

  WL_DEVICE bool is_padding() const { return length_ <= 0; }

  // The smallest unsigned difference between one of this thread's keys and `key`. Smaller keys wrap around to
  // large differences.
  WL_DEVICE uint32_t min_distance_from(uint32_t key) const {
    uint32_t gap = kWorstKey;
    WL_UNROLL
    for (const uint32_t own : keys) gap = smaller(gap, own - key);
    return gap;
  }

  WL_DEVICE ItemMask below(uint32_t key) const {
    ItemMask found = 0;
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (keys[item] < key) found |= 1u << item;
    }
    return found;
  }

  WL_DEVICE ItemMask at_most(uint32_t key) const {
    return key == kWorstKey ? ~0u >> (32 - items) : below(key + 1);
  }

  // Keeps the first `quota` items of `set` across the whole tile, in column order. Subtracts the size of the
  // set from `quota`.
  WL_DEVICE ItemMask first_n(ItemMask set, int& quota) const {
    int before[kVectors];
    const int total = count_before(set, before);
    // Finds this thread's last vector that starts within the quota, and how much of the quota is left there.
    int last = -1, room = 0;
    WL_UNROLL
    for (int vec = 0; vec < kVectors; ++vec) {
      if (before[vec] >= quota) continue;
      last = vec;
      room = quota - before[vec];
    }
    ItemMask late = last < 0 ? set : set & ~0u << 4 * last;
    const ItemMask in_last = 0xfu << 4 * larger(last, 0);
    WL_UNROLL
    for (int place = 0; place < 4; ++place) {
      if (place < room) late &= (late - 1) | ~in_last;
    }
    quota -= total;
    return set ^ late;
  }

  // Writes the outputs. `listed` is the number of winners before this tile, and the result includes this
  // tile's.
  WL_DEVICE int write(ItemMask winners, int listed = 0) const {
    if (selection_.mask.data) write_mask(winners);
    if (selection_.kept.data) write_kept(winners);
    if (!selection_.indices.data && !selection_.values.data) return 0;
    return write_list(is_padding() ? 0 : winners, listed);
  }

 private:
  const Selection& selection_;
  int64_t row_, first_;
  int length_;  // columns from this thread's first to the end of the row
  float scores_[items];

  static WL_DEVICE int lane() { return threadIdx.x % kLanes; }
  static WL_DEVICE int offset_of(int item) { return item / 4 * kLanes * 4 + item % 4; }

  // Whether each of this thread's vectors is either one aligned access or entirely padding.
  template <class T>
  WL_DEVICE bool is_vectorizable(const T* first) const {
    return is_aligned(first, 4 * sizeof(T)) && (length_ % 4 == 0 || offset_of(items - 1) < length_);
  }

  WL_DEVICE void load(const float* row, float (&target)[items]) const {
    const float* source = row + first_;
    if (is_vectorizable(source)) {
      WL_UNROLL
      for (int item = 0; item < items; item += 4) {
        float4 vec = {kNaN, kNaN, kNaN, kNaN};
        if (offset_of(item) < length_) vec = *reinterpret_cast<const float4*>(source + offset_of(item));
        memcpy(target + item, &vec, sizeof vec);
      }
      return;
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      target[item] = offset_of(item) < length_ ? source[offset_of(item)] : kNaN;
    }
  }

  WL_DEVICE void write_mask(ItemMask winners) const {
    uint8_t* target = selection_.mask.row(row_) + first_;
    if (is_vectorizable(target)) {
      WL_UNROLL
      for (int item = 0; item < items; item += 4) {
        const uint32_t one_byte_each = (winners >> item & 0xf) * 0x00204081u & 0x01010101u;
        if (offset_of(item) < length_) *reinterpret_cast<uint32_t*>(target + offset_of(item)) = one_byte_each;
      }
      return;
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (offset_of(item) < length_) target[offset_of(item)] = winners >> item & 1;
    }
  }

  WL_DEVICE void write_kept(ItemMask winners) const {
    float* target = selection_.kept.row(row_) + first_;
    // A whole block has few registers per thread, so it reloads the scores instead of keeping them.
    float kept[items];
    if constexpr (threads > kWarp) {
      load(selection_.scores.row(row_), kept);
    } else {
      memcpy(kept, scores_, sizeof kept);
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) kept[item] = kept_value(kept[item], winners & 1u << item);
    if (is_vectorizable(target)) {
      WL_UNROLL
      for (int item = 0; item < items; item += 4) {
        const float4 vec = {kept[item], kept[item + 1], kept[item + 2], kept[item + 3]};
        if (offset_of(item) < length_) *reinterpret_cast<float4*>(target + offset_of(item)) = vec;
      }
      return;
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (offset_of(item) < length_) target[offset_of(item)] = kept[item];
    }
  }

  WL_DEVICE int write_list(ItemMask winners, int listed) const {
    int before[kVectors];
    const int total = count_before(winners, before);
    int32_t* indices = selection_.indices.row(row_);
    float* values = selection_.values.row(row_);
    WL_UNROLL
    for (int vec = 0; vec < kVectors; ++vec) {
      int place = listed + before[vec];
      WL_NO_UNROLL
      for (ItemMask rest = winners >> 4 * vec & 0xf; rest != 0; rest &= rest - 1, ++place) {
        const int32_t column = static_cast<int32_t>(first_) + offset_of(4 * vec) + __ffs(rest) - 1;
        if (indices) indices[place] = column;
        if (values) values[place] = selection_.scores(row_, column);
      }
    }
    return listed + total;
  }

  // An exclusive prefix sum: counts the items of `set` in the columns before each of this thread's vectors.
  // Returns the tile's total.
  static WL_DEVICE int count_before(ItemMask set, int (&before)[kVectors]) {
    int total = 0;
    // A warp's count at one vector position is at most 128, so one scan of four packed bytes serves four
    // vectors.
    WL_UNROLL
    for (int first = 0; first < kVectors; first += 4) {
      uint32_t own = 0;
      WL_UNROLL
      for (int byte = 0; byte < 4; ++byte) own += __popc(set & 0xfu << 4 * (first + byte)) << 8 * byte;
      uint32_t through = own;
      WL_UNROLL
      for (int distance = 1; distance < kLanes; distance *= 2) {
        const uint32_t earlier = __shfl_up_sync(kAllLanes, through, distance, kLanes);
        if (lane() >= distance) through += earlier;
      }
      const uint32_t totals = __shfl_sync(kAllLanes, through, kLanes - 1, kLanes);
      WL_UNROLL
      for (int byte = 0; byte < smaller(4, kVectors); ++byte) {
        before[first + byte] = total + ((through - own) >> 8 * byte & 0xff);
        total += totals >> 8 * byte & 0xff;
      }
    }
    if constexpr (threads > kWarp) {
      const int in_earlier_warps = block_exclusive_sum<threads>(lane() == kWarp - 1 ? total : 0, total);
      WL_UNROLL
      for (int vec = 0; vec < kVectors; ++vec) before[vec] += in_earlier_warps;
    }
    return total;
  }
};

}  // namespace wl
