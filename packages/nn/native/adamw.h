// AdamW (Loshchilov and Hutter, 2019), after clipping by the global norm, and then the target's update.
#pragma once

#include "schedule.h"
#include "target_update.h"

namespace wl::nn {

// What is the same for every weight in one step.
struct StepFactors {
  float gradient_scale, decay, step_size, second_scale, target_rate;
  uint32_t done;  // steps before this one
  bool taken;

  WL_HD bool moves_target() const { return taken && target_rate > 0; }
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
  // 1 - beta and log(beta) come from f64: near 1, an f32 beta would lose most of their digits.
  float first_rate, second_rate, log_beta1, log_beta2;
  float epsilon, weight_decay, clip_norm;
  Optional<Target> target;
  WL_FIELDS(weights, first_moments, second_moments, gradients, steps, skipped, gradient_norm, learning_rate,
            first_rate, second_rate, log_beta1, log_beta2, epsilon, weight_decay, clip_norm, target)

  void check() const {
    require(first_moments.size == weights.size && second_moments.size == weights.size &&
                gradients.size == weights.size,
            "moments and gradients must be as many as weights");
    require(steps.size == 1 && skipped.size == 1 && gradient_norm.size == 1, "counts must have one element");
    if (target) target.check(weights.size);
  }

  // The part that does not wait for the gradients.
  WL_HD StepFactors first_factors() const {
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

  // `squares` is summed in f64, where no finite f32 gradients overflow. One caller `records` the outcome,
  // once no other will read the step count.
  WL_HD StepFactors clipped(StepFactors factors, double squares, bool records, const Faults& faults) const {
    const float norm = static_cast<float>(sqrt(squares));
    if (norm > clip_norm) factors.gradient_scale = clip_norm / norm;
    // A square that overflowed would leave its second moment infinite for good.
    const float largest = norm * factors.gradient_scale;
    const Fault cause = factors.taken ? Fault::gradient_not_finite : Fault::value_out_of_range;
    factors.taken = factors.taken && is_finite(largest * largest);
    if (!records) return factors;
    gradient_norm[0] = norm;
    if (factors.taken) {
      steps[0] = next_count(factors.done);
    } else {
      skipped[0] = next_count(skipped[0]);
      faults.raise(cause);
    }
    return factors;
  }

  WL_HD WeightState read(int64_t index) const {
    return {weights[index], gradients[index], first_moments[index], second_moments[index]};
  }

  // Returns the new weight.
  WL_HD float update(int64_t index, const WeightState& old, const StepFactors& factors) const {
    const float gradient = old.gradient * factors.gradient_scale;
    const float first = flushed(old.first - first_rate * old.first + first_rate * gradient);
    const float second = flushed(old.second - second_rate * old.second + second_rate * gradient * gradient);
    const float change = factors.step_size * first / (sqrtf(second) * factors.second_scale + epsilon);
    const float weight = old.weight * factors.decay - change;
    first_moments[index] = first;
    second_moments[index] = second;
    weights[index] = weight;
    return weight;
  }

  // A dead unit's moments decay into the subnormal numbers and stay there, where processors are slow.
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
