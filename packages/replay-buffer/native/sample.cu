#include <warpline/parallel.h>

#include "sample.h"
#include "scratch.h"

#ifdef WL_CUDA_SOURCE
#include "draws.cuh"
#include "fields.cuh"
#include "weights.cuh"
#endif

namespace replay {
namespace {

struct LowestPriority {
  wl::Span<float> priorities;
  WeightScale* scale;

  WL_HD float identity() const { return wl::kInfinity; }
  WL_HD float operator()(int64_t index) const { return priorities[index]; }
  WL_HD float combine(float a, float b) const { return wl::smaller(a, b); }
  WL_HD void finish(float lowest) const { scale->lowest = lowest; }
};

struct MeanOfWeights {
  wl::Span<float> priorities;
  WeightScale* scale;

  WL_HD double identity() const { return 0; }
  WL_HD double operator()(int64_t index) const { return scale->weight_of(priorities[index]); }
  WL_HD double combine(double a, double b) const { return a + b; }
  WL_HD void finish(double sum) const { scale->factor = factor_for_mean(sum, priorities.size); }
};

struct WriteWeights {
  wl::Span<float> weights;
  const WeightScale* scale;

  WL_HD void operator()(int64_t index) const {
    weights[index] = scale->weight_of(weights[index]) * scale->factor;
  }
};

#ifdef WL_CUDA_SOURCE
struct Plan {
  int draws_per_block, lane_bits;  // a draw by priority takes 2^lane_bits lanes
  wl::Divisor length, envs;
  wl::PartialResults posted;
  bool posts_priorities;  // if the weights depend on the batch, and it is small
  WeightScale* scale;     // if it is not
  per_tree::Strata strata;
  per_tree::Tree tree;
};

// The counter warp's part in a batch that is not prioritized.
WL_DEVICE void advance_plain(const BatchDraw& batch, const Plan& plan, bool has_drawn) {
  const uint32_t ticket = per_tree::take_ticket(plan.posted);
  const BufferState state(batch);
  if (!batch.epochs) {
    const uint64_t samples = batch.ring.counters[kSamples];
    if (plan.posted.is_last_ticket(ticket) && has_drawn) batch.advance(state.draws, samples);
    return;
  }
  const EpochOrder order(state.epoch, batch.ring, state.now, state.draws);
  if (plan.posted.is_last_ticket(ticket) && has_drawn && state.gaps == 0)
    order.advance(batch.epochs, batch.counter, batch.indices.size);
}

// The counter warp's part in a prioritized batch, given the priorities of the block's draws. Returns whether
// this thread must advance the counters.
WL_DEVICE bool finish_weights(const BatchDraw& batch, const Plan& plan, const WeightScale& scale,
                              uint32_t ticket, const float* priorities, int64_t first, int count) {
  if (plan.posts_priorities) {
    // A posted priority shows that its block has read the random counter, so it took its ticket at the start.
    if (blockIdx.y > 0) ticket = per_tree::take_ticket(plan.posted);
    if (!__any_sync(wl::kAllLanes, plan.posted.is_last_ticket(ticket))) return false;
    collect_weights(plan.posted, batch.weights, batch.by_priority.normalize, scale.beta);
    return per_tree::is_counter_thread();
  }
  if (wl::lane_index() < count && blockIdx.y == 0) {
    const float priority = priorities[wl::lane_index()];
    batch.weights[first + wl::lane_index()] = plan.scale ? priority : scale.weight_of(priority);
  }
  if (plan.scale && first == 0 && blockIdx.y == 0 && per_tree::is_counter_thread()) *plan.scale = scale;
  return plan.posted.is_last_ticket(per_tree::take_ticket(plan.posted));
}

// Each of the block's draws takes a warp if it follows an episode, up to a warp if it descends the tree, and
// otherwise a thread. Then all workers gather the rows, while the counter warp sees to the weights and the
// counters. Blocks along y repeat the draws, and share rows that are too long for one block.
template <bool has_steps, bool by_priority>
WL_DEVICE void sample_kernel(const wl::PreviousKernel& previous, const BatchDraw& batch, const Plan& plan,
                             const wl::Faults& faults, const Tasks& tasks) {
  __shared__ int32_t slots[by_priority ? wl::kWarp : kWorkers];
  __shared__ Draw drawn[has_steps ? kWorkerWarps : 1];
  __shared__ float priorities[wl::kWarp], lowest_and_beta[2];
  const bool looks_ahead = has_steps && batch.steps.looks_ahead(), takes_warp = by_priority || looks_ahead;
  const int lane_bits = !takes_warp ? 0 : has_steps ? per_tree::kLaneBits : plan.lane_bits;
  const int warp = uniform_warp_index(), own_draw = threadIdx.x >> lane_bits;
  const int64_t first = int64_t{blockIdx.x} * plan.draws_per_block, index = first + own_draw;
  const int count = wl::smaller<int64_t>(plan.draws_per_block, batch.indices.size - first);
  const uint32_t length = has_steps ? batch.ring.length : 1, rows = count * length;
  const bool warp_draws = warp * wl::kWarp >> lane_bits < count;
  WarpTask<Job::sample> task(tasks, warp, first * length, rows);
  uint32_t ticket = wl::PartialResults::kNoTicket;

  const bool covers_starts = has_steps && !by_priority && batch.covers_starts;
  Draw draw{kNoSlot, static_cast<int32_t>(length)};
  if (covers_starts)
    draw = draw_evenly(batch, first, count, [&](uint32_t digest) { previous.wait(batch, plan, digest); });
  // A warp that draws has no registers to spare, so it locates its task later.
  if (warp_draws) {
    if (!covers_starts) previous.wait(batch, plan);
    const bool has_draw = own_draw << lane_bits == static_cast<int>(threadIdx.x) && own_draw < count;
    if constexpr (by_priority) {
      const per_tree::Hit hit =
          prioritized_draw(plan.tree, plan.strata, batch.counter.draws(), index, lane_bits);
      draw.slot = hit.entry;
      if (has_draw) priorities[own_draw] = hit.value;
      if (has_draw && plan.posts_priorities && blockIdx.y == 0) plan.posted.post(index, hit.value);
    } else if (!covers_starts) {
      if (has_draw) draw.slot = plain_slot(batch, BufferState(batch), index, faults);
      if (takes_warp) draw.slot = __shfl_sync(wl::kAllLanes, draw.slot, 0);
    }
    if (looks_ahead) draw = find_episode_end(batch, plan.envs, batch.ring.state(), draw);
    if (has_draw) slots[own_draw] = draw.slot;
    if (has_draw && looks_ahead) drawn[own_draw] = draw;
  } else if (task.exists()) {
    task.locate();
    previous.wait(task.digest());
  } else {
    previous.wait();
    if (by_priority && per_tree::is_counter_warp()) {
      if (plan.posts_priorities && blockIdx.y == 0) ticket = per_tree::take_ticket(plan.posted);
      const uint64_t samples = batch.ring.counters[kSamples];
      const bool needs_minimum = batch.by_priority.normalize == Normalization::buffer_max;
      const float lowest = needs_minimum ? per_tree::minimum_in_warp(plan.tree) : 0;
      if (per_tree::is_counter_thread()) {
        lowest_and_beta[0] = lowest;
        lowest_and_beta[1] = batch.by_priority.beta.at(samples);
      }
    }
  }
  __syncthreads();

  if (warp == kWorkerWarps) {
    const bool has_drawn = slots[0] >= 0;
    const uint64_t written = batch.ring.counters[kWritten];
    if constexpr (by_priority) {
      const wl::Draws draws = batch.counter.draws();
      const uint64_t samples = batch.ring.counters[kSamples];
      const WeightScale scale{lowest_and_beta[0], lowest_and_beta[1]};
      if (finish_weights(batch, plan, scale, ticket, priorities, first, count) && has_drawn)
        batch.advance(draws, samples);
    } else if (!batch.given) {
      advance_plain(batch, plan, has_drawn);
    }
    if (per_tree::is_counter_thread() && blockIdx.x == 0 && blockIdx.y == 0) {
      batch.written_at_draw[0] = written;
      if (!has_drawn && !batch.given) faults.raise(wl::Fault::nothing_to_draw);
    }
    return;
  }

  if (static_cast<int>(threadIdx.x) < count && blockIdx.y == 0) {
    batch.indices[first + threadIdx.x] = slots[threadIdx.x];
    if (!by_priority) batch.weights[first + threadIdx.x] = slots[threadIdx.x] < 0 ? 0.0f : 1.0f;
  }
  for (bool is_located = !warp_draws; task.exists(); task.advance(), is_located = false) {
    if (!is_located) task.locate();
    if constexpr (has_steps) {
      __shared__ int32_t sources_of_warp[kWorkerWarps][kRowsInTask + 1];
      int32_t* sources = sources_of_warp[warp];
      const FieldCopy& copy = task.copy();
      const uint32_t first_stored = task.first_stored_row(), end_stored = task.end_stored_row();
      __syncwarp();
      WL_NO_UNROLL
      for (uint32_t stored = first_stored + wl::lane_index(); stored < end_stored; stored += wl::kWarp) {
        const uint32_t row = copy.pieces.divide(stored * copy.stored_pieces.value),
                       owner = plan.length.divide(row);
        int32_t source = looks_ahead ? batch.steps.slot_of(batch.ring, drawn[owner], row - owner * length,
                                                           copy.from_last_step)
                                     : slots[row];
        if (copy.content != Content::rows)
          source = batch.steps.frames.frame_in_stack(batch.ring, copy, source, stored - row * copy.stack);
        sources[stored - first_stored] = source;
      }
      __syncwarp();
      task.copy_from_ring([&](uint32_t stored) { return sources[stored - first_stored]; });
    } else {
      task.copy_from_ring([&](uint32_t row) { return slots[row]; });
    }
  }
  if constexpr (has_steps) {
    for (uint32_t row = blockIdx.y * kWorkers + threadIdx.x; looks_ahead && row < rows;
         row += gridDim.y * kWorkers) {
      const uint32_t owner = plan.length.divide(row);
      batch.steps.write_step_outputs(batch.ring, drawn[owner], first + owner, row - owner * length);
    }
  }
}

template <bool has_steps, bool by_priority>
void launch_sample(const wl::Stream& stream, const BatchDraw& batch, const FieldCopies& copies) {
  constexpr int kResident = has_steps || by_priority ? 3 : 4;
  const int64_t count = batch.indices.size;
  Tasks tasks(copies, Job::sample);
  const int64_t resident = stream.processors() * kResident;
  const per_tree::Tree tree = by_priority ? batch.by_priority.tree.on(stream) : per_tree::Tree{};
  const int lane_bits =
      by_priority && !has_steps ? per_tree::lane_bits_per_draw(stream, tree, count) : per_tree::kLaneBits;
  // A small batch leaves most warps free, so they have located their tasks by the time the slots are drawn.
  const bool takes_warps = by_priority || batch.steps.looks_ahead();
  int usual_draws = takes_warps                         ? (count <= 128 ? 2 : 4) * wl::kWarp >> lane_bits
                    : count <= 16 * stream.processors() ? 16
                                                        : 32;
  if (batch.covers_starts) usual_draws = wl::smaller(usual_draws, most_even_draws(batch.ring.length));
  const WorkSplit split = split_work(stream, tasks, count, batch.ring.length, usual_draws,
                                     takes_warps ? kWorkers >> lane_bits : kWorkers, resident);
  Plan plan{split.items_per_block, lane_bits, wl::Divisor::of(batch.ring.length),
            wl::Divisor::of(batch.ring.envs), wl::PartialResults::in(stream, kMaxPostedPriorities)};
  if (by_priority) {
    plan.strata = per_tree::Strata::of(count, true);
    plan.tree = tree;
  }
  if (by_priority && batch.by_priority.normalize != Normalization::buffer_max) {
    plan.posts_priorities = count <= kMaxPostedPriorities;
    if (!plan.posts_priorities) plan.scale = reduction_result<WeightScale>(stream);
  }
  if (batch.epochs && batch.ring.leaves_gaps) {
    wl::launch<skip_gaps_kernel, kSkipGapsThreads>(stream, {1}, wl::PreviousKernel{}, batch.ring,
                                                   Epochs(batch.epochs), batch.counter, batch.indices);
  }
  wl::launch<sample_kernel<has_steps, by_priority>, kBlockThreads, kResident>(
      stream, {split.blocks, split.slices}, wl::PreviousKernel{}, batch, plan, stream.faults(), tasks);
  if (plan.scale) write_weights(stream, batch.weights, batch.by_priority.normalize, plan.scale);
}

void sample_on_gpu(const wl::Stream& stream, const BatchDraw& batch, const FieldCopies& copies) {
  if (batch.steps.looks_ahead() || batch.steps.frames) {
    (batch.by_priority ? launch_sample<true, true> : launch_sample<true, false>)(stream, batch, copies);
  } else {
    (batch.by_priority ? launch_sample<false, true> : launch_sample<false, false>)(stream, batch, copies);
  }
}
#endif

}  // namespace

void write_weights(const wl::Stream& stream, const wl::Span<float>& weights, Normalization normalize,
                   WeightScale* scale) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda() && weights.size <= kMaxWeightsInBlock) {
    return wl::launch<weights_kernel, kWeightsThreads>(stream, {1}, weights, normalize,
                                                       static_cast<const WeightScale*>(scale));
  }
#endif
  if (normalize != Normalization::buffer_max)
    wl::parallel_reduce(stream, weights.size, LowestPriority{weights, scale});
  if (normalize == Normalization::batch_mean)
    wl::parallel_reduce(stream, weights.size, MeanOfWeights{weights, scale});
  wl::parallel_for(stream, weights.size, WriteWeights{weights, scale});
}

void sample(const wl::Stream& stream, const Sample& arguments) {
  BatchDraw batch = arguments.batch;
  batch.steps.episodes.bind(arguments.fields);
  FieldCopies copies;
  for (const auto& field : arguments.fields)
    field.add_copies(copies, field.holds_frames ? batch.steps.frames.count : batch.ring.capacity);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return sample_on_gpu(stream, batch, copies);
#endif
  sample_on_cpu(stream, batch, copies);
}

}  // namespace replay
