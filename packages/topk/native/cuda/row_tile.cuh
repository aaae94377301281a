// Loads part of a row of scores into registers, and writes out its winners.
#pragma once

#include "key_tile.cuh"
#include "sort.cuh"

namespace wl {

// Kernels read a row in aligned vectors of four, wherever it starts and ends, and ignore what the first and
// last vectors hold beyond it. The head is the number of elements before the row in its first vector.
WL_HD int head_of(const float* row) {
  return reinterpret_cast<uintptr_t>(row) / sizeof(float) % 4;
}

// The most positions that a row and its head take.
inline int64_t aligned_length(const Matrix<const float>& scores) {
  return scores.cols + (scores.rows == 1 || scores.stride % 4 == 0 ? head_of(scores.data) : 3);
}

// The larger score, where NaN is the smallest.
WL_DEVICE float better_of(float a, float b) {
#ifdef WL_DEVICE_PASS
  return fmaxf(a, b);
#else
  return a != a || b > a ? b : a;  // the C library's fmaxf returns a signalling NaN
#endif
}

// A contiguous part of one row. A tile `for_sort` finds its keys only when asked, and leaves out what
// k-winners needs: boosts and kept scores.
template <int threads, int items, bool for_sort = false>
class RowTile : public KeyTile<threads, items> {
  using Keys = KeyTile<threads, items>;
  using Keys::offset_of;

 public:
  using Keys::keys;
  using Keys::valid;

  float scores[items];  // NaN in the padding
  int length;           // the position at which the row ends

  // The tile begins at position `start` of the `capacity` that the kernel covers. A row that leaves no room
  // for its head is read by element. Rows past the last are padding.
  WL_DEVICE RowTile(const Selection& selection, int64_t row, int start, int capacity)
      : selection_(selection), row_(row) {
    const int cols = selection.scores.cols, wanted_head = head_of(selection.scores.row(row));
    const int origin = start - (cols + wanted_head <= capacity ? wanted_head : 0);
    first_ = origin + Keys::position_of(0);
    length = row < selection.scores.rows ? cols - origin : 0;
    valid = Keys::items_before(length) & ~0u << larger(-first_, 0);
    load_scores(scores);
    if (valid != Keys::kAllItems) {
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        if (!(valid & 1u << item)) scores[item] = kNaN;
      }
    }
    if constexpr (!for_sort) find_keys();
  }

  WL_DEVICE void find_keys() {
    if (!for_sort && selection_.boosts) {
      float boosts[items];
      load(selection_.boosts, false, boosts);
      WL_UNROLL
      for (int item = 0; item < items; ++item) keys[item] = key_of(boosted(scores[item], boosts[item]));
    } else {
      WL_UNROLL
      for (int item = 0; item < items; ++item) keys[item] = key_of(scores[item]);
    }
  }

  // Writes the outputs in index order. `listed` is the number of winners before this tile, and the result
  // includes this tile's.
  WL_DEVICE int write(ItemMask winners, int listed = 0) const {
    if (selection_.mask.data) write_mask(winners);
    if (selection_.kept.data) write_kept(winners);
    if (!selection_.indices.data && !selection_.values.data) return 0;
    int before[Keys::kVectors];
    const int total = Keys::count_before(winners, before);
    WL_UNROLL
    for (int vec = 0; vec < Keys::kVectors; ++vec) {
      int place = listed + before[vec];
      each_item(winners >> 4 * vec & 0xf, [&](int item) {
        selection_.write_winner(row_, place++, first_ + offset_of(4 * vec) + item);
      });
    }
    return listed + total;
  }

