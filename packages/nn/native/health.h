// Counts and masks of non-finite values and of dead units.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

#include <cmath>

namespace wl::nn {

struct Findings {
  Optional<AnyOutput> count;
  Optional<Matrix<uint8_t>> mask;
  WL_FIELDS(count, mask)

  void check(int64_t size) const {
    require(!count || count.size() == 1, "count must have one element");
    require(!mask || mask.size() == size, "mask has the wrong size");
  }

  WL_HD int64_t mark(int64_t index, bool found) const {
    if (mask) mask.data[mask.offset(index)] = found;
    return found;
  }

  WL_HD int64_t identity() const { return 0; }
  WL_HD int64_t combine(int64_t a, int64_t b) const { return a + b; }
  WL_HD void finish(int64_t total) const {
    if (count) store_as(count.data, count.dtype, 0, total);
  }
};

struct CountNonFinite {
  Matrix<const float> values;
  Findings findings;
  WL_FIELDS(values, findings)

  void check() const { findings.check(values.size()); }
};

struct CountDead {
  Matrix<const float> values;
  float below;
  Findings findings;
  WL_FIELDS(values, below, findings)

  void check() const { findings.check(values.cols); }

  // NaN is not small, and is left to the other count.
  WL_HD bool is_small(int64_t row, int64_t col) const { return fabsf(values(row, col)) < below; }
};

void count_non_finite(const Stream& stream, const CountNonFinite& arguments);
void count_dead(const Stream& stream, const CountDead& arguments);

}  // namespace wl::nn
