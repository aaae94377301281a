// Turns a batch's TD errors into stored priorities.
#pragma once

#include "power.h"
#include "ring.h"

namespace replay {

inline constexpr double kLargestError = 1e6;

// While health is low, rows whose action is far from the batch's mean get more priority.
struct Diversity {
  wl::Scalar<float> health;
  wl::AnyInput actions;
  float below, strength;
  WL_FIELDS(health, actions, below, strength)

  WL_HD double action(int64_t position) const {
    return wl::load_as<double>(actions.data, actions.dtype,
                               actions.contiguous() ? position : position * actions.stride);
  }

  // What a unit of distance from the mean adds to the factor. NaN if health is.
  WL_HD double slope() const {
    const float now = health.value();
    return now >= below ? 0 : per_tree::rounded_product(strength, 1.0 - now);
  }
};

struct UpdatePriorities {
  ConstRing ring;
  Priorities priorities;
  wl::Span<const uint64_t> stamp;  // the rows written when the batch was drawn
  wl::Span<const int32_t> indices;
  wl::Column<const float> errors;
  double alpha, epsilon;
  wl::Optional<Diversity> diversity;
  WL_FIELDS(ring, priorities, stamp, indices, errors, alpha, epsilon, diversity)

  void check() const {
    ring.check();
    priorities.check(ring.capacity);
    wl::require(stamp.size == 1 && indices.size <= INT32_MAX, "needs a batch");
    wl::require(errors.size == indices.size && (!diversity || diversity.actions.size() == indices.size),
                "needs one error, and one action, for each row of the batch");
    wl::require(diversity.actions.contiguous() || diversity.actions.cols == 1,
                "actions must be contiguous or a single column");
  }
};

// The changes of one update, as per_tree::update takes them.
struct PriorityChanges {
  UpdatePriorities update;
  Position now;
  uint64_t added_since;
  float largest;
  double slope, mean_action;

  WL_HD PriorityChanges(const UpdatePriorities& update, double slope, double mean_action)
      : update(update),
        now(update.ring.position()),
        added_since(now.written - update.stamp[0]),
        largest(update.priorities.largest[0]),
        slope(slope),
        mean_action(mean_action) {}

  WL_HD double boost(int64_t position) const {
    return slope == 0 ? 1 : linear(slope, 1, fabs(update.diversity.action(position) - mean_action));
  }

  WL_HD bool accepts(const per_tree::Change& change, int64_t position, const wl::Faults& faults) const {
    if (change.slot == kNoSlot) return false;
    const bool is_slot = change.slot >= 0 && change.slot < now.capacity;
    // The bound keeps the boosted priority within f32.
    if (!is_slot || !wl::is_finite(change.value) || !(boost(position) < 1e32)) {
      faults.raise(is_slot ? wl::Fault::not_finite : wl::Fault::index_out_of_range, position);
      return false;
    }
    const int32_t age = now.age_of(change.slot);
    return static_cast<uint64_t>(age) >= added_since && age >= update.ring.unripe_rows() && age < now.size;
  }

  WL_HD float priority(int64_t position, float error) const {
    const double base = wl::smaller(fabs(double{error}) + update.epsilon, kLargestError);
    return static_cast<float>(power(base, update.alpha) * boost(position));
  }

  WL_HD void stored(float priority) const {
    if (priority <= largest) return;
    float* target = update.priorities.largest.data;
#ifdef WL_DEVICE_PASS
    // Positive floats order as their bits do.
    atomicMax(reinterpret_cast<int*>(target), wl::bit_cast<int>(priority));
#else
    *target = wl::larger(*target, priority);
#endif
  }
};

void update_priorities(const wl::Stream& stream, const UpdatePriorities& arguments);

}  // namespace replay
