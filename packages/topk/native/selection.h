// Selecting the k best scores of each row, which top-k and k-winners share. The selected scores are called
// winners.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl {

// Scores are mapped to unsigned radix keys, in which smaller is better. NaN and padding both get the worst
// key.
inline constexpr uint32_t kWorstKey = 0xffffffffu;

WL_HD uint32_t key_of(float score) {
#ifdef WL_DEVICE_PASS
  // Subtracting from zero merges -0 with +0, and on a GPU turns every NaN into 0x7fffffff.
  const int32_t negated = __float_as_int(__fsub_rn(0.0f, score));
#else
  const int32_t negated = score == score ? bit_cast<int32_t>(0.0f - score) : 0x7fffffff;
#endif
  return negated ^ ((negated >> 31) | 0x80000000u);
}

// The inverse, except that it loses the sign of a zero and the bits of a NaN.
WL_HD float score_of(uint32_t key) {
  return bit_cast<float>(key ^ (~static_cast<int32_t>(key) >> 31 & INT32_MAX));
}

// A 64-bit key whose ascending order is best first, with ties going to the lower index.
WL_HD uint64_t sort_key_of(uint32_t key, uint32_t index) {
  return uint64_t{key} << 32 | index;
}

WL_HD uint64_t sort_key_of(float score, uint32_t index) {
  return sort_key_of(key_of(score), index);
}

// Only positive scores are boosted, because a factor above 1 would make a negative score worse.
WL_HD float boosted(float score, float boost) {
  return score > 0 ? score * boost : score;
}

// A winning zero is written as -0, and a loser as +0. The output alone then tells which units won, so the
// backward pass needs no mask.
WL_HD float kept_value(float score, bool won) {
  return won ? -(0.0f - score) : 0.0f;
}

WL_HD bool was_kept(float value) {
  return bit_cast<uint32_t>(value) != 0;
}

// The winners of a row are the keys below `key`, plus the first `ties` keys that equal it.
struct Threshold {
  uint32_t key;
  int32_t ties;
};

inline constexpr int32_t kAllTies = INT32_MAX;

// How many keys in one part of a row are below the threshold, and how many equal it.
struct PartCount {
  int32_t better, tied;

  WL_HD PartCount operator+(const PartCount& other) const {
    return {better + other.better, tied + other.tied};
  }
  // The number of winners, if this part begins at the start of the row.
  WL_HD int32_t winners(int32_t ties) const { return better + smaller(tied, ties); }
};

// The state of a radix select, which long rows use. Each pass finds one digit of the threshold, from a
// histogram of the keys that match the digits found so far.
struct RadixSearch {
  static constexpr int kDigitBits = 11, kBins = 1 << kDigitBits, kPasses = 3;

  uint32_t prefix;
  int32_t needed;  // how many winners have that prefix

  static WL_HD int shift(int pass) { return larger(32 - kDigitBits * (pass + 1), 0); }
  static WL_HD uint32_t largest_offset(int pass) { return kWorstKey >> kDigitBits * pass; }

  WL_HD RadixSearch narrowed(int pass, uint32_t bin, int32_t in_earlier_bins) const {
    return {prefix + (bin << shift(pass)), needed - in_earlier_bins};
  }
};

// The arguments of a selection. Outputs with null data are skipped. Indices and values are written best
// first if `sorted`, and otherwise in index order.
struct Selection {
  Matrix<const float> scores;
  int32_t k = 0;
  const float* boosts = nullptr;
  Matrix<uint8_t> mask;
  Matrix<float> kept;
  Matrix<int32_t> indices;
  Matrix<float> values;
  bool sorted = false;

  WL_HD void write_winner(int64_t row, int place, int32_t column) const {
    if (indices.data) indices(row, place) = column;
    if (values.data) values(row, place) = scores(row, column);
  }

  // The selection that a separate sort starts from. That needs the indices, so if the caller did not ask for
  // them, they are stored temporarily in `values`.
  Selection before_sort() const {
    const Matrix<int32_t> in_values = {reinterpret_cast<int32_t*>(values.data), values.rows, k,
                                       values.stride};
    return {scores, k, boosts, mask, kept, indices.data ? indices : in_values};
  }

  Selection of_rows(int64_t first, int64_t count) const {
    const auto cut = [&](auto matrix) {
      if (matrix.data) matrix.data = matrix.row(first);
      matrix.rows = smaller(count, scores.rows - first);
      return matrix;
    };
    return {cut(scores), k, boosts, cut(mask), cut(kept), cut(indices), cut(values), sorted};
  }
};

// The arguments of a sort, which orders each row of `indices` best first and then writes their scores to
// `values`. The two may be the same memory.
struct WinnerSort {
  Matrix<const float> scores;
  Matrix<int32_t> indices;
  Matrix<float> values;
};

// Indices and counts are 32-bit, with room for padding.
inline constexpr int64_t kMaxRowLength = 2'000'000'000;

inline void require_selectable(const Matrix<const float>& scores, int32_t k) {
  require(scores.cols <= kMaxRowLength, "a row must have at most 2,000,000,000 elements");
  require(k >= 0 && k <= scores.cols, "k must be from 0 to the length of a row");
}

template <class T>
bool has_shape(const Matrix<T>& matrix, int64_t rows, int64_t cols) {
  return matrix.rows == rows && matrix.cols == cols;
}

void select_winners(const Stream& stream, const Selection& selection);
void select_on_cpu(const Stream& stream, const Selection& selection);
void sort_on_cpu(const Stream& stream, const WinnerSort& sort);

}  // namespace wl
