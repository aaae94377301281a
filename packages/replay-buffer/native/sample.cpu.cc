#include <per-tree/native/descent.h>

#include <algorithm>
#include <utility>

#include "sample.h"

namespace replay {
namespace {

// This and the next two return whether there was anything to draw.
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
  const Normalization normalize = batch.by_priority.normalize;
  WeightScale scale{normalize == Normalization::buffer_max ? tree.minimum_of_octet(tree.top, 0) : 0,
                    static_cast<float>(batch.by_priority.beta.at(batch.ring.counters[kSamples]))};
  write_weights(stream, batch.weights, normalize, &scale);
  batch.advance(draws, batch.ring.counters[kSamples]);
  return true;
}

bool draw_from_epochs(const wl::Stream& stream, const BatchDraw& batch, const RingState& now) {
  const EpochOrder order(batch.epochs.state(), batch.ring, now, batch.counter.draws());
  if (order.size == 0) return false;
  const int64_t count = batch.indices.size;
  int64_t taken = 0;
  if (batch.ring.gaps() == 0) {
    stream.on_ranges(count, per_tree::kDrawsPerThread, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) batch.indices[index] = order.slot(index);
    });
    taken = count;
  } else {
    for (int64_t found = 0; found < count; ++taken) {
      if (found == 0 && order.proves_empty(taken)) return false;
      batch.indices[found] = order.slot(taken);
      found += !batch.ring.is_gap(batch.indices[found]);
    }
  }
  std::fill_n(batch.weights.data, count, 1.0f);
  order.advance(batch.epochs, batch.counter, taken);
  return true;
}

// With `covers_starts`, it leaves each draw's length in the batch.
bool draw_uniformly(const wl::Stream& stream, const BatchDraw& batch, const RingState& now) {
  const wl::Draws draws = batch.counter.draws();
  const uint64_t gaps = batch.ring.gaps();
  if (batch.uniform_slot(now, gaps, draws, 0) < 0) return false;
  stream.on_ranges(batch.indices.size, per_tree::kDrawsPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      Draw draw{};
      if (batch.covers_starts) {
        uint32_t attempt = 0;
        do {
          draw = batch.attempt_even_draw(now, gaps, draws, index, attempt++);
        } while (!batch.is_whole(draw) && !batch.steps.episodes.is_first(batch.ring, now, draw.slot));
        batch.steps.sequences.lengths[index] = draw.length;
      } else {
        draw.slot = batch.uniform_slot(now, gaps, draws, index);
      }
      batch.indices[index] = draw.slot;
      batch.weights[index] = 1;
    }
  });
  batch.advance(draws, batch.ring.counters[kSamples]);
  return true;
}

void choose_slots(const wl::Stream& stream, const BatchDraw& batch, const RingState& now) {
  const int64_t count = batch.indices.size;
  if (batch.given) {
    for (int64_t index = 0; index < count; ++index) {
      batch.indices[index] = batch.given_slot(now, index, stream.faults());
      batch.weights[index] = batch.indices[index] >= 0;
    }
    return;
  }
  if (batch.by_priority ? draw_by_priority(stream, batch)
      : batch.epochs    ? draw_from_epochs(stream, batch, now)
                        : draw_uniformly(stream, batch, now))
    return;
  stream.faults().raise(wl::Fault::nothing_to_draw);
  std::fill_n(batch.indices.data, count, kNoSlot);
  std::fill_n(batch.weights.data, count, 0.0f);
}

Draw follow_episode(const BatchDraw& batch, const wl::Divisor& envs, const RingState& now, int64_t index) {
  const int32_t slot = batch.indices[index];
  if (slot < 0 || !batch.steps.looks_ahead()) return {slot, 1, slot >= 0, false};
  Draw draw{slot, batch.covers_starts ? batch.steps.sequences.lengths[index] : batch.ring.length, 0, false};
  const int32_t max_steps = batch.steps.max_steps(envs, now, draw);
  while (draw.steps < max_steps) {
    const int32_t later = batch.ring.steps_later(slot, draw.steps++);
    const Endings endings = batch.steps.episodes.endings<1>(batch.ring, {later});
    draw.terminated = endings.terminated;
    if (endings.terminated || endings.cut_off) break;
  }
  return draw;
}

void gather(const BatchDraw& batch, const FieldCopies& copies, const RingState& now, int64_t begin,
            int64_t end, const wl::Faults& faults) {
  constexpr int kGroup = 256;
  int32_t slots[2][kGroup];  // of each row's first and last step
  int count = 0;
  const auto envs = wl::Divisor::of(batch.ring.envs);
  int64_t first_row = begin * batch.ring.length;
  const auto flush = [&] {
    for (const FieldCopy& copy : copies) {
      const int32_t* own = slots[copy.from_last_step];
      if (copy.content == Content::rows) {
        copy_rows_on_cpu(Direction::out_of_ring, copy, first_row, own, count, faults);
        continue;
      }
      for (int place = 0; place < copy.stack; ++place) {
        int32_t frames[kGroup];
        for (int row = 0; row < count; ++row)
          frames[row] = batch.steps.frames.frame_in_stack(batch.ring, copy, own[row], place);
        copy_rows_on_cpu(Direction::out_of_ring, copy, first_row, frames, count, faults, place);
      }
    }
    first_row += std::exchange(count, 0);
  };
  for (int64_t index = begin; index < end; ++index) {
    const Draw draw = follow_episode(batch, envs, now, index);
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