  // Writes the best k candidates of a whole row, best first. If there is a mask, they must be just the
  // winners. `list` is shared memory for the row's candidates, and a whole block needs twice as much.
  WL_DEVICE void write_sorted(ItemMask candidates, uint64_t* list) const {
    if (selection_.mask.data) write_mask(candidates);
    int count, slot = Keys::exclusive_sum(__popc(candidates), count);
    const float* row = selection_.scores.row(row_);
    each_item(candidates, [&](int item) {
      const uint32_t column = first_ + offset_of(item);
      list[slot++] = sort_key_of(row[column], column);
    });
    if constexpr (threads > kWarp) {
      const uint64_t* sorted = sort_in_block(list, list + count, count, count);
      WL_NO_UNROLL
      for (int place = threadIdx.x; place < selection_.k; place += blockDim.x) {
        selection_.write_winner(row_, place, static_cast<int32_t>(sorted[place]));
      }
    } else {
      __syncwarp();
      // A lane counts the better candidates for two of them at once.
      WL_NO_UNROLL
      for (slot = Keys::lane(); slot < count; slot += 2 * threads) {
        const uint64_t own[] = {list[slot], slot + threads < count ? list[slot + threads] : UINT64_MAX};
        int places[2] = {};
#pragma unroll 2
        for (int other = 0; other < count; ++other) {
          if (list[other] < own[0]) ++places[0];
          if (list[other] < own[1]) ++places[1];
        }
        WL_UNROLL
        for (int which = 0; which < 2; ++which) {
          if (places[which] < selection_.k)
            selection_.write_winner(row_, places[which], static_cast<int32_t>(own[which]));
        }
      }
    }
  }

 private:
  const Selection& selection_;
  int64_t row_;
  int first_;  // the column of this thread's first item

  template <class Visit>
  static WL_DEVICE void each_item(ItemMask set, const Visit& visit) {
    WL_NO_UNROLL
    for (; set != 0; set &= set - 1) visit(__ffs(set) - 1);
  }

  // Bit 4v is set if all of this thread's vector v is in the row.
  WL_DEVICE ItemMask whole_vectors() const {
    return valid & valid >> 3 & 0x11111111;
  }

  // A row's last vector may reach into the next row, but not past the tensor.
  WL_DEVICE void load_scores(float (&target)[items]) const {
    const Matrix<const float>& matrix = selection_.scores;
    load(matrix.row(row_), row_ + 1 < matrix.rows && matrix.stride >= 4, target);
  }

  WL_DEVICE void load(const float* row, bool can_overrun, float (&target)[items]) const {
    const float* source = row + first_;
    if (is_aligned(source, sizeof(float4)) && (can_overrun || length % 4 == 0 || valid >> (items - 1))) {
      WL_UNROLL
      for (int item = 0; item < items; item += 4) {
        float4 vec = {};
        if (valid & 0xfu << item) vec = *reinterpret_cast<const float4*>(source + offset_of(item));
        memcpy(target + item, &vec, sizeof vec);
      }
      return;
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) target[item] = valid & 1u << item ? source[offset_of(item)] : 0;
  }

  WL_DEVICE void write_mask(ItemMask winners) const {
    uint8_t* target = selection_.mask.row(row_) + first_;
    if (!is_aligned(target, 4)) {
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        if (valid & 1u << item) target[offset_of(item)] = winners >> item & 1;
      }
      return;
    }
    const ItemMask whole = whole_vectors();
    WL_UNROLL
    for (int item = 0; item < items; item += 4) {
      const uint32_t one_byte_each = (winners >> item & 0xf) * 0x00204081u & 0x01010101u;
      if (whole & 1u << item) *reinterpret_cast<uint32_t*>(target + offset_of(item)) = one_byte_each;
    }
    each_item(valid ^ whole * 0xf, [&](int item) { target[offset_of(item)] = winners >> item & 1; });
  }

  WL_DEVICE void write_kept(ItemMask winners) const {
    float* target = selection_.kept.row(row_) + first_;
    // A whole block has too few registers to keep the scores. Unless they were boosted, the keys tell them.
    float kept[items];
    if constexpr (threads <= kWarp) {
      memcpy(kept, scores, sizeof kept);
    } else if (selection_.boosts) {
      load_scores(kept);
    } else {
      WL_UNROLL
      for (int item = 0; item < items; ++item) kept[item] = score_of(keys[item]);
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) kept[item] = kept_value(kept[item], winners & 1u << item);
    const ItemMask whole = is_aligned(target, sizeof(float4)) ? whole_vectors() : 0;
    WL_UNROLL
    for (int item = 0; item < items; item += 4) {
      const float4 vec = {kept[item], kept[item + 1], kept[item + 2], kept[item + 3]};
      if (whole & 1u << item) *reinterpret_cast<float4*>(target + offset_of(item)) = vec;
    }
    const ItemMask rest = valid ^ whole * 0xf;
    if (rest == 0) return;
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (rest & 1u << item) target[offset_of(item)] = kept[item];
    }
  }
};

}  // namespace wl
