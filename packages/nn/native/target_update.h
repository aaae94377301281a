// Moves a target network's weights toward the live ones.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl::nn {

struct Target {
  Span<float> weights;
  float rate;
  uint32_t every;
  bool average;
  WL_FIELDS(weights, rate, every, average)

  void check(int64_t size) const {
    require(weights.size == size && every > 0, "the target must have as many weights as the network");
  }

  // How far step number `step`, counted from 1, moves it.
  WL_HD float rate_at(uint32_t step) const {
    if (step % every != 0) return 0;
    return average ? larger(rate, 1.0f / static_cast<float>(step / every)) : rate;
  }
};

// A rate of 1 copies exactly, whatever the target held.
WL_HD float follow(float target, float live, float rate) {
  return rate == 1 ? live : target + rate * (live - target);
}

// Counts stop at their largest value, since starting again from 0 would restart schedules.
WL_HD uint32_t next_count(uint32_t count) {
  return count + (count != UINT32_MAX);
}

struct TargetUpdate {
  Span<const float> live;
  Target target;
  Span<uint32_t> steps;
  WL_FIELDS(live, target, steps)

  void check() const {
    target.check(live.size);
    require(steps.size == 1, "steps must have one element");
  }

  WL_HD void operator()(int64_t index) const {
    const float rate = target.rate_at(next_count(steps[0]));
    if (rate > 0) target.weights[index] = follow(target.weights[index], live[index], rate);
  }

  WL_HD void finish() const { steps[0] = next_count(steps[0]); }
};

void update_target(const Stream& stream, const TargetUpdate& update);

}  // namespace wl::nn
