// The ways in which a GPU chooses a draw's slot, and follows its episode.
#pragma once

#include <per-tree/native/counter_warp.cuh>
#include <per-tree/native/descent.cuh>

#include "sample.h"

namespace replay {

// All that a draw reads of the buffer's counters, in one trip to memory.
struct BufferState {
  wl::Draws draws;
  Epochs::State epoch;
  uint64_t gaps;
  RingState now;

  WL_DEVICE explicit BufferState(const BatchDraw& batch)
      : draws(batch.counter.draws()),
        epoch(batch.epochs ? batch.epochs.state() : Epochs::State{}),
        gaps(batch.ring.gaps()),
        now(batch.ring.state()) {
    wl::compute_now(draws.seed, draws.call, epoch.written_at_start, epoch.position, gaps, now.written);
  }
};

// Makes one draw that needs no other thread.
WL_DEVICE int32_t plain_slot(const BatchDraw& batch, const BufferState& state, int64_t index,
                             const wl::Faults& faults) {
  if (!batch.given && !batch.epochs) [[likely]]
    return batch.uniform_slot(state.now, state.gaps, state.draws, index);
  if (batch.given) return batch.given_slot(state.now, index, faults);
  if (state.gaps > 0) return batch.indices[index];  // from skip_gaps_kernel
  const EpochOrder order(state.epoch, batch.ring, state.now, state.draws);
  return order.size > 0 ? order.slot(index) : kNoSlot;
}

// Finds where the episode of a drawn slot ends. One warp does it, and looks at 32 steps at a time.
WL_DEVICE Draw find_episode_end(const BatchDraw& batch, const RingState& now, const Draw& draw) {
  if (draw.slot < 0) return {draw.slot, draw.length, 0, false};
  const int32_t max_steps = batch.steps.max_steps(batch.ring, now, draw);
  for (int64_t first = 0; first < max_steps; first += wl::kWarp) {
    const int32_t step = wl::smaller<int64_t>(first + wl::lane_index(), max_steps - 1);
    const int32_t later = batch.ring.steps_later(draw.slot, step);
    const bool terminated = batch.steps.episodes.is_terminated(later);
    const bool cut_off = batch.steps.episodes.is_cut_off(batch.ring, later);
    const unsigned terminations = __ballot_sync(wl::kAllLanes, terminated);
    const int end = __ffs(terminations | __ballot_sync(wl::kAllLanes, cut_off));
    if (end > 0)
      return {draw.slot, draw.length, static_cast<int32_t>(first + end),
              (terminations >> (end - 1) & 1) != 0};
  }
  return {draw.slot, draw.length, max_steps, false};
}

// Makes the block's `count` draws of sequences that cover starts. A draw takes about as many attempts as a
// sequence has steps, so all threads share them, and the first that succeeds wins.
WL_DEVICE void draw_evenly(const BatchDraw& batch, int64_t first, int count, Draw* drawn) {
  constexpr uint32_t kNone = ~0u;
  __shared__ uint32_t winners[per_tree::kWorkerWarps];
  const BufferState state(batch);
  const int lanes = per_tree::kBlockThreads / count, own = threadIdx.x / lanes;
  bool is_done = own >= count;
  if (threadIdx.x < per_tree::kWorkerWarps) winners[threadIdx.x] = kNone;
  for (uint32_t attempt = threadIdx.x % lanes; !__syncthreads_and(is_done); attempt += lanes) {
    Draw draw{};
    if (!is_done && batch.attempt_even_draw(state.now, state.gaps, state.draws, first + own, attempt, draw))
      atomicMin(&winners[own], attempt);
    __syncthreads();
    if (is_done) continue;
    if (winners[own] == attempt) drawn[own] = draw;
    is_done = winners[own] != kNone;
  }
}

// A whole warp must call it. With nothing to draw, it gives kNoSlot and the priority 0.
WL_DEVICE per_tree::Hit prioritized_draw(const per_tree::Tree& tree, const per_tree::Strata& strata,
                                         const wl::Draws& draws, int64_t index) {
  const per_tree::WarpNode top(tree, tree.top, 0);
  const double mass = wl::rounded_product(strata.fraction(draws, index), top.total());
  const per_tree::Hit hit = per_tree::descend(tree, top, mass);
  return top.total() > 0 ? hit : per_tree::Hit{kNoSlot, 0, 0};
}

inline constexpr int kSkipGapsThreads = 1024;

// In an epoch with gaps, a draw's slot depends on all the draws before it. One block then writes the indices
// and advances the epoch, ahead of the kernel that gathers.
WL_DEVICE void skip_gaps_kernel(const wl::PreviousKernel& previous, const Ring& ring, const Epochs& epochs,
                                const wl::RandomState& counter, const wl::Span<int32_t>& indices) {
  previous.wait(ring);
  if (ring.gaps() == 0) return;
  const EpochOrder order(epochs.state(), ring, ring.state(), counter.draws());
  for (int64_t first = 0, found = 0; found < indices.size; first += kSkipGapsThreads) {
    if (found == 0 && order.proves_empty(first)) {
      for (int64_t index = threadIdx.x; index < indices.size; index += kSkipGapsThreads)
        indices[index] = kNoSlot;
      return;
    }
    const int32_t slot = order.slot(first + threadIdx.x), is_row = !ring.is_gap(slot);
    int32_t in_tile;
    const int64_t index = found + wl::block_exclusive_sum<kSkipGapsThreads>(is_row, in_tile);
    if (is_row && index < indices.size) indices[index] = slot;
    if (is_row && index == indices.size - 1) order.advance(epochs, counter, first + threadIdx.x + 1);
    found += in_tile;
  }
}

}  // namespace replay
