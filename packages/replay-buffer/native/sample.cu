#include <warpline/parallel.h>

#include "sample.h"

#ifdef WL_CUDA_SOURCE
#include <per-tree/native/descent.cuh>

#include "fields.cuh"
#endif

namespace replay {
namespace {

#ifdef WL_CUDA_SOURCE
using per_tree::kWorkers, per_tree::kWorkersAndClerk;

constexpr int kWeightsPerLane = 8;
constexpr int kWeightsPerTurn = kWeightsPerLane * wl::kWarp;
constexpr int kMostWeightsForClerk = 4 * kWeightsPerTurn;

// What turns a batch's priorities into weights.
struct Scale {
  float lowest, beta;
};

struct Plan {
  int draws_per_block;
  per_tree::Strata strata;
  uint32_t* arrivals;
  Scale* scale;  // null if the last clerk weighs the batch itself
  per_tree::Tree tree;
};

struct Lower {
  WL_HD float operator()(float a, float b) const { return wl::smaller(a, b); }
};

// The weights of one turn of a warp. Past the batch's end, lanes repeat its last one and so need no branch.
struct WeightTurn {
  float* places[kWeightsPerLane];
  float priorities[kWeightsPerLane];

  WL_DEVICE WeightTurn(const wl::Span<float>& weights, int first) {
    WL_UNROLL
    for (int item = 0; item < kWeightsPerLane; ++item) {
      places[item] =
          &weights[wl::smaller<int>(first + item * wl::kWarp + wl::lane_index(), weights.size - 1)];
      priorities[item] = *places[item];
    }
  }

  WL_DEVICE float lowest() const {
    float found = priorities[0];
    WL_UNROLL
    for (const float priority : priorities) found = fminf(found, priority);
    return found;
  }

