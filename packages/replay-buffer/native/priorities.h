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
    return wl::load_as<double>(actions.data, actions.dtype, actions.offset(position));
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
  }
};

// The changes of one update, as per_tree::update takes them.
struct PriorityChanges {
  const UpdatePriorities& update;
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

  WL_HD per_tree::Change read(int64_t position, const wl::Faults& faults) const {
    const per_tree::Change change{update.indices[position], update.errors[position]};
    if (change.slot == kNoSlot) return {};
    if (change.slot < 0 || change.slot >= now.capacity) {
      faults.raise(wl::Fault::index_out_of_range, position);
      return {};
    }
    // The bound keeps the boosted priority within f32.
    if (!wl::is_finite(change.value) || !(boost(position) < 1e32)) {
      faults.raise(wl::Fault::not_finite, position);
      return {};
    }
    const int32_t age = now.age_of(change.slot);
    const bool is_same_row = static_cast<uint64_t>(age) >= added_since && age < now.size;
    return is_same_row && age >= update.ring.unripe_rows() ? change : per_tree::Change{};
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
