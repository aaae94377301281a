// Moves a target network's weights toward the live ones.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

#include <vector>

namespace wl::nn {

struct Target {
  Matrix<float> weights;  // one row per member
  float rate;
  uint32_t every;
  bool average;
  WL_FIELDS(weights, rate, every, average)

  void check(int64_t members, int64_t size) const {
    require(weights.rows == members && weights.cols == size && every > 0,
            "the target must have as many weights as the network");
  }

  WL_HD bool depends_on_step() const { return every > 1 || average; }

  // The interpolation rate of step number `step`, counted from 1. It is 0 on steps that do not update.
  WL_HD float rate_at(uint32_t step) const {
    if (!depends_on_step()) return rate;
    if (step % every != 0) return 0;
    return average ? larger(rate, 1.0f / static_cast<float>(step / every)) : rate;
  }
};

// A rate of 1 copies exactly, even if the target held NaN or infinity.
WL_HD float polyak_update(float target, float live, float rate) {
  return rate == 1 ? live : target + rate * (live - target);
}

// Counters saturate, because wrapping around to 0 would restart the schedules.
WL_HD uint32_t next_count(uint32_t count) {
  return count + (count != UINT32_MAX);
}

// One state tensor of a custom layer, in the live network and in the target network.
struct StateCopy {
  AnyInput source;
  AnyOutput target;
  WL_FIELDS(source, target)
};

inline void check_state_copies(const std::vector<StateCopy>& copies) {
  for (const auto& [source, target] : copies) {
    require(source.dtype == target.dtype && source.size() == target.size(),
            "the target's layer state must have the dtypes and sizes of the network's");
  }
}

// Makes the copies if `*is_due` is true when they run. It points to device memory on a GPU.
void copy_layer_state(const Stream& stream, const std::vector<StateCopy>& copies, const bool* is_due);

struct TargetUpdate {
  Matrix<const float> live;
  Target target;
  Span<uint32_t> steps;
  WL_FIELDS(live, target, steps)

  void check() const {
    target.check(live.rows, live.cols);
    require(live.rows == 1 || live.stride == target.weights.stride, "the networks must have the same layout");
    require(is_aligned(live.data, 16) && is_aligned(target.weights.data, 16), "the weights must be aligned");
    require(steps.size == 1, "steps must have one element");
  }

  // All members as one run of floats. The padding between them is zero, and stays so.
  WL_HD int64_t size() const { return (live.rows - 1) * live.stride + live.cols; }
};

struct TargetStep {
  TargetUpdate update;
  std::vector<StateCopy> layer_state;
  WL_FIELDS(update, layer_state)

  void check() const {
    update.check();
    check_state_copies(layer_state);
  }
};

void update_target(const Stream& stream, const TargetStep& step);
void update_target_on_cpu(const Stream& stream, const TargetUpdate& update, bool* moved_target);
// CPU only.
void move_target(float* target, const float* live, int64_t count, float rate);

}  // namespace wl::nn
