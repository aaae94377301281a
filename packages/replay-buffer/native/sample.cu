#include <warpline/parallel.h>

#include "sample.h"
#include "scratch.h"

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
struct WeightScale {
  float lowest, beta;
};

struct Plan {
  int draws_per_block;
  per_tree::Strata strata;
  wl::PartialResults posted;
  bool posts_priorities;  // in a prioritized batch that is small enough
  WeightScale* scale;     // for one that is not
  per_tree::Tree tree;
};

// Finds where the episode of a drawn slot ends. One warp does it, and looks at 32 steps at a time.
WL_DEVICE Draw find_episode_end(const BatchDraw& batch, const RingState& now, int32_t slot) {
  if (slot < 0) return {slot, 0, false};
  const int32_t max_steps = batch.steps.max_steps(batch.ring, now, slot);
  for (int64_t first = 0; first < max_steps; first += wl::kWarp) {
    const int32_t step = wl::smaller<int64_t>(first + wl::lane_index(), max_steps - 1);
    const int32_t later = batch.ring.steps_later(slot, step);
    const bool terminated = batch.steps.is_terminated(later);
    const bool cut_off = batch.steps.is_cut_off(batch.ring, later);
    const unsigned terminations = __ballot_sync(wl::kAllLanes, terminated);
    const int end = __ffs(terminations | __ballot_sync(wl::kAllLanes, cut_off));
    if (end > 0) return {slot, static_cast<int32_t>(first + end), (terminations >> (end - 1) & 1) != 0};
  }
  return {slot, max_steps, false};
}

// A slot, and its priority or weight.
struct WeightedSlot {
  int32_t slot = kNoSlot;
  float weight = 0;
};

// Makes one draw that needs no tree.
WL_DEVICE WeightedSlot uniform_or_given_slot(const BatchDraw& batch, const wl::Draws& draws, int64_t index,
                                             const wl::Faults& faults) {
  const RingState now = batch.ring.state();
  const int32_t slot =
      batch.given ? batch.given_slot(now, index, faults) : batch.uniform_slot(now, draws, index);
  if (slot < 0 && !batch.given && threadIdx.x == 0) faults.raise(wl::Fault::nothing_to_draw);
  return {slot, slot < 0 ? 0.0f : 1.0f};
}

// Makes one draw by priority. A whole warp must call it.
WL_DEVICE WeightedSlot prioritized_slot(const Plan& plan, const wl::Draws& draws, int64_t index,
                                        const wl::Faults& faults) {
  const per_tree::WarpNode top(plan.tree, plan.tree.top, 0);
  const double mass = wl::rounded_product(plan.strata.fraction(draws, index), top.total());
  const per_tree::Hit hit = per_tree::descend(plan.tree, top, mass);
  if (top.total() > 0) return {hit.entry, static_cast<float>(hit.value)};
  if (threadIdx.x == 0) faults.raise(wl::Fault::nothing_to_draw);
  return {};
}

// Each of the block's draws takes a warp if it descends the tree or follows an episode, and otherwise a
// thread. Then all workers gather the rows, while the counter warp of the last block writes the weights.
// Blocks along y repeat the draws, and share rows that are too long for one block.
template <bool is_multi_step, bool by_priority>
WL_DEVICE void sample_kernel(const BatchDraw& batch, const Plan& plan, const wl::Faults& faults,
                             const FieldCopies& copies) {
  constexpr int kLanes = is_multi_step || by_priority ? wl::kWarp : 1;
  __shared__ Draw drawn[kWorkers / kLanes];
  const int own_draw = threadIdx.x / kLanes;
  const bool is_first_lane = threadIdx.x % kLanes == 0;
  const wl::Draws draws = batch.counter.draws();
  const int64_t first = int64_t{blockIdx.x} * plan.draws_per_block;
  const int count = wl::smaller<int64_t>(plan.draws_per_block, batch.indices.size - first);
  // A posted priority shows that its block has read the random counter, so such a block needs no fence.
  const bool posts = by_priority && plan.posts_priorities && blockIdx.y == 0;
  uint32_t ticket = wl::PartialResults::kNoTicket;
  uint64_t samples = 0;
  float beta = 0;
  if (per_tree::is_counter_warp()) {
    samples = batch.ring.counters[kSamples];
    if (posts && per_tree::is_counter_thread()) ticket = plan.posted.take_ticket();
    if (first == 0 && blockIdx.y == 0 && wl::lane_index() == 0)
      batch.written_at_draw[0] = batch.ring.counters[kWritten];
    if (by_priority) beta = batch.by_priority.beta.at(samples);
  } else if (own_draw < count) {
    const int64_t index = first + own_draw;
    WeightedSlot weighted;
    if constexpr (by_priority) {
      weighted = prioritized_slot(plan, draws, index, faults);
    } else {
      if (is_first_lane) weighted = uniform_or_given_slot(batch, draws, index, faults);
      if constexpr (kLanes > 1) weighted.slot = __shfl_sync(wl::kAllLanes, weighted.slot, 0);
    }
    if (is_first_lane && blockIdx.y == 0) {
      if (posts) plan.posted.post(index, weighted.weight);
      if (!posts) batch.weights[index] = weighted.weight;
      batch.indices[index] = weighted.slot;
    }
    const Draw draw =
        is_multi_step ? find_episode_end(batch, batch.ring.state(), weighted.slot) : Draw{weighted.slot};
    if (is_first_lane) drawn[own_draw] = draw;
  }
  const TaskCursor tasks(copies);
  __syncthreads();

  if (per_tree::is_counter_warp()) {
    if (!by_priority && batch.given) return;
    const bool is_last = per_tree::is_counter_thread() &&
                         (posts ? plan.posted.is_last_ticket(ticket) : wl::arrives_last(plan.posted.counter));
    if (!__any_sync(wl::kAllLanes, is_last)) return;
    if (by_priority && plan.posts_priorities) write_weights(plan.posted, batch.weights, beta);
    if (wl::lane_index() > 0 || drawn[0].slot < 0) return;
    if (plan.scale) plan.scale->beta = beta;
    return batch.advance(draws, samples);
  }

  const uint32_t length = is_multi_step ? batch.ring.length : 1, rows = count * length;
  const auto slot_of = [&](uint32_t row, bool from_last_step) {
    if (!is_multi_step) return drawn[row].slot;
    return batch.steps.slot_of(batch.ring, drawn[row / length], row % length, from_last_step);
  };
  copy_rows<Direction::out_of_ring>(copies, tasks, first * length, rows, slot_of, faults);
  if constexpr (is_multi_step) {
    for (uint32_t row = blockIdx.y * kWorkers + threadIdx.x; row < rows; row += gridDim.y * kWorkers) {
      batch.steps.write_step_outputs(batch.ring, drawn[row / length], first + row / length, row % length);
    }
  }
}

