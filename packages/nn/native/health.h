// Counts and masks of non-finite values and of dead units.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

#include <cmath>

namespace wl::nn {

struct CountOutputs {
  Optional<AnyOutput> count;
  Optional<Matrix<uint8_t>> mask;
  WL_FIELDS(count, mask)

  void check(int64_t size) const {
    require(!count || count.size() == 1, "count must have one element");
    require(!mask || mask.size() == size, "mask must have one element per value or unit checked");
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
  CountOutputs outputs;
  WL_FIELDS(values, outputs)

  void check() const { outputs.check(values.size()); }
};

struct CountDead {
  Matrix<const float> values;
  float below;
  CountOutputs outputs;
  WL_FIELDS(values, below, outputs)

  void check() const { outputs.check(values.cols); }

  // NaN does not count as small. count_non_finite reports it.
  WL_HD static bool is_small(float value, float below) { return fabsf(value) < below; }
};

void count_non_finite(const Stream& stream, const CountNonFinite& arguments);
// Takes no mask.
void count_non_finite_on_cpu(const Stream& stream, const CountNonFinite& arguments);
void count_dead(const Stream& stream, const CountDead& arguments);

}  // namespace wl::nn
