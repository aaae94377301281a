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

// Finds where the episode of a drawn slot ends. One warp does it, and each lane looks at a few steps at once.
WL_DEVICE Draw find_episode_end(const BatchDraw& batch, const wl::Divisor& envs, const RingState& now,
                                const Draw& draw) {
  constexpr int kPerLane = 4;
  if (draw.slot < 0) return {draw.slot, draw.length, 0, false};
  const uint32_t max_steps = batch.steps.max_steps(envs, now, draw);
  for (uint32_t first = 0; first < max_steps; first += kPerLane * wl::kWarp) {
    const uint32_t own_first = first + kPerLane * wl::lane_index();
    int32_t slots[kPerLane];
    WL_UNROLL
    for (int item = 0; item < kPerLane; ++item)
      slots[item] = batch.ring.steps_later(draw.slot, wl::smaller(own_first + item, max_steps - 1));
    const auto [terminated, cut_off] = batch.steps.episodes.endings(batch.ring, slots);
    const unsigned lanes = __ballot_sync(wl::kAllLanes, terminated | cut_off);
    if (lanes == 0) continue;
    const int own_steps = __ffs(terminated | cut_off);
    const uint32_t own_end = (own_first + own_steps) << 1 | (terminated << 1 >> own_steps & 1);
    const uint32_t end = __shfl_sync(wl::kAllLanes, own_end, __ffs(lanes) - 1);
    return {draw.slot, draw.length, static_cast<int32_t>(end >> 1), (end & 1) != 0};
  }
  return {draw.slot, draw.length, static_cast<int32_t>(max_steps), false};
}

// How many draws that cover starts a block is all but sure to make in one round of attempts.
inline int most_even_draws(int64_t length) {
  return wl::larger<int64_t>(per_tree::kBlockThreads / (8 * length), 1);
}

// Makes the block's `count` draws of sequences that cover starts, and gives each to the warp of its number. A
// draw takes about as many attempts as a sequence has steps, so all threads share them, and the first that
// succeeds wins. It calls wait() before it reads any memory.
template <class Wait>
WL_DEVICE Draw draw_evenly(const BatchDraw& batch, int64_t first, int count, const Wait& wait) {
  constexpr uint32_t kNone = ~0u;
  __shared__ uint32_t first_whole[per_tree::kWorkerWarps], winners[per_tree::kWorkerWarps];
  __shared__ int2 attempted[per_tree::kBlockThreads];
  const uint32_t lanes = per_tree::kBlockThreads / count, own = threadIdx.x / lanes;
  bool is_done = static_cast<int>(own) >= count;
  if (threadIdx.x < per_tree::kWorkerWarps) first_whole[threadIdx.x] = winners[threadIdx.x] = kNone;
  __syncthreads();
  wait(own);
  const BufferState state(batch);
  for (uint32_t attempt = threadIdx.x - own * lanes;; attempt += lanes) {
    Draw draw{};
    if (!is_done) {
      draw = batch.attempt_even_draw(state.now, state.gaps, state.draws, first + own, attempt);
      attempted[threadIdx.x] = {draw.slot, draw.length};
      if (batch.is_whole(draw)) atomicMin(&first_whole[own], attempt);
    }
    __syncthreads();
    // Later attempts need no flags. The first whole one reads them only to have them in the cache.
    if (!is_done && attempt <= first_whole[own] &&
        (draw.slot < 0 ||
         (batch.steps.episodes.is_first(batch.ring, state.now, draw.slot) | batch.is_whole(draw))))
      atomicMin(&winners[own], threadIdx.x);
    __syncthreads();
    const uint32_t winner = winners[wl::smaller(wl::lane_index(), count - 1)];
    if (__all_sync(wl::kAllLanes, winner != kNone)) {
      const int2 found = attempted[__shfl_sync(wl::kAllLanes, winner, wl::warp_index())];
      return {found.x, found.y};
    }
    is_done = is_done || winners[own] != kNone;
  }
}

// A whole warp must call it. With nothing to draw, it gives kNoSlot and the priority 0.
WL_DEVICE per_tree::Hit prioritized_draw(const per_tree::Tree& tree, const per_tree::Strata& strata,
                                         const wl::Draws& draws, int64_t index, int lane_bits) {
  const per_tree::WarpNode top(tree, tree.top, 0);
  const double mass = wl::rounded_product(strata.fraction(draws, index), top.total());
  const per_tree::Hit hit = per_tree::descend(tree, top, mass, lane_bits);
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
