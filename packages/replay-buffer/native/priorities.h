// Turns a batch's TD errors into stored priorities.
#pragma once

#include "power.h"
#include "ring.h"

namespace replay {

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

  // What each unit of distance from the mean action adds to the boost. It is NaN if health is NaN.
  WL_HD double slope() const {
    const float now = health.value();
    return now >= below ? 0 : wl::rounded_product(strength, 1.0 - now);
  }
};

struct UpdatePriorities {
  ConstRing ring;
  Priorities priorities;
  wl::Span<const uint64_t> written_at_draw;  // the rows written when the batch was drawn
  wl::Span<const int32_t> indices;
  wl::Column<const float> errors;
  PriorityFormula formula;
  wl::Optional<Diversity> diversity;
  WL_FIELDS(ring, priorities, written_at_draw, indices, errors, formula, diversity)

  void check() const {
    ring.check();
    priorities.check(ring.capacity);
    wl::require(written_at_draw.size == 1 && indices.size <= INT32_MAX, "needs a batch");
    wl::require(errors.size == indices.size && (!diversity || diversity.actions.size() == indices.size),
                "needs one error, and one action, for each row of the batch");
    wl::require(diversity.actions.contiguous() || diversity.actions.cols == 1,
                "actions must be contiguous or a single column");
  }

  WL_HD bool has_finite_error(int64_t position) const {
    return indices[position] != kNoSlot && wl::is_finite(errors[position]);
  }
};

// What an update needs to know about the whole batch.
struct BatchSummary {
  double slope, mean_action;
  bool has_finite_error;
};

// The changes of one update, as per_tree::update takes them.
struct PriorityChanges {
  UpdatePriorities update;
  RingState now;
  uint64_t added_since;
  float largest;
  bool has_gaps;
  const BatchSummary* summary;  // may be null
  double slope, mean_action;

  WL_HD PriorityChanges(const UpdatePriorities& update, const BatchSummary* summary)
      : update(update),
        now(update.ring.state()),
        added_since(now.written - update.written_at_draw[0]),
        largest(update.priorities.largest[0]),
        has_gaps(update.ring.gaps() > 0),
        summary(summary),
        slope(summary ? summary->slope : 0),
        mean_action(summary ? summary->mean_action : 0) {}

  // If no error is finite, the network has failed and not the rows. This is called only for a row whose error
  // is not finite.
  WL_HD bool whole_batch_failed() const {
    if (summary) return !summary->has_finite_error;
    WL_NO_UNROLL
    for (int32_t position = 0; position < update.indices.size; ++position) {
      if (update.has_finite_error(position)) return false;
    }
    return true;
  }

  WL_HD double boost(int64_t position) const {
    return slope == 0 ? 1 : wl::linear(slope, 1, fabs(update.diversity.action(position) - mean_action));
  }

  WL_HD bool accepts(const per_tree::Change& change, int64_t position, const wl::Faults& faults) const {
    if (change.slot == kNoSlot) return false;
    const bool is_slot = change.slot >= 0 && change.slot < now.capacity;
    // The bound keeps the boosted priority within f32.
    if (!is_slot || !(boost(position) < 1e32)) {
      faults.raise(is_slot ? wl::Fault::not_finite : wl::Fault::index_out_of_range, position);
      return false;
    }
    if (!wl::is_finite(change.value)) {
      faults.raise(wl::Fault::td_error_not_finite, change.slot);
      if (whole_batch_failed()) return false;
    }
    if (has_gaps && update.ring.is_gap(change.slot)) return false;
    const int32_t age = now.age_of(change.slot);
    return static_cast<uint64_t>(age) >= added_since && age >= update.ring.pending_rows() && age < now.size;
  }

  WL_HD float priority(int64_t position, float error) const {
    const float plain = update.formula(error);
    return wl::is_finite(error) ? static_cast<float>(plain * boost(position)) : plain;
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
