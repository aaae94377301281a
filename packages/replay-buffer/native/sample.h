// Fills a batch: chooses its slots, computes their importance weights and gathers their rows.
#pragma once

#include <warpline/ramp.h>

#include "epochs.h"
#include "steps.h"
#include "weights.h"

namespace replay {

struct ByPriority {
  per_tree::ConstStorage tree;
  wl::Ramp<double> beta;
  Normalization normalize;
  WL_FIELDS(tree, beta, normalize)
};

// Everything that fills a batch except its fields. Slots are `given`, or else drawn by priority, or else
// taken from shuffled `epochs`, or else drawn uniformly.
struct BatchDraw {
  Ring ring;
  wl::RandomState counter;
  wl::Span<uint64_t> written_at_draw;
  wl::Span<int32_t> indices;
  wl::Span<float> weights;
  wl::Optional<wl::Column<const int32_t>> given;
  wl::Optional<ByPriority> by_priority;
  wl::Optional<Epochs> epochs;
  bool covers_starts;  // see attempt_even_draw
  StepOptions steps;
  WL_FIELDS(ring, counter, written_at_draw, indices, weights, given, by_priority, epochs, covers_starts,
            steps)

  void check() const {
    ring.check();
    wl::require(written_at_draw.size == 1 && indices.size > 0 && indices.size <= INT32_MAX &&
                    weights.size == indices.size,
                "needs a batch");
    wl::require(!given || given.size == indices.size, "needs an index for each row of the batch");
    wl::require(given.present + by_priority.present + epochs.present + covers_starts <= 1 &&
                    (steps.sequences || !covers_starts),
                "needs one way to choose slots");
    if (epochs) epochs.check();
    steps.check(ring, indices.size);
    if (!by_priority) return;
    by_priority.tree.check();
    wl::require(by_priority.tree.capacity == ring.capacity &&
                    (by_priority.normalize != Normalization::buffer_max || by_priority.tree.minima),
                "needs the priorities of a ReplayBuffer");
  }

  // kNoSlot if there is nothing to draw. A draw that lands in a gap is made again.
  WL_HD int32_t uniform_slot(const RingState& now, uint64_t gaps, const wl::Draws& draws,
                             int64_t index) const {
    const int32_t youngest = ring.pending_rows(), candidates = now.size - youngest;
    if (candidates <= 0 || gaps >= static_cast<uint64_t>(now.size)) return kNoSlot;
    // Attempts count in the bits above the index, below those that Draws::below uses.
    const int64_t attempts = wl::smaller(candidates, 1 << 24);
    for (int64_t attempt = 0; attempt < attempts; ++attempt) {
      const int32_t slot = now.slot_aged(youngest + draws.below(attempt << 31 | index, candidates));
      if (gaps == 0 || !ring.is_gap(slot)) return slot;
    }
    return slot_by_counting(now, draws, attempts << 31 | index);
  }

  // For a ring that is nearly all gaps: counts the rows, and takes one by its rank.
  WL_HD int32_t slot_by_counting(const RingState& now, const wl::Draws& draws, int64_t index) const {
    int32_t rows = 0;
    WL_NO_UNROLL
    for (int32_t age = ring.pending_rows(); age < now.size; ++age) rows += !ring.is_gap(now.slot_aged(age));
    if (rows == 0) return kNoSlot;
    int32_t rank = draws.below(index, rows), age = ring.pending_rows();
    WL_NO_UNROLL
    while (ring.is_gap(now.slot_aged(age)) || rank-- > 0) ++age;
    return now.slot_aged(age);
  }

  // A row lies in `length` sequences, unless it is near its episode's start. To make up for that, a first row
  // also starts each shorter sequence. An attempt picks any row and any length. It succeeds if the sequence
  // is whole, or starts at a first row.
  WL_HD Draw attempt_even_draw(const RingState& now, uint64_t gaps, const wl::Draws& draws, int64_t index,
                               uint32_t attempt) const {
    Draw draw{};
    const wl::Bits128 bits = draws.bits(uint64_t{attempt} << 31 | index);
    const int32_t youngest = ring.pending_rows(), candidates = now.size - youngest;
    draw.length = 1 + wl::multiply_high(bits.high(), ring.length);
    draw.slot =
        candidates > 0 ? now.slot_aged(youngest + wl::multiply_high(bits.low(), candidates)) : kNoSlot;
    if (gaps > 0 && draw.slot >= 0 && ring.is_gap(draw.slot))
      draw.slot = uniform_slot(now, gaps, {bits.low(), 0}, 0);
    return draw;
  }

  // True too if there is nothing to draw.
  WL_HD bool is_whole(const Draw& draw) const { return draw.slot < 0 || draw.length == ring.length; }

  WL_HD int32_t given_slot(const RingState& now, int64_t index, const wl::Faults& faults) const {
    const int32_t slot = given[index];
    const int32_t age = slot >= 0 && slot < now.capacity ? now.age_of(slot) : -1;
    if (age >= ring.pending_rows() && age < now.size && !(ring.leaves_gaps && ring.is_gap(slot))) return slot;
    faults.raise(wl::Fault::index_out_of_range, index);
    return kNoSlot;
  }

  WL_HD void advance(const wl::Draws& draws, uint64_t samples) const {
    counter[1] = draws.call + 1;
    ring.counters[kSamples] = samples + 1;
  }
};

struct Sample {
  BatchDraw batch;
  std::vector<Field<wl::AnyInput, wl::AnyOutput>> fields;
  WL_FIELDS(batch, fields)
  static constexpr bool in_place = true;

  void check() const {
    batch.check();
    check_fields(fields, batch.ring, batch.steps.frames.count, batch.indices.size * batch.ring.length);
    batch.steps.episodes.check(fields, batch.ring);
  }
};

void sample(const wl::Stream& stream, const Sample& arguments);
void sample_on_cpu(const wl::Stream& stream, const BatchDraw& batch, const FieldCopies& copies);

// Turns the priorities in `weights` into weights. `scale` must hold beta, and for buffer_max the lowest
// priority.
void write_weights(const wl::Stream& stream, const wl::Span<float>& weights, Normalization normalize,
                   WeightScale* scale);

}  // namespace replay
