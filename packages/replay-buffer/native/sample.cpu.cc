#include <per-tree/native/descent.h>

#include <algorithm>
#include <utility>

#include "sample.h"

namespace replay {
namespace {

// Both kinds of draw return whether there was anything to draw.
bool draw_by_priority(const wl::Stream& stream, const Choice& choice) {
  const per_tree::Tree tree = choice.by_priority.tree.on(stream);
  const double total = tree.total_on_cpu();
  if (!(total > 0)) return false;
  const int64_t count = choice.indices.size;
  const wl::Draws draws = choice.counter.draws();
  const per_tree::Strata strata = per_tree::Strata::of(count, true);
  const auto mass_at = [&](int64_t index) { return strata.share(draws, index) * total; };
  const auto found = [&](int64_t index, int32_t slot) {
    choice.indices[index] = slot;
    choice.weights[index] = tree.leaves[slot];
  };
  per_tree::descend_on_cpu(stream, tree, count, mass_at, found);
  float* weights = choice.weights.data;
  const float lowest = *std::min_element(weights, weights + count);
  const float beta = choice.by_priority.beta.at(choice.ring.counters[kSamples]);
  for (int64_t index = 0; index < count; ++index) weights[index] = weight_of(weights[index], lowest, beta);
  return true;
}

bool draw_uniformly(const Choice& choice, const Position& now) {
  const wl::Draws draws = choice.counter.draws();
  for (int64_t index = 0; index < choice.indices.size; ++index) {
    choice.indices[index] = choice.uniform_slot(now, draws, index);
    if (choice.indices[index] < 0) return false;
    choice.weights[index] = 1;
  }
  return true;
}

void choose(const wl::Stream& stream, const Choice& choice, const Position& now) {
  const int64_t count = choice.indices.size;
  if (choice.given) {
    for (int64_t index = 0; index < count; ++index) {
      choice.indices[index] = choice.given_slot(now, index, stream.faults());
      choice.weights[index] = choice.indices[index] >= 0;
    }
  } else if (choice.by_priority ? draw_by_priority(stream, choice) : draw_uniformly(choice, now)) {
    choice.advance(choice.counter.draws(), choice.ring.counters[kSamples]);
  } else {
    stream.faults().raise(wl::Fault::nothing_to_draw);
    std::fill_n(choice.indices.data, count, kNoSlot);
    std::fill_n(choice.weights.data, count, 0.0f);
  }
}

Draw follow(const Choice& choice, const Position& now, int32_t slot) {
  if (slot < 0 || !choice.steps.are_followed()) return {slot, slot >= 0, false};
  const int32_t reach = choice.steps.reach(choice.ring, now, slot);
  for (int32_t step = 0; step < reach; ++step) {
    const int32_t later = choice.ring.steps_later(slot, step);
    const bool terminated = choice.steps.is_terminated(later);
    if (terminated || choice.steps.is_cut_off(choice.ring, later)) return {slot, step + 1, terminated};
  }
  return {slot, reach, false};
}

void gather(const Choice& choice, const FieldMoves& moves, const Position& now, int64_t begin, int64_t end,
            const wl::Faults& faults) {
  constexpr int kGroup = 256;
  int32_t slots[2][kGroup];  // of each row's first and last step
  int count = 0;
  int64_t first_row = begin * choice.ring.length;
  const auto flush = [&] {
    for (const FieldMove& move : moves) {
      move_rows_on_cpu(Direction::out_of_ring, move, first_row, slots[move.from_last_step], count, faults);
    }
    first_row += std::exchange(count, 0);
  };
  for (int64_t index = begin; index < end; ++index) {
    const Draw draw = follow(choice, now, choice.indices[index]);
    for (int32_t step = 0; step < choice.ring.length; ++step) {
      choice.steps.describe(choice.ring, draw, index, step);
      for (const bool last : {false, true})
        slots[last][count] = choice.steps.slot_of(choice.ring, draw, step, last);
      if (++count == kGroup) flush();
    }
  }
  flush();
}

}  // namespace

void sample_on_cpu(const wl::Stream& stream, const Choice& choice, const FieldMoves& moves) {
  const Position now = choice.ring.position();
  choice.stamp[0] = now.written;
  choose(stream, choice, now);
  stream.on_ranges(
      choice.indices.size, wl::ceil_div(rows_per_thread(moves), choice.ring.length),
      [&](int64_t begin, int64_t end) { gather(choice, moves, now, begin, end, stream.faults()); });
}

}  // namespace replay
