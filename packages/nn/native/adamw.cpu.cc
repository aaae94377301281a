#include <numeric>
#include <vector>

#include "adamw.h"

namespace wl::nn {
namespace {

constexpr int64_t kGrain = 32768;

// Always uses sixteen accumulators, so that the result does not depend on the processor's vector width.
WL_VECTORIZED double sum_squares(const float* values, int64_t count) {
  constexpr int kSums = 16;
  double sums[kSums] = {};
  int64_t index = 0;
  for (; index + kSums <= count; index += kSums) {
    for (int i = 0; i < kSums; ++i) sums[i] += double{values[index + i]} * values[index + i];
  }
  for (; index < count; ++index) sums[0] += double{values[index]} * values[index];
  return std::accumulate(sums, sums + kSums, 0.0);
}

// The arguments are passed by value, so that they cannot alias what the loop writes.
WL_VECTORIZED void update_range(const AdamW optimizer, const StepScalars scalars, int64_t begin,
                                int64_t end) {
#pragma GCC ivdep
  for (int64_t index = begin; index < end; ++index) optimizer.update(index, optimizer.read(index), scalars);
  if (scalars.target_rate == 0) return;
  const Span<float> target = optimizer.target.weights;
  for (int64_t index = begin; index < end; ++index) {
    target[index] = polyak_update(target[index], optimizer.weights[index], scalars.target_rate);
  }
}

}  // namespace

bool adamw_on_cpu(const Stream& stream, const AdamW& optimizer) {
  const int64_t size = optimizer.weights.size;
  std::vector<double> parts(ceil_div(size, kGrain));
  stream.on_ranges(size, kGrain, [&](int64_t begin, int64_t end) {
    parts[begin / kGrain] = sum_squares(optimizer.gradients.data + begin, end - begin);
  });
  const double squares = std::accumulate(parts.begin(), parts.end(), 0.0);
  const StepScalars scalars = optimizer.clipped(optimizer.initial_scalars(), squares, true, stream.faults());
  if (!scalars.is_applied) return false;
  stream.on_ranges(size, kGrain,
                   [&](int64_t begin, int64_t end) { update_range(optimizer, scalars, begin, end); });
  return scalars.moves_target();
}

}  // namespace wl::nn
