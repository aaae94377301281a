// Selection on the CPU. For a row that fits in the cache, a binary search over keys finds the threshold,
// using vectorized counts. A longer row uses a radix select on all threads.
#include <algorithm>
#include <atomic>

#include "selection.h"

namespace wl {
namespace {

constexpr int kMaxBisectedRow = 16384, kChunk = 4096, kVector = 16, kMaxParts = 256;
constexpr int64_t kScoresPerTask = 32768;

// The keys of up to `capacity` columns of a row, padded to whole vectors.
template <int capacity = kChunk>
class KeyChunk {
 public:
  KeyChunk(const Selection& selection, int64_t row, int64_t start, int64_t end)
      : selection_(selection),
        row_(row),
        start_(start),
        length_(smaller<int64_t>(end - start, capacity)),
        padded_(ceil_div(length_, kVector) * kVector) {
    const float* scores = selection.scores.row(row) + start;
    const int length = length_;
    std::fill_n(keys_ + padded_ - kVector, kVector, kWorstKey);
    if (selection.boosts) {
      const float* boosts = selection.boosts + start;
      for (int index = 0; index < length; ++index)
        keys_[index] = key_of(boosted(scores[index], boosts[index]));
    } else {
      for (int index = 0; index < length; ++index) keys_[index] = key_of(scores[index]);
    }
  }

  int count_below(uint32_t key) const {
    int count = 0;
    for (int index = 0; index < (padded_ & -kVector); ++index) count += keys_[index] < key;
    return count;
  }

  int count_equal(uint32_t key, int first = 0, int end = capacity) const {
    int count = 0;
    for (int index = first; index < smaller(end, length_); ++index) count += keys_[index] == key;
    return count;
  }

  // One step of the binary search for the largest key that has at most k keys below it.
  Threshold try_bit(const Threshold& threshold, uint32_t bit, int k) const {
    const int left = k - count_below(threshold.key | bit);
    // Bit masks instead of a branch, which would be unpredictable.
    const int32_t too_many = left >> 31;
    return {threshold.key | (bit & ~too_many), (threshold.ties & too_many) | (left & ~too_many)};
  }

  void count_digits(uint32_t prefix, int pass, int* histogram) const {
    if (pass == 0) {
      for (int index = 0, length = length_; index < length; ++index)
        ++histogram[keys_[index] >> RadixSearch::shift(0)];
      return;
    }
    const uint32_t largest = RadixSearch::largest_offset(pass);
    each_in_range(prefix, largest,
                  [&](int index) { ++histogram[(keys_[index] - prefix) >> RadixSearch::shift(pass)]; });
  }

  // Writes this chunk's winners. It subtracts the ties it used from the threshold, and advances `listed` by
  // the number of indices written.
  void write(Threshold& threshold, int& listed) const {
    const int ties_end = take_ties(threshold);
    const auto wins = [this, ties_end, key = threshold.key](int index) {
      return (keys_[index] < key) | ((keys_[index] == key) & (index < ties_end));
    };
    const float* scores = selection_.scores.row(row_) + start_;
    const int length = length_;
    if (selection_.mask.data) {
      uint8_t* mask = selection_.mask.row(row_) + start_;
      for (int index = 0; index < length; ++index) mask[index] = wins(index);
    }
    if (selection_.kept.data) {
      float* kept = selection_.kept.row(row_) + start_;
      for (int index = 0; index < length; ++index) kept[index] = kept_value(scores[index], wins(index));
    }
    if (!selection_.indices.data && !selection_.values.data) return;
    each_in_range(0, threshold.key, [&](int index) {
      if (!wins(index)) return;
      if (selection_.indices.data) selection_.indices(row_, listed) = start_ + index;
      if (selection_.values.data) selection_.values(row_, listed) = scores[index];
      ++listed;
    });
  }

 private:
  const Selection& selection_;
  const int64_t row_, start_;
  const int length_, padded_;
  alignas(64) uint32_t keys_[capacity];

  // Returns the index before which tied keys win, and subtracts those ties from the threshold.
  int take_ties(Threshold& threshold) const {
    int end = 0;
    for (; threshold.ties > 0 && end < length_; end += 2 * kVector) {
      const int tied = count_equal(threshold.key, end, end + 2 * kVector);
      if (tied > threshold.ties) break;
      threshold.ties -= tied;
    }
    for (; threshold.ties > 0 && end < length_; ++end) threshold.ties -= keys_[end] == threshold.key;
    return end;
  }