struct MinPriorityReduce {
  wl::Span<float> weights;
  WeightScale* scale;

  WL_HD float identity() const { return wl::kInfinity; }
  WL_HD float operator()(int64_t index) const { return weights[index]; }
  WL_HD float combine(float a, float b) const { return wl::smaller(a, b); }
  WL_HD void finish(float lowest) const { scale->lowest = lowest; }
};

struct WriteWeights {
  wl::Span<float> weights;
  const WeightScale* scale;

  WL_HD void operator()(int64_t index) const {
    if (scale->lowest > 0) weights[index] = weight_of(weights[index], scale->lowest, scale->beta);
  }
};

// For draws that take one thread each. Every block takes a ticket from the same counter, so a large batch
// gets no more blocks than run at once, as long as 32 bits can count a block's units.
WorkSplit split_plain_draws(const wl::Stream& stream, FieldCopies& copies, int64_t count,
                            int usual_per_block) {
  const int per_block = wl::smaller<int64_t>(wl::ceil_div(count, stream.processors() * 4), kWorkers);
  if (per_block > usual_per_block && assign_tasks(copies, per_block) * kUnitsPerTask <= INT32_MAX) {
    return {per_block, wl::ceil_div(count, per_block), 1};
  }
  return split_work(stream, copies, count, 1, usual_per_block);
}

template <bool is_multi_step>
void launch_sample(const wl::Stream& stream, const wl::Grid& grid, const BatchDraw& batch, const Plan& plan,
                   const FieldCopies& copies) {
  if (batch.by_priority) {
    wl::launch<sample_kernel<is_multi_step, true>, kBlockThreads>(stream, grid, batch, plan, stream.faults(),
                                                                  copies);
  } else {
    wl::launch<sample_kernel<is_multi_step, false>, kBlockThreads>(stream, grid, batch, plan, stream.faults(),
                                                                   copies);
  }
}

void sample_on_gpu(const wl::Stream& stream, const BatchDraw& batch, FieldCopies copies) {
  const int64_t count = batch.indices.size;
  // A small batch leaves half of the warps free, so they have found their tasks by the time the slots are
  // drawn.
  const int max_per_block = count <= kMaxPostedPriorities ? kWorkerWarps / 2 : kWorkerWarps;
  const WorkSplit split = batch.by_priority || batch.steps.is_multi_step()
                              ? split_work(stream, copies, count, batch.ring.length, max_per_block)
                              : split_plain_draws(stream, copies, count, max_per_block);
  Plan plan{split.items_per_block,
            per_tree::Strata::of(count, true),
            wl::PartialResults::in(stream, kMaxPostedPriorities),
            false,
            nullptr,
            {}};
  if (batch.by_priority) plan.tree = batch.by_priority.tree.on(stream);
  if (batch.by_priority && count <= kMaxPostedPriorities) {
    plan.posts_priorities = true;
  } else if (batch.by_priority) {
    plan.scale = reduction_result<WeightScale>(stream);
  }
  const wl::Grid grid{split.blocks, split.slices};
  (batch.steps.is_multi_step() ? launch_sample<true> : launch_sample<false>)(stream, grid, batch, plan,
                                                                             copies);
  if (!plan.scale) return;
  wl::parallel_reduce(stream, count, MinPriorityReduce{batch.weights, plan.scale});
  wl::parallel_for(stream, count, WriteWeights{batch.weights, plan.scale});
}
#endif

}  // namespace

void sample(const wl::Stream& stream, const Sample& arguments) {
  const FieldCopies copies = plan_copies(arguments.fields, arguments.batch.ring.capacity);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return sample_on_gpu(stream, arguments.batch, copies);
#endif
  sample_on_cpu(stream, arguments.batch, copies);
}

}  // namespace replay
