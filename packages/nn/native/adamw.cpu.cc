#include <numeric>
#include <vector>

#include "adamw.h"

namespace wl::nn {
namespace {

constexpr int64_t kGrain = 32768;

// In sixteen sums, whatever the width of the processor's vectors.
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

// The arguments are copies, which cannot alias what the loop writes.
WL_VECTORIZED void update_range(const AdamW optimizer, const StepFactors factors, int64_t begin,
                                int64_t end) {
#pragma GCC ivdep
  for (int64_t index = begin; index < end; ++index) optimizer.update(index, optimizer.read(index), factors);
  if (factors.target_rate == 0) return;
  const Span<float> target = optimizer.target.weights;
  for (int64_t index = begin; index < end; ++index) {
    target[index] = follow(target[index], optimizer.weights[index], factors.target_rate);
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
  const StepFactors factors = optimizer.clipped(optimizer.first_factors(), squares, true, stream.faults());
  if (!factors.taken) return false;
  stream.on_ranges(size, kGrain,
                   [&](int64_t begin, int64_t end) { update_range(optimizer, factors, begin, end); });
  return factors.moves_target();
}

}  // namespace wl::nn