  // Visits the indices whose keys are from `low` to `low + span`, in order.
  template <class Visit>
  void each_in_range(uint32_t low, uint32_t span, const Visit& visit) const {
    for (int first = 0; first < length_; first += kVector) {
      uint32_t found = 0;
#pragma GCC unroll 1
      for (int lane = 0; lane < kVector; ++lane) found |= uint32_t{keys_[first + lane] - low <= span} << lane;
      for (; found != 0; found &= found - 1) {
        const int index = first + __builtin_ctz(found);
        if (index < length_) visit(index);
      }
    }
  }
};

// Each search step depends on the previous count, so several rows are interleaved to keep the core busy.
template <int... member>
void bisect_rows(const Selection& selection, int64_t first_row) {
  using Row = KeyChunk<kMaxBisectedRow / sizeof...(member)>;
  const Row rows[] = {Row(selection, first_row + member, 0, selection.scores.cols)...};
  Threshold thresholds[sizeof...(member)];
  for (Threshold& threshold : thresholds) threshold = {0, selection.k};
  for (uint32_t bit = 1u << 31; bit != 0 && (thresholds[member].ties | ...) != 0; bit /= 2) {
    ((thresholds[member] = rows[member].try_bit(thresholds[member], bit, selection.k)), ...);
  }
  for (const int index : {member...}) {
    int listed = 0;
    rows[index].write(thresholds[index], listed);
  }
}

WL_VECTORIZED void select_short_rows(const Selection& selection, int64_t row, int64_t end) {
  for (; selection.scores.cols <= kMaxBisectedRow / 4 && row + 4 <= end; row += 4)
    bisect_rows<0, 1, 2, 3>(selection, row);
  for (; row < end; ++row) bisect_rows<0>(selection, row);
}

// One thread's part of a long row.
struct Part {
  const Selection& selection;
  int64_t row, begin, end;
};

WL_VECTORIZED void count_digits(const Part& part, uint32_t prefix, int pass, std::atomic<int>* totals) {
  int histogram[RadixSearch::kBins] = {};
  for (int64_t start = part.begin; start < part.end; start += kChunk) {
    KeyChunk(part.selection, part.row, start, part.end).count_digits(prefix, pass, histogram);
  }
  for (int bin = 0; bin < RadixSearch::kBins; ++bin) {
    if (histogram[bin] > 0) totals[bin] += histogram[bin];
  }
}

WL_VECTORIZED PartCount count_winners(const Part& part, uint32_t key) {
  PartCount count = {};
  for (int64_t start = part.begin; start < part.end; start += kChunk) {
    const KeyChunk chunk(part.selection, part.row, start, part.end);
    count.better += chunk.count_below(key);
    count.tied += chunk.count_equal(key);
  }
  return count;
}

WL_VECTORIZED void write_winners(const Part& part, Threshold threshold, int listed) {
  for (int64_t start = part.begin; start < part.end; start += kChunk) {
    KeyChunk(part.selection, part.row, start, part.end).write(threshold, listed);
  }
}

void select_long_row(const Stream& stream, const Selection& selection, int64_t row, int parts) {
  const int64_t cols = selection.scores.cols;
  const auto part_at = [&](int64_t part) {
    return Part{selection, row, cols * part / parts, cols * (part + 1) / parts};
  };
  RadixSearch search = {0, selection.k};
  for (int pass = 0; pass < RadixSearch::kPasses; ++pass) {
    std::atomic<int> totals[RadixSearch::kBins] = {};
    stream.on_threads(parts, [&](int64_t part) { count_digits(part_at(part), search.prefix, pass, totals); });
    int bin = 0, before = 0;
    while (before + totals[bin] < search.needed) before += totals[bin++];
    search = search.narrowed(pass, bin, before);
  }

  PartCount earlier[kMaxParts] = {};
  if (parts > 1) {
    stream.on_threads(parts - 1,
                      [&](int64_t part) { earlier[part + 1] = count_winners(part_at(part), search.prefix); });
  }
  for (int part = 1; part < parts; ++part) earlier[part] = earlier[part] + earlier[part - 1];
  stream.on_threads(parts, [&](int64_t part) {
    const Threshold threshold = {search.prefix, search.needed - earlier[part].tied};
    write_winners(part_at(part), threshold, earlier[part].winners(search.needed));
  });
}

void sort_row(const WinnerSort& sort, int64_t row) {
  const float* scores = sort.scores.row(row);
  int32_t* indices = sort.indices.row(row);
  std::sort(indices, indices + sort.indices.cols,
            [&](int32_t a, int32_t b) { return sort_key_of(scores[a], a) < sort_key_of(scores[b], b); });
  for (int64_t position = 0; position < sort.values.cols; ++position)
    sort.values(row, position) = scores[indices[position]];
}

}  // namespace

void select_on_cpu(const Stream& stream, const Selection& selection) {
  const int64_t rows = selection.scores.rows, cols = selection.scores.cols;
  if (cols <= kMaxBisectedRow) {
    return stream.on_ranges(rows, kScoresPerTask / cols,
                            [&](int64_t begin, int64_t end) { select_short_rows(selection, begin, end); });
  }
  const int parts = smaller<int64_t>(ceil_div(cols, kScoresPerTask), kMaxParts);
  if (rows >= smaller(parts, stream.processors())) {
    return stream.on_threads(rows, [&](int64_t row) { select_long_row(stream, selection, row, 1); });
  }
  for (int64_t row = 0; row < rows; ++row) select_long_row(stream, selection, row, parts);
}

void sort_on_cpu(const Stream& stream, const WinnerSort& sort) {
  stream.on_ranges(sort.indices.rows, ceil_div(4096, sort.indices.cols), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) sort_row(sort, row);
  });
}

}  // namespace wl
