#include <atomic>

#include "health.h"

namespace wl::nn {
namespace {

// Counts among the elements from `begin` up to `end`, in row-major order.
WL_VECTORIZED int64_t count_in_range(const Matrix<const float> values, int64_t begin, int64_t end) {
  uint32_t found = 0;
  for (int64_t row = begin / values.cols, col = begin % values.cols; begin < end; ++row, col = 0) {
    const int64_t count = smaller(values.cols - col, end - begin);
    const float* run = &values(row, col);
    for (int64_t index = 0; index < count; ++index) found += !is_finite(run[index]);
    begin += count;
  }
  return found;
}

}  // namespace

void count_non_finite_on_cpu(const Stream& stream, const CountNonFinite& arguments) {
  Matrix<const float> values = arguments.values;
  if (values.contiguous()) values = {values.data, 1, values.size(), values.size()};
  std::atomic<int64_t> total = 0;
  stream.on_ranges(values.size(), 65536,
                   [&](int64_t begin, int64_t end) { total += count_in_range(values, begin, end); });
  arguments.outputs.finish(total);
}

}  // namespace wl::nn
