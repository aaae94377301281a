// Picking the k best of each row: the work that top-k and k-winners share.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl {

// Scores are compared as unsigned keys, and the smallest key is the best. NaN has the worst, as does padding,
// which therefore never wins: it also has the higher index.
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

// Ascending order of these is best first, with ties to the lower index.
WL_HD uint64_t standing_of(float score, int32_t index) {
  return uint64_t{key_of(score)} << 32 | index;
}

// A factor would move a negative score the wrong way.
WL_HD float boosted(float score, float boost) {
  return score > 0 ? score * boost : score;
}

// A winning zero is kept as -0. So the output alone tells who won, and the backward pass needs no memory.
WL_HD float kept_value(float score, bool won) {
  return won ? -(0.0f - score) : 0.0f;
}

WL_HD bool was_kept(float value) {
  return bit_cast<uint32_t>(value) != 0;
}

// The winners of a row are its keys below `key`, and the first `ties` of those equal to it.
struct Cutoff {
  uint32_t key;
  int32_t ties;
};

inline constexpr int32_t kAllTies = INT32_MAX;

// The keys below a cutoff's, and equal to it, in some part of a row.
struct PartCount {
  int32_t better, tied;

  WL_HD PartCount operator+(const PartCount& other) const {
    return {better + other.better, tied + other.tied};
  }
  // For a part that starts the row.
  WL_HD int32_t winners(int32_t ties) const { return better + smaller(tied, ties); }
};

// Long rows find their cutoff digit by digit, from a histogram of the keys that match the digits so far.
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

// Whatever has no data is left out. Indices and values come in index order.
struct Selection {
  Matrix<const float> scores;
  int32_t k = 0;
  const float* boosts = nullptr;
  Matrix<uint8_t> mask;
  Matrix<float> kept;
  Matrix<int32_t> indices;
  Matrix<float> values;

  Selection of_rows(int64_t first, int64_t count) const {
    const auto cut = [&](auto matrix) {
      if (matrix.data) matrix.data = matrix.row(first);
      matrix.rows = smaller(count, scores.rows - first);
      return matrix;
    };
    return {cut(scores), k, boosts, cut(mask), cut(kept), cut(indices), cut(values)};
  }
};

// Puts each row of `indices` best first. Then writes their scores to `values`, which may be the same memory.
struct Ranking {
  Matrix<const float> scores;
  Matrix<int32_t> indices;
  Matrix<float> values;
};

// Indices and counts are 32-bit, with room for padding.
inline constexpr int64_t kLongestRow = 2'000'000'000;

inline void require_selectable(const Matrix<const float>& scores, int32_t k) {
  require(scores.cols <= kLongestRow, "a row must have at most 2,000,000,000 elements");
  require(k >= 0 && k <= scores.cols, "k must be from 0 to the length of a row");
}

template <class T>
bool has_shape(const Matrix<T>& matrix, int64_t rows, int64_t cols) {
  return matrix.rows == rows && matrix.cols == cols;
}

void select_winners(const Stream& stream, const Selection& selection);
void select_on_cpu(const Stream& stream, const Selection& selection);
void rank_on_cpu(const Stream& stream, const Ranking& ranking);

}  // namespace wl
