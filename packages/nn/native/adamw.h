// AdamW (Loshchilov and Hutter, 2019), with global-norm gradient clipping before it and the target network's
// update after it.
#pragma once

#include "schedule.h"
#include "target_update.h"

namespace wl::nn {

// The values that all weights share in one step.
struct StepScalars {
  float gradient_scale, decay, step_size, second_scale, target_rate;
  uint32_t done;  // steps before this one
  bool is_applied;

  WL_HD bool moves_target() const { return is_applied && target_rate > 0; }
};

struct WeightState {
  float weight, gradient, first, second;
};

struct AdamW {
  Span<float> weights, first_moments, second_moments;
  Span<const float> gradients;
  Span<uint32_t> steps, skipped;
  Span<float> gradient_norm;
  Schedule learning_rate;
  // 1 - beta and log(beta) are computed in f64 by the caller. An f32 beta near 1 would lose most of their
  // digits.
  float one_minus_beta1, one_minus_beta2, log_beta1, log_beta2;
  float epsilon, weight_decay, clip_norm;
  Optional<Target> target;
  WL_FIELDS(weights, first_moments, second_moments, gradients, steps, skipped, gradient_norm, learning_rate,
            one_minus_beta1, one_minus_beta2, log_beta1, log_beta2, epsilon, weight_decay, clip_norm, target)

  void check() const {
    require(first_moments.size == weights.size && second_moments.size == weights.size &&
                gradients.size == weights.size,
            "the moments and gradients must have one element per weight");
    require(steps.size == 1 && skipped.size == 1 && gradient_norm.size == 1,
            "steps, skipped and gradientNorm must each have one element");
    if (target) target.check(weights.size);
  }

  // The scalars that do not depend on the gradients.
  WL_HD StepScalars initial_scalars() const {
    const uint32_t done = steps[0];
    const float rate = learning_rate.at(done), step = static_cast<float>(done) + 1;
    return {1,
            1 - rate * weight_decay,
            rate / -expm1f(step * log_beta1),
            1 / sqrtf(-expm1f(step * log_beta2)),
            target ? target.rate_at(next_count(done)) : 0,
            done,
            is_finite(rate) && rate >= 0};
  }

  // Adds gradient clipping to the scalars, and decides whether the step is applied. `squares` is the squared
  // gradient norm, summed in f64, where finite f32 gradients cannot overflow. Exactly one caller sets
  // `records` to update the counters, and only after all others have read the step count.
  WL_HD StepScalars clipped(StepScalars scalars, double squares, bool records, const Faults& faults) const {
    const float norm = static_cast<float>(sqrt(squares));
    if (norm > clip_norm) scalars.gradient_scale = clip_norm / norm;
    // A squared gradient that overflowed would leave its second moment infinite forever.
    const float largest = norm * scalars.gradient_scale;
    const Fault cause = scalars.is_applied ? Fault::gradient_not_finite : Fault::value_out_of_range;
    scalars.is_applied = scalars.is_applied && is_finite(largest * largest);
    if (!records) return scalars;
    gradient_norm[0] = norm;
    if (scalars.is_applied) {
      steps[0] = next_count(scalars.done);
    } else {
      skipped[0] = next_count(skipped[0]);
      faults.raise(cause);
    }
    return scalars;
  }

  WL_HD WeightState read(int64_t index) const {
    return {weights[index], gradients[index], first_moments[index], second_moments[index]};
  }

  // Returns the new weight.
  WL_HD float update(int64_t index, const WeightState& old, const StepScalars& scalars) const {
    const float gradient = old.gradient * scalars.gradient_scale;
    const float first = flushed(old.first - one_minus_beta1 * old.first + one_minus_beta1 * gradient);
    const float second =
        flushed(old.second - one_minus_beta2 * old.second + one_minus_beta2 * gradient * gradient);
    const float change = scalars.step_size * first / (sqrtf(second) * scalars.second_scale + epsilon);
    const float weight = old.weight * scalars.decay - change;
    first_moments[index] = first;
    second_moments[index] = second;
    weights[index] = weight;
    return weight;
  }

  // Flushes tiny moments to zero. A dead unit's moments would otherwise decay to subnormal numbers and stay
  // there, and arithmetic on subnormals is slow.
  WL_HD static float flushed(float moment) { return fabsf(moment) < 0x1p-120f ? 0 : moment; }
};

struct AdamWStep {
  AdamW optimizer;
  std::vector<StateCopy> layer_state;
  WL_FIELDS(optimizer, layer_state)

  void check() const {
    optimizer.check();
    check_state_copies(layer_state);
  }
};

void adamw(const Stream& stream, const AdamWStep& step);
// Returns whether it moved the target.
bool adamw_on_cpu(const Stream& stream, const AdamW& optimizer);

}  // namespace wl::nn
