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
WL_VECTORIZED void update_range(const AdamW optimizer, const WeightRows rows, const StepScalars scalars,
                                float gradient_scale, int64_t begin, int64_t end) {
#pragma GCC ivdep
  for (int64_t index = begin; index < end; ++index) {
    rows.write(index, optimizer.updated(rows.read(index), scalars, gradient_scale));
  }
  if (scalars.target_rate > 0)
    move_target(rows.target + begin, rows.weights + begin, end - begin, scalars.target_rate);
}

void blame_layer(const AdamW& optimizer, const Group& group, int64_t member, const Faults& faults) {
  for (int64_t index = group.size() - 1; index >= 0; --index) {
    if (is_finite(group.gradients(member, index))) continue;
    return optimizer.raise(Fault::gradient_not_finite, member, group.label_at(index), faults);
  }
}

// Updates one member. for_parts(count, body) calls body(0) to body(count - 1).
template <class ForParts>
void step_member(const AdamWStep& step, int64_t member, const ForParts& for_parts, bool* moved_targets,
                 const Faults& faults) {
  const auto& [optimizer, groups, layer_state] = step;
  const uint32_t done = optimizer.steps[member];
  StepScalars scalars[kMaxGroups];
  bool has_valid_rates = true;
  double squares = 0;
  for (int index = 0; index < groups.size; ++index) {
    const Group& group = groups[index];
    scalars[index] = AdamW::scalars(group, member, optimizer.step_after(done));
    has_valid_rates &= scalars[index].has_valid_rate;
    std::vector<double> parts(ceil_div(group.size(), kGrain));
    for_parts(parts.size(), [&](int64_t part) {
      parts[part] =
          sum_squares(&group.gradients(member, part * kGrain), smaller(kGrain, group.size() - part * kGrain));
    });
    squares = std::accumulate(parts.begin(), parts.end(), squares);
  }
  const Clipping clipping = AdamW::clipping(squares, optimizer.clip_norm.of(member));
  const bool is_applied = clipping.is_usable && has_valid_rates;
  optimizer.record(member, done, clipping, has_valid_rates, faults);
  for (int index = 0; index < groups.size; ++index) {
    const Group& group = groups[index];
    if (member == 0) moved_targets[index] = is_applied && scalars[index].target_rate > 0;
    if (!is_applied) {
      blame_layer(step.optimizer, group, member, faults);
      continue;
    }
    for_parts(ceil_div(group.size(), kGrain), [&](int64_t part) {
      update_range(step.optimizer, group.rows(member), scalars[index], clipping.scale, part * kGrain,
                   smaller(group.size(), (part + 1) * kGrain));
    });
  }
}

}  // namespace

void adamw_on_cpu(const Stream& stream, const AdamWStep& step, bool* moved_targets) {
  const int64_t members = step.optimizer.members();
  if (step.size() > kGrain && members < stream.processors()) {
    const auto on_threads = [&](int64_t count, const auto& body) { stream.on_threads(count, body); };
    for (int64_t member = 0; member < members; ++member) {
      step_member(step, member, on_threads, moved_targets, stream.faults());
    }
    return;
  }
  const auto in_order = [](int64_t count, const auto& body) {
    for (int64_t part = 0; part < count; ++part) body(part);
  };
  stream.on_ranges(members, ceil_div(kGrain, step.size() + 1), [&](int64_t begin, int64_t end) {
    for (int64_t member = begin; member < end; ++member) {
      step_member(step, member, in_order, moved_targets, stream.faults());
    }
  });
}

}  // namespace wl::nn
