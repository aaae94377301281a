// AdamW (Loshchilov and Hutter, 2019), with global-norm gradient clipping before it and the target network's
// update after it. Each member has its own norm, counters and rates.
#pragma once

#include "schedule.h"
#include "target_update.h"

namespace wl::nn {

inline constexpr int kMaxGroups = 8;

// The number of earlier steps, and the bias corrections that follow from it.
struct StepNumber {
  uint32_t done;
  float first_scale, second_scale;
};

// The values that one member's weights of one group share in a step.
struct StepScalars {
  float decay, step_size, second_scale, target_rate;
  bool has_valid_rate;
};

// What the gradients' norm decides for one member.
struct Clipping {
  float norm, scale;
  bool is_usable;
};

struct WeightState {
  float weight, gradient, first, second;
};

// One member's row of each matrix of a group.
struct WeightRows {
  float *weights, *first_moments, *second_moments, *target;
  const float* gradients;

  WL_HD WeightState read(int64_t index) const {
    return {weights[index], gradients[index], first_moments[index], second_moments[index]};
  }

  WL_HD void write(int64_t index, const WeightState& state) const {
    first_moments[index] = state.first;
    second_moments[index] = state.second;
    weights[index] = state.weight;
  }
};

// One of the models that an optimizer updates. Its matrices have one row per member.
struct Group {
  Matrix<float> weights, first_moments, second_moments;
  Matrix<const float> gradients;
  Schedule learning_rate;
  float weight_decay;
  Optional<Target> target;
  // Where each layer's weights end, and the first layer's number in faults. Later layers count down from it.
  Span<const int64_t> layer_ends;
  int64_t first_label;
  WL_FIELDS(weights, first_moments, second_moments, gradients, learning_rate, weight_decay, target,
            layer_ends, first_label)

  void check(int64_t members) const {
    const auto fits = [&](const auto& matrix) { return matrix.rows == members && matrix.cols == size(); };
    require(fits(weights) && fits(first_moments) && fits(second_moments) && fits(gradients),
            "the weights, moments and gradients must have one row per member, all of the same length");
    learning_rate.check(members);
    if (target) target.check(members, size());
  }

  WL_HD int64_t size() const { return weights.cols; }

  bool is_aligned() const {
    return has_aligned_rows(weights) && has_aligned_rows(first_moments) && has_aligned_rows(second_moments) &&
           has_aligned_rows(gradients) && has_aligned_rows(target.weights);
  }

  WL_HD WeightRows rows(int64_t member, int64_t from = 0) const {
    return {weights.row(member) + from, first_moments.row(member) + from, second_moments.row(member) + from,
            target ? target.weights.row(member) + from : nullptr, gradients.row(member) + from};
  }

  WL_HD int64_t label_at(int64_t index) const {
    int64_t layer = 0;
    while (layer + 1 < layer_ends.size && index >= layer_ends[layer]) ++layer;
    return first_label - layer;
  }
};

// The settings and counters that the groups share.
struct AdamW {
  Span<uint32_t> steps, skipped;
  Span<float> gradient_norm;
  // 1 - beta and log(beta) are computed in f64 by the caller. An f32 beta near 1 would lose most of their
  // digits.
  float one_minus_beta1, one_minus_beta2, log_beta1, log_beta2;
  float epsilon;
  MemberScalar clip_norm;
  // A fault's element is a label. Each member has `labels` of them, and its last names no layer.
  int64_t first_label, labels;
  WL_FIELDS(steps, skipped, gradient_norm, one_minus_beta1, one_minus_beta2, log_beta1, log_beta2, epsilon,
            clip_norm, first_label, labels)

  void check() const {
    require(members() >= 1 && members() <= kMaxMembers && skipped.size == members() &&
                gradient_norm.size == members(),
            "steps, skipped and gradientNorm must each have one element per member");
    clip_norm.check(members());
  }

  WL_HD int64_t members() const { return steps.size; }

  WL_HD StepNumber step_after(uint32_t done) const {
    const float step = static_cast<float>(done) + 1;
    return {done, quotient(1, -expm1f(step * log_beta1)), reciprocal_root(-expm1f(step * log_beta2))};
  }

