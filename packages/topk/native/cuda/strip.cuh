// How every selection kernel holds scores in registers, and writes out the winners among them.
#pragma once

#include <warpline/collectives.cuh>

#include "../selection.h"

namespace wl {

// Bit i stands for a thread's item i.
using ItemSet = uint32_t;

// A stretch of one row, shared by `threads` threads: some lanes of a warp, or a whole block. Neighbouring
// lanes hold neighbouring quads of columns, so that loads and stores coalesce. All threads make every call.
template <int threads, int items>
class Strip {
 public:
  static constexpr int kLanes = smaller(threads, kWarp), kQuads = items / 4, kLength = threads * items;

  uint32_t keys[items];

  // Columns past the end of the row, and rows past the last, are padding.
  WL_DEVICE Strip(const Selection& selection, int64_t row, int64_t start = 0)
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

  // How far past `key` the nearest of this thread's keys lies. Those before it wrap around.
  WL_DEVICE uint32_t gap_after(uint32_t key) const {
    uint32_t gap = kWorstKey;
    WL_UNROLL
    for (const uint32_t own : keys) gap = smaller(gap, own - key);
    return gap;
  }

  WL_DEVICE ItemSet below(uint32_t key) const {
    ItemSet found = 0;
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (keys[item] < key) found |= 1u << item;
    }
    return found;
  }

  WL_DEVICE ItemSet up_to(uint32_t key) const {
    return key == kWorstKey ? ~0u >> (32 - items) : below(key + 1);
  }

  // The first `quota` members of the strip's set in column order. Lowers the quota by the size of the set.
  WL_DEVICE ItemSet first_of(ItemSet set, int& quota) const {
    int before[kQuads];
    const int total = count_before(set, before);
    // The quota ends in or after the last quad that it reaches.
    int last = -1, room = 0;
    WL_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      if (before[quad] >= quota) continue;
      last = quad;
      room = quota - before[quad];
    }
    ItemSet late = last < 0 ? set : set & ~0u << 4 * last;
    const ItemSet in_last = 0xfu << 4 * larger(last, 0);
    WL_UNROLL
    for (int place = 0; place < 4; ++place) {
      if (place < room) late &= (late - 1) | ~in_last;
    }
    quota -= total;
    return set ^ late;
  }

  // Returns the number of winners listed, given how many there were before this strip.
  WL_DEVICE int write(ItemSet winners, int listed = 0) const {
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

  // Whether each of this thread's quads is one aligned access, or wholly padding.
  template <class T>
  WL_DEVICE bool has_whole_quads(const T* first) const {
    return is_aligned(first, 4 * sizeof(T)) && (length_ % 4 == 0 || offset_of(items - 1) < length_);
  }

  WL_DEVICE void load(const float* row, float (&target)[items]) const {
    const float* source = row + first_;
    if (has_whole_quads(source)) {
      WL_UNROLL
      for (int item = 0; item < items; item += 4) {
        float4 quad = {kNaN, kNaN, kNaN, kNaN};
        if (offset_of(item) < length_) quad = *reinterpret_cast<const float4*>(source + offset_of(item));
        memcpy(target + item, &quad, sizeof quad);
      }
      return;
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      target[item] = offset_of(item) < length_ ? source[offset_of(item)] : kNaN;
    }
  }

  WL_DEVICE void write_mask(ItemSet winners) const {
    uint8_t* target = selection_.mask.row(row_) + first_;
    if (has_whole_quads(target)) {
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

  WL_DEVICE void write_kept(ItemSet winners) const {
    float* target = selection_.kept.row(row_) + first_;
    // A block is short of registers, so it reads its scores again.
    float kept[items];
    if constexpr (threads > kWarp) {
      load(selection_.scores.row(row_), kept);
    } else {
      memcpy(kept, scores_, sizeof kept);
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) kept[item] = kept_value(kept[item], winners & 1u << item);
    if (has_whole_quads(target)) {
      WL_UNROLL
      for (int item = 0; item < items; item += 4) {
        const float4 quad = {kept[item], kept[item + 1], kept[item + 2], kept[item + 3]};
        if (offset_of(item) < length_) *reinterpret_cast<float4*>(target + offset_of(item)) = quad;
      }
      return;
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (offset_of(item) < length_) target[offset_of(item)] = kept[item];
    }
  }

  WL_DEVICE int write_list(ItemSet winners, int listed) const {
    int before[kQuads];
    const int total = count_before(winners, before);
    int32_t* indices = selection_.indices.row(row_);
    float* values = selection_.values.row(row_);
    WL_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      int place = listed + before[quad];
#pragma unroll 1
      for (ItemSet rest = winners >> 4 * quad & 0xf; rest != 0; rest &= rest - 1, ++place) {
        const int32_t column = static_cast<int32_t>(first_) + offset_of(4 * quad) + __ffs(rest) - 1;
        if (indices) indices[place] = column;
        if (values) values[place] = selection_.scores(row_, column);
      }
    }
    return listed + total;
  }

  // How many members of the strip's set lie in columns before each of this thread's quads, and in all.
  static WL_DEVICE int count_before(ItemSet set, int (&before)[kQuads]) {
    int total = 0;
    // A warp has at most 128 members in each quad position, so one scan of four bytes serves four quads.
    WL_UNROLL
    for (int first = 0; first < kQuads; first += 4) {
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
      for (int byte = 0; byte < smaller(4, kQuads); ++byte) {
        before[first + byte] = total + ((through - own) >> 8 * byte & 0xff);
        total += totals >> 8 * byte & 0xff;
      }
    }
    if constexpr (threads > kWarp) {
      const int in_earlier_warps = block_exclusive_sum<threads>(lane() == kWarp - 1 ? total : 0, total);
      WL_UNROLL
      for (int quad = 0; quad < kQuads; ++quad) before[quad] += in_earlier_warps;
    }
    return total;
  }
};

}  // namespace wl