  WL_DEVICE void store(float lowest, float beta) const {
    __syncwarp();
    WL_UNROLL
    for (int item = 0; item < kWeightsPerLane; ++item)
      *places[item] = weight_of(priorities[item], lowest, beta);
  }
};

// By one warp. A batch of one turn, the usual size, is read only once.
WL_DEVICE void weigh(const wl::Span<float>& weights, float beta) {
  const int count = weights.size;
  const WeightTurn first_turn(weights, 0);
  float lowest = first_turn.lowest();
  for (int first = kWeightsPerTurn; first < count; first += kWeightsPerTurn) {
    lowest = fminf(lowest, WeightTurn(weights, first).lowest());
  }
  lowest = wl::warp_reduce(lowest, Lower{});
  first_turn.store(lowest, beta);
  for (int first = kWeightsPerTurn; first < count; first += kWeightsPerTurn) {
    WeightTurn(weights, first).store(lowest, beta);
  }
}

// By one warp, whose lanes look at 32 steps at a time.
WL_DEVICE Draw follow(const Choice& choice, const Position& now, int32_t slot) {
  if (slot < 0) return {slot, 0, false};
  const int32_t reach = choice.steps.reach(choice.ring, now, slot);
  for (int64_t first = 0; first < reach; first += wl::kWarp) {
    const int32_t step = wl::smaller<int64_t>(first + wl::lane_index(), reach - 1);
    const int32_t later = choice.ring.steps_later(slot, step);
    const bool terminated = Steps::is_set(choice.steps.terminated, later);
    const bool truncated = Steps::is_set(choice.steps.truncated, later);
    const unsigned terminations = __ballot_sync(wl::kAllLanes, terminated);
    const int end = __ffs(terminations | __ballot_sync(wl::kAllLanes, truncated));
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
    const double mass = per_tree::rounded_product(plan.strata.share(draws, index), top.total());
    const per_tree::Hit hit = per_tree::descend(plan.tree, top, mass);
    if (top.total() > 0) return {hit.entry, static_cast<float>(hit.value)};
  } else if (choice.given) {
    const int32_t given =
        wl::lane_index() == 0 ? choice.given_slot(choice.ring.position(), index, faults) : 0;
    const int32_t slot = __shfl_sync(wl::kAllLanes, given, 0);
    return {slot, slot < 0 ? 0.0f : 1.0f};
  } else if (const Position now = choice.ring.position(); choice.drawable_rows(now) > 0) {
    return {choice.uniform_slot(now, draws, index), 1};
  }
  if (threadIdx.x == 0) faults.raise(wl::Fault::nothing_to_draw);
  return {};
}

// A warp makes each of the block's draws, then all gather their rows. Meanwhile the last clerk, which sees
// every drawn priority, weighs the batch. Blocks along y repeat the draws, and share rows too long for one
// block.
template <bool follows_steps>
WL_DEVICE void sample_kernel(const Choice& choice, const Plan& plan, const wl::Faults& faults,
                             const FieldMoves& moves) {
  __shared__ Draw drawn[kWorkerWarps];
  const wl::Draws draws = choice.counter.draws();
  const int64_t first = int64_t{blockIdx.x} * plan.draws_per_block;
  const int count = wl::smaller<int64_t>(plan.draws_per_block, choice.indices.size - first);
  uint64_t samples = 0;
  float beta = 0;
  if (per_tree::is_clerk()) {
    samples = choice.ring.counters[kSamples];
    if (first == 0 && blockIdx.y == 0 && wl::lane_index() == 0)
      choice.stamp[0] = choice.ring.counters[kWritten];
    if (choice.by_priority) beta = choice.by_priority.beta.after(samples);
  } else if (wl::warp_index() < count) {
    const int64_t index = first + wl::warp_index();
    const Pick picked = pick(choice, plan, draws, index, faults);
    if (wl::lane_index() == 0 && blockIdx.y == 0) {
      choice.indices[index] = picked.slot;
      choice.weights[index] = picked.weight;
    }
    const Draw draw = follows_steps ? follow(choice, choice.ring.position(), picked.slot) : Draw{picked.slot};
    if (wl::lane_index() == 0) drawn[wl::warp_index()] = draw;
  }
  __syncthreads();

  if (per_tree::is_clerk()) {
    if (choice.given || drawn[0].slot < 0) return;
    if (!per_tree::is_last_clerk(plan.arrivals, gridDim.x * gridDim.y)) return;
    if (choice.by_priority && !plan.scale) weigh(choice.weights, beta);
    if (wl::lane_index() > 0) return;
    if (plan.scale) plan.scale->beta = beta;
    return choice.advance(draws, samples);
  }

  const uint32_t length = follows_steps ? choice.ring.length : 1, rows = count * length;
  const auto slot_of = [&](uint32_t row, bool from_last_step) {
    if (!follows_steps) return drawn[row].slot;
    return choice.steps.slot_of(choice.ring, drawn[row / length], row % length, from_last_step);
  };
  move_rows<Direction::out_of_ring>(moves, first * length, rows, slot_of);
  // From the last warp down, since the last are the likeliest to have had no rows to move.
  for (uint32_t row = (blockIdx.y + 1) * kWorkers - 1 - threadIdx.x; follows_steps && row < rows;
       row += gridDim.y * kWorkers) {
    choice.steps.describe(choice.ring, drawn[row / length], first + row / length, row % length);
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
  const int most = getenv("WL_DRAWS") ? atoi(getenv("WL_DRAWS")) : kWorkerWarps;
  const Division division = divide(stream, moves, count, choice.ring.length, most);
  Plan plan{division.items_per_block, per_tree::Strata::of(count, true), stream.counters(), nullptr, {}};
  if (choice.by_priority) plan.tree = choice.by_priority.tree.on(stream);
  if (choice.by_priority && count > kMostWeightsForClerk) {
    // The reduction's partial results start the scratch memory, so this ends it.
    constexpr int64_t kRoom = wl::Stream::scratch_capacity<Scale>();
    plan.scale = stream.scratch<Scale>(kRoom) + kRoom - 1;
  }
  const wl::Grid grid{division.blocks, division.slices};
  if (choice.steps.are_followed()) {
    wl::launch<sample_kernel<true>, kWorkersAndClerk>(stream, grid, choice, plan, stream.faults(), moves);
  } else {
    wl::launch<sample_kernel<false>, kWorkersAndClerk>(stream, grid, choice, plan, stream.faults(), moves);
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