  // The scalars do not depend on the gradients.
  WL_HD static StepScalars scalars(const Group& group, int64_t member, const StepNumber& step) {
    const float rate = group.learning_rate.at(step.done, member);
    return {1 - rate * group.weight_decay, rate * step.first_scale, step.second_scale,
            group.target ? group.target.rate_at(next_count(step.done)) : 0, is_finite(rate) && rate >= 0};
  }

  // `squares` is the squared norm of a member's gradients in f64, where finite f32 values cannot overflow.
  WL_HD static Clipping clipping(double squares, float limit) {
    const bool fits_f32 = squares < 0x1p120;
    const float norm =
        sqrtf(static_cast<float>(fits_f32 ? squares : squares * 0x1p-192)) * (fits_f32 ? 1 : 0x1p96f);
    const float scale = norm > limit ? limit / norm : 1;
    // A squared gradient that overflowed would leave its second moment infinite forever.
    const float largest = norm * scale;
    return {norm, scale, is_finite(largest * largest)};
  }

  // Call once per member, after all reads of its step count.
  WL_HD void record(int64_t member, uint32_t done, const Clipping& clipping, bool has_valid_rates,
                    const Faults& faults) const {
    gradient_norm[member] = clipping.norm;
    if (clipping.is_usable && has_valid_rates) {
      steps[member] = next_count(done);
      return;
    }
    skipped[member] = next_count(skipped[member]);
    raise(has_valid_rates ? Fault::gradient_not_finite : Fault::value_out_of_range, member, labels - 1,
          faults);
  }

  // Of all that are raised, the smallest label is reported: the first member's last layer.
  WL_HD void raise(Fault cause, int64_t member, int64_t label, const Faults& faults) const {
    faults.raise(cause, first_label + member * labels + label);
  }

  WL_HD WeightState updated(const WeightState& old, const StepScalars& scalars, float gradient_scale) const {
    const float gradient = old.gradient * gradient_scale;
    const float first = flushed(old.first - one_minus_beta1 * old.first + one_minus_beta1 * gradient);
    const float second =
        flushed(old.second - one_minus_beta2 * old.second + one_minus_beta2 * gradient * gradient);
    const float change = quotient(scalars.step_size * first, root(second) * scalars.second_scale + epsilon);
    return {old.weight * scalars.decay - change, gradient, first, second};
  }

 private:
  static constexpr float kSmallestMoment = 0x1p-120f;

  // Flushes tiny moments to zero. A dead unit's moments would otherwise decay to subnormal numbers and stay
  // there, and arithmetic on subnormals is slow.
  WL_HD static float flushed(float moment) { return fabsf(moment) < kSmallestMoment ? 0 : moment; }

  // A GPU's own instructions are within two units in the last place, and several times shorter than exact
  // code.
#ifdef WL_DEVICE_PASS
  WL_HD static float quotient(float a, float b) {
    return __fdividef(a, b);
  }
  WL_HD static float reciprocal_root(float x) {
    return rsqrtf(x);
  }
  WL_HD static float root(float moment) {
    return moment * rsqrtf(fmaxf(moment, kSmallestMoment));
  }
#else
  WL_HD static float quotient(float a, float b) {
    return a / b;
  }
  WL_HD static float reciprocal_root(float x) {
    return 1 / sqrtf(x);
  }
  WL_HD static float root(float moment) {
    return sqrtf(moment);
  }
#endif
};

using Groups = List<Group, kMaxGroups>;

struct AdamWStep {
  AdamW optimizer;
  Groups groups;
  std::vector<std::vector<StateCopy>> layer_state;  // for each group
  WL_FIELDS(optimizer, groups, layer_state)

  void check() const {
    optimizer.check();
    require(groups.size > 0 && std::ssize(layer_state) == groups.size,
            "each group must list its layer state");
    for (const Group& group : groups) group.check(optimizer.members());
    for (const auto& copies : layer_state) check_state_copies(copies);
  }

  // The number of weights of one member.
  int64_t size() const {
    int64_t total = 0;
    for (const Group& group : groups) total += group.size();
    return total;
  }
};

void adamw(const Stream& stream, const AdamWStep& step);
// Sets, for each group, whether the first member's target moved.
void adamw_on_cpu(const Stream& stream, const AdamWStep& step, bool* moved_targets);

}  // namespace wl::nn
