#include <warpline/parallel.h>

#include "sample.h"

#ifdef WL_CUDA_SOURCE
#include <per-tree/native/descent.cuh>

#include "fields.cuh"
#include "weights.cuh"
#endif

namespace replay {
namespace {

#ifdef WL_CUDA_SOURCE
using per_tree::kWorkers, per_tree::kBlockThreads;

// What turns a batch's priorities into weights.
struct Scale {
  float lowest, beta;
};

struct Plan {
  int draws_per_block;
  per_tree::Strata strata;
  wl::PartialResults posted;
  bool posts_priorities;  // in a prioritized batch that is small enough
  Scale* scale;           // for one that is not
  per_tree::Tree tree;
};

// By one warp, whose lanes look at 32 steps at a time.
WL_DEVICE Draw follow(const Choice& choice, const Position& now, int32_t slot) {
  if (slot < 0) return {slot, 0, false};
  const int32_t reach = choice.steps.reach(choice.ring, now, slot);
  for (int64_t first = 0; first < reach; first += wl::kWarp) {
    const int32_t step = wl::smaller<int64_t>(first + wl::lane_index(), reach - 1);
    const int32_t later = choice.ring.steps_later(slot, step);
    const bool terminated = choice.steps.is_terminated(later);
    const bool cut_off = choice.steps.is_cut_off(choice.ring, later);
    const unsigned terminations = __ballot_sync(wl::kAllLanes, terminated);
    const int end = __ffs(terminations | __ballot_sync(wl::kAllLanes, cut_off));
    if (end > 0) return {slot, static_cast<int32_t>(first + end), (terminations >> (end - 1) & 1) != 0};
  }
  return {slot, reach, false};
}

// A slot, and its priority or weight.
struct Pick {
  int32_t slot = kNoSlot;
  float weight = 0;
};

// By one warp.
WL_DEVICE Pick pick(const Choice& choice, const Plan& plan, const wl::Draws& draws, int64_t index,
                    const wl::Faults& faults) {
  if (choice.by_priority) {
    const per_tree::WarpNode top(plan.tree, plan.tree.top, 0);
    const double mass = wl::rounded_product(plan.strata.share(draws, index), top.total());
    const per_tree::Hit hit = per_tree::descend(plan.tree, top, mass);
    if (top.total() > 0) return {hit.entry, static_cast<float>(hit.value)};
  } else if (choice.given) {
    const int32_t given =
        wl::lane_index() == 0 ? choice.given_slot(choice.ring.position(), index, faults) : 0;
    const int32_t slot = __shfl_sync(wl::kAllLanes, given, 0);
    return {slot, slot < 0 ? 0.0f : 1.0f};
  } else if (const int32_t slot = choice.uniform_slot(choice.ring.position(), draws, index); slot >= 0) {
    return {slot, 1};
  }
  if (threadIdx.x == 0) faults.raise(wl::Fault::nothing_to_draw);
  return {};
}

// A warp makes each of the block's draws, then all gather their rows while one counter warp weighs the batch.
// Blocks along y repeat the draws, and share rows that are too long for one block.
template <bool follows_steps>
WL_DEVICE void sample_kernel(const Choice& choice, const Plan& plan, const wl::Faults& faults,
                             const FieldMoves& moves) {
  __shared__ Draw drawn[kWorkerWarps];
  const wl::Draws draws = choice.counter.draws();
  const int64_t first = int64_t{blockIdx.x} * plan.draws_per_block;
  const int count = wl::smaller<int64_t>(plan.draws_per_block, choice.indices.size - first);
  // A posted priority shows that its block has read the random counter, so such a block needs no fence.
  const bool posts = plan.posts_priorities && blockIdx.y == 0;
  uint32_t ticket = wl::PartialResults::kNoTicket;
  uint64_t samples = 0;
  float beta = 0;
  if (per_tree::is_counter_warp()) {
    samples = choice.ring.counters[kSamples];
    if (posts && per_tree::is_counter_thread()) ticket = plan.posted.take_ticket();
    if (first == 0 && blockIdx.y == 0 && wl::lane_index() == 0)
      choice.stamp[0] = choice.ring.counters[kWritten];
    if (choice.by_priority) beta = choice.by_priority.beta.at(samples);
  } else if (wl::warp_index() < count) {
    const int64_t index = first + wl::warp_index();
    const Pick picked = pick(choice, plan, draws, index, faults);
    if (wl::lane_index() == 0 && blockIdx.y == 0) {
      if (posts) plan.posted.post(index, picked.weight);
      if (!posts) choice.weights[index] = picked.weight;
      choice.indices[index] = picked.slot;
    }
    const Draw draw = follows_steps ? follow(choice, choice.ring.position(), picked.slot) : Draw{picked.slot};
    if (wl::lane_index() == 0) drawn[wl::warp_index()] = draw;
  }
  const TaskCursor tasks(moves);
  __syncthreads();

  if (per_tree::is_counter_warp()) {
    if (choice.given) return;
    const bool is_last = per_tree::is_counter_thread() &&
                         (posts ? plan.posted.is_last_ticket(ticket) : wl::arrives_last(plan.posted.counter));
    if (!__any_sync(wl::kAllLanes, is_last)) return;
    if (plan.posts_priorities) write_weights(plan.posted, choice.weights, beta);
    if (wl::lane_index() > 0 || drawn[0].slot < 0) return;
    if (plan.scale) plan.scale->beta = beta;
    return choice.advance(draws, samples);
  }

  const uint32_t length = follows_steps ? choice.ring.length : 1, rows = count * length;
  const auto slot_of = [&](uint32_t row, bool from_last_step) {
    if (!follows_steps) return drawn[row].slot;
    return choice.steps.slot_of(choice.ring, drawn[row / length], row % length, from_last_step);
  };
  move_rows<Direction::out_of_ring>(moves, tasks, first * length, rows, slot_of, faults);
  if constexpr (follows_steps) {
    for (uint32_t row = blockIdx.y * kWorkers + threadIdx.x; row < rows; row += gridDim.y * kWorkers) {
      choice.steps.describe(choice.ring, drawn[row / length], first + row / length, row % length);
    }
  }
}

struct FindLowest {
  wl::Span<float> weights;
  Scale* scale;

