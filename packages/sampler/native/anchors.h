// Finds the anchor (the first row) of each window in a batch: drawn at random, or given by the caller.
#pragma once

#include <warpline/philox.h>
#include <warpline/stream.h>

namespace wl::sampler {

// The windows of one allowed range. They start at `count` consecutive rows of the data set.
struct WindowRange {
  int64_t series, first_row, count;
};

// A bucket of an alias table (Walker, 1977), in the layout of src/alias-table.ts. A draw reads one bucket,
// regardless of the number of series.
struct alignas(16) Bucket {
  uint64_t own_probability;  // the probability of `own`, times 2^64
  int64_t unused;
  WindowRange own, alias;
};

struct Window {
  int64_t row;  // its first row in the whole data set, or negative if the window must be skipped
  int64_t series;

  WL_HD bool valid() const { return row >= 0; }
};

struct AliasSampler {
  RandomState counter;
  Span<const int64_t> buckets;
  Span<const int64_t> bucket_count;
  WL_FIELDS(counter, buckets, bucket_count)

  WL_HD uint64_t capacity() const { return buckets.size * sizeof(int64_t) / sizeof(Bucket); }

  void check() const {
    require(bucket_count.size == 1 && capacity() > 0 && is_aligned(buckets.data, alignof(Bucket)),
            "the alias table is empty or misaligned");
  }

  WL_HD Window draw(const Draws& draws, int64_t index) const {
    const uint64_t count = smaller<uint64_t>(bucket_count[0], capacity());
    // The only bucket of a single series is loaded together with the random counter, and not after it.
    const auto* table = reinterpret_cast<const Bucket*>(buckets.data);
    Bucket bucket = table[0];
    const Bits128 bits = draws.bits(index);
    if (count > 1) bucket = table[multiply_high(bits.low(), count)];
    // A bit mask instead of a branch, so that both ranges are loaded together with the probability and not
    // after it.
    const uint64_t is_own = 0 - static_cast<uint64_t>(bits.low() * count < bucket.own_probability);
    const auto blend = [&](uint64_t own, uint64_t alias) { return alias + ((own - alias) & is_own); };
    const uint64_t offset = below(draws, index, bits.high(), blend(bucket.own.count, bucket.alias.count));
    return {static_cast<int64_t>(blend(bucket.own.first_row, bucket.alias.first_row) + offset),
            static_cast<int64_t>(blend(bucket.own.series, bucket.alias.series))};
  }

 private:
  // An unbiased integer below `bound` by Lemire's method. The first candidate reuses bits that were already
  // drawn.
  WL_HD static uint64_t below(const Draws& draws, uint64_t index, uint64_t candidate, uint64_t bound) {
    const uint64_t remainder = candidate * bound;
    if (remainder >= bound || remainder >= (0 - bound) % bound) return multiply_high(candidate, bound);
    return draws.below(index + (uint64_t{1} << 56), bound);
  }
};

struct Anchors {
  int64_t batch_size;
  int64_t rows;                // of the data set
  int64_t span;                // how many rows are read, counted from a window's first
  Span<const int64_t> starts;  // the first row of each series, then the end of the last
  Optional<AliasSampler> distribution;
  Optional<Span<int32_t>> drawn_series;
  Optional<AnyOutput> drawn_anchors;
  Optional<Span<const int32_t>> given_series;
  Optional<AnyInput> given_anchors;
  WL_FIELDS(batch_size, rows, span, starts, distribution, drawn_series, drawn_anchors, given_series,
            given_anchors)

  WL_HD int64_t series_count() const { return starts.size - 1; }

  void check() const {
    require(batch_size > 0 && rows >= 0 && span > 0 && series_count() > 0,
            "the batch, the window and the list of series must not be empty");
    if (distribution) distribution.check();
    require(distribution || given_anchors, "anchors must be given when windows are not drawn at random");
    require(!drawn_series || drawn_series.size == batch_size, "series must have one element per window");
    require(!given_series || given_series.size == batch_size, "series must have one element per window");
    if (drawn_anchors) check_anchors(drawn_anchors);
    if (given_anchors) check_anchors(given_anchors);
  }

  // Loading a state file can replace the alias table, so even a drawn window is bounds-checked.
  WL_HD Window draw(const Draws& draws, int64_t index, const Faults& faults) const {
    const Window window = distribution.draw(draws, index);
    if (has_series(window.series) && has_rows(window.row)) return window;
    faults.raise(Fault::nothing_to_draw);
    return {-1, 0};
  }

  WL_HD void write_anchor(int64_t index, const Window& window) const {
    if (!window.valid()) return;
    if (drawn_series) drawn_series[index] = static_cast<int32_t>(window.series);
    if (!drawn_anchors) return;
    const int64_t anchor = window.row - starts[window.series];
    if (drawn_anchors.dtype == WL_I64) {
      drawn_anchors.as<int64_t>().data[index] = anchor;
    } else {
      drawn_anchors.as<int32_t>().data[index] = static_cast<int32_t>(anchor);
    }
  }

  WL_HD Window look_up(int64_t index, const Faults& faults) const {
    const int64_t series = given_series ? given_series[index] : 0;
    const int64_t anchor = given_anchors.dtype == WL_I64 ? given_anchors.as<const int64_t>().data[index]
                                                         : given_anchors.as<const int32_t>().data[index];
    if (has_series(series)) {
      const int64_t start = starts[series], end = starts[series + 1];
      if (anchor >= 0 && anchor <= end - start - span && has_rows(start + anchor)) {
        return {start + anchor, series};
      }
    }
    faults.raise(Fault::index_out_of_range, index);
    return {-1, 0};
  }

 private:
  WL_HD bool has_series(int64_t series) const { return series >= 0 && series < series_count(); }
  WL_HD bool has_rows(int64_t first) const { return first >= 0 && first <= rows - span; }

  template <class Byte>
  void check_anchors(const AnyMatrix<Byte>& anchors) const {
    require((anchors.dtype == WL_I32 || anchors.dtype == WL_I64) && anchors.contiguous() &&
                anchors.size() == batch_size,
            "anchors must be contiguous i32 or i64, with one element per window");
  }
};

}  // namespace wl::sampler
