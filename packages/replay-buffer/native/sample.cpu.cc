#include <per-tree/native/descent.h>

#include <algorithm>
#include <utility>

#include "sample.h"

namespace replay {
namespace {

// This and draw_uniformly return whether there was anything to draw.
bool draw_by_priority(const wl::Stream& stream, const BatchDraw& batch) {
  const per_tree::Tree tree = batch.by_priority.tree.on(stream);
  const double total = tree.total_on_cpu();
  if (!(total > 0)) return false;
  const int64_t count = batch.indices.size;
  const wl::Draws draws = batch.counter.draws();
  const per_tree::Strata strata = per_tree::Strata::of(count, true);
  const auto mass_at = [&](int64_t index) { return strata.fraction(draws, index) * total; };
  const auto found = [&](int64_t index, int32_t slot) {
    batch.indices[index] = slot;
    batch.weights[index] = tree.leaves[slot];
  };
  per_tree::descend_on_cpu(stream, tree, count, mass_at, found);
  float* weights = batch.weights.data;
  const float lowest = *std::min_element(weights, weights + count);
  const float beta = batch.by_priority.beta.at(batch.ring.counters[kSamples]);
  for (int64_t index = 0; index < count; ++index) weights[index] = weight_of(weights[index], lowest, beta);
  return true;
}

bool draw_uniformly(const BatchDraw& batch, const RingState& now) {
  const wl::Draws draws = batch.counter.draws();
  for (int64_t index = 0; index < batch.indices.size; ++index) {
    batch.indices[index] = batch.uniform_slot(now, draws, index);
    if (batch.indices[index] < 0) return false;
    batch.weights[index] = 1;
  }
  return true;
}

void choose_slots(const wl::Stream& stream, const BatchDraw& batch, const RingState& now) {
  const int64_t count = batch.indices.size;
  if (batch.given) {
    for (int64_t index = 0; index < count; ++index) {
      batch.indices[index] = batch.given_slot(now, index, stream.faults());
      batch.weights[index] = batch.indices[index] >= 0;
    }
  } else if (batch.by_priority ? draw_by_priority(stream, batch) : draw_uniformly(batch, now)) {
    batch.advance(batch.counter.draws(), batch.ring.counters[kSamples]);
  } else {
    stream.faults().raise(wl::Fault::nothing_to_draw);
    std::fill_n(batch.indices.data, count, kNoSlot);
    std::fill_n(batch.weights.data, count, 0.0f);
  }
}

Draw find_episode_end(const BatchDraw& batch, const RingState& now, int32_t slot) {
  if (slot < 0 || !batch.steps.is_multi_step()) return {slot, slot >= 0, false};
  const int32_t max_steps = batch.steps.max_steps(batch.ring, now, slot);
  for (int32_t step = 0; step < max_steps; ++step) {
    const int32_t later = batch.ring.steps_later(slot, step);
    const bool terminated = batch.steps.is_terminated(later);
    if (terminated || batch.steps.is_cut_off(batch.ring, later)) return {slot, step + 1, terminated};
  }
  return {slot, max_steps, false};
}

void gather(const BatchDraw& batch, const FieldCopies& copies, const RingState& now, int64_t begin,
            int64_t end, const wl::Faults& faults) {
  constexpr int kGroup = 256;
  int32_t slots[2][kGroup];  // of each row's first and last step
  int count = 0;
  int64_t first_row = begin * batch.ring.length;
  const auto flush = [&] {
    for (const FieldCopy& copy : copies) {
      copy_rows_on_cpu(Direction::out_of_ring, copy, first_row, slots[copy.from_last_step], count, faults);
    }
    first_row += std::exchange(count, 0);
  };
  for (int64_t index = begin; index < end; ++index) {
    const Draw draw = find_episode_end(batch, now, batch.indices[index]);
    for (int32_t step = 0; step < batch.ring.length; ++step) {
      batch.steps.write_step_outputs(batch.ring, draw, index, step);
      for (const bool last : {false, true})
        slots[last][count] = batch.steps.slot_of(batch.ring, draw, step, last);
      if (++count == kGroup) flush();
    }
  }
  flush();
}

}  // namespace

void sample_on_cpu(const wl::Stream& stream, const BatchDraw& batch, const FieldCopies& copies) {
  const RingState now = batch.ring.state();
  batch.written_at_draw[0] = now.written;
  choose_slots(stream, batch, now);
  stream.on_ranges(
      batch.indices.size, wl::ceil_div(rows_per_thread(copies), batch.ring.length),
      [&](int64_t begin, int64_t end) { gather(batch, copies, now, begin, end, stream.faults()); });
}

}  // namespace replay