  WL_HD float identity() const { return wl::kInfinity; }
  WL_HD float operator()(int64_t index) const { return weights[index]; }
  WL_HD float combine(float a, float b) const { return wl::smaller(a, b); }
  WL_HD void finish(float lowest) const { scale->lowest = lowest; }
};

struct Weigh {
  wl::Span<float> weights;
  const Scale* scale;

  WL_HD void operator()(int64_t index) const {
    if (scale->lowest > 0) weights[index] = weight_of(weights[index], scale->lowest, scale->beta);
  }
};

void sample_on_gpu(const wl::Stream& stream, const Choice& choice, FieldMoves moves) {
  const int64_t count = choice.indices.size;
  // Half of the warps are left free in a small batch, and have found their tasks by the time the slots come.
  const int most = count <= kMostPostedPriorities ? kWorkerWarps / 2 : kWorkerWarps;
  const Division division = divide(stream, moves, count, choice.ring.length, most);
  Plan plan{division.items_per_block,
            per_tree::Strata::of(count, true),
            wl::PartialResults::in(stream, kMostPostedPriorities),
            false,
            nullptr,
            {}};
  if (choice.by_priority) plan.tree = choice.by_priority.tree.on(stream);
  if (choice.by_priority && count <= kMostPostedPriorities) {
    plan.posts_priorities = true;
  } else if (choice.by_priority) {
    // The reduction's partial results start the scratch memory, so this ends it.
    constexpr int64_t kRoom = wl::Stream::scratch_capacity<Scale>();
    plan.scale = stream.scratch<Scale>(kRoom) + kRoom - 1;
  }
  const wl::Grid grid{division.blocks, division.slices};
  if (choice.steps.are_followed()) {
    wl::launch<sample_kernel<true>, kBlockThreads>(stream, grid, choice, plan, stream.faults(), moves);
  } else {
    wl::launch<sample_kernel<false>, kBlockThreads>(stream, grid, choice, plan, stream.faults(), moves);
  }
  if (!plan.scale) return;
  wl::parallel_reduce(stream, count, FindLowest{choice.weights, plan.scale});
  wl::parallel_for(stream, count, Weigh{choice.weights, plan.scale});
}
#endif

}  // namespace

void sample(const wl::Stream& stream, const Sample& arguments) {
  const FieldMoves moves = plan_moves(arguments.fields, arguments.choice.ring.capacity);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return sample_on_gpu(stream, arguments.choice, moves);
#endif
  sample_on_cpu(stream, arguments.choice, moves);
}

}  // namespace replay
