// AdamW on the GPU. No weight may change before the norm of all gradients is known. Each thread holds four
// weights in registers while the blocks of a member exchange their parts of the norm, so one kernel is
// enough. A model that does not fit on the device at once takes a first kernel for the norm.
#include <warpline/parallel.h>

#include "adamw.h"

#ifdef WL_CUDA_SOURCE
#include "counter.cuh"
#include "elementwise.cuh"
#include "norm_exchange.cuh"

namespace wl::nn {
namespace {

// The last warp of a block has no weights, and computes the step's scalars while the norm is exchanged.
constexpr int kAdamWarps = 16, kAdamThreads = kAdamWarps * kWarp, kWeightsPerWarp = 4 * kWarp;
constexpr int kSquaresThreads = 512, kSquaresVectors = 4, kMaxSquaresBlocks = 8 * kWarp;

enum class NormFrom { cluster, grid, first_kernel };

// Where a thread's four weights are. A warp's weights belong to one group.
struct WeightPlace {
  int group, count;
  int64_t index;
  bool is_vector;

  WL_DEVICE void load(const float* address, float (&values)[4]) const {
    is_vector ? load_four<true>(address, 4, values) : load_four<false>(address, count, values);
  }

  WL_DEVICE void store(float* address, const float (&values)[4]) const {
    is_vector ? store_four<true>(address, 4, values) : store_four<false>(address, count, values);
  }

  // Only this kernel reads the moments. Those of a large model are streamed, so that they leave the L2 cache
  // to the weights.
  template <bool streams>
  WL_DEVICE void load_moments(const float* address, float (&values)[4]) const {
    if (!streams || !is_vector) return load(address, values);
    const float4 vector = __ldcs(reinterpret_cast<const float4*>(address));
    memcpy(values, &vector, sizeof vector);
  }

  template <bool streams>
  WL_DEVICE void store_moments(float* address, const float (&values)[4]) const {
    if (!streams || !is_vector) return store(address, values);
    __stcs(reinterpret_cast<float4*>(address), make_float4(values[0], values[1], values[2], values[3]));
  }
};

struct StepLaunch {
  AdamW optimizer;
  int warp_ends[kMaxGroups];  // the warps that the groups up to each one take
  uint32_t aligned_groups;    // one bit each
  int partial_count;
  // What a first kernel leaves for each member: partial sums of the norm, and a copy of the step count.
  double* partials;
  uint32_t* done;
  uint32_t* counters;
  bool* moved_targets;
  Faults faults;

  WL_DEVICE WeightPlace place(const Groups& groups, int group, int64_t index) const {
    const int count = static_cast<int>(larger<int64_t>(0, smaller<int64_t>(4, groups[group].size() - index)));
    return {group, count, index, count == 4 && (aligned_groups >> group & 1)};
  }

  WL_DEVICE WeightPlace place_of_warp(const Groups& groups, int warp) const {
    int group = 0, begin = 0;
    for (; group + 1 < groups.size && warp >= warp_ends[group]; ++group) begin = warp_ends[group];
    return place(groups, group, int64_t{warp - begin} * kWeightsPerWarp + 4 * lane_index());
  }
};

WL_DEVICE double squares_of(const float (&values)[4]) {
  const auto square = [&](int item) { return double{values[item]} * values[item]; };
  return (square(0) + square(1)) + (square(2) + square(3));
}

WL_DEVICE void squares_kernel(const PreviousKernel& previous, const StepLaunch& launch,
                              const Groups& groups) {
  const int64_t step = int64_t{gridDim.x} * kSquaresThreads * 4;
  previous.wait(launch, groups[0]);
  if (blockIdx.x == 0 && threadIdx.x == 0) launch.done[blockIdx.y] = launch.optimizer.steps[blockIdx.y];
  double squares = 0;
  for (int group = 0; group < groups.size; ++group) {
    const float* gradients = groups[group].gradients.row(blockIdx.y);
    int64_t index = (blockIdx.x * kSquaresThreads + threadIdx.x) * 4;
    if (launch.aligned_groups >> group & 1) {
      WL_NO_UNROLL
      for (; index + (kSquaresVectors - 1) * step + 4 <= groups[group].size();
           index += kSquaresVectors * step) {
        float loaded[kSquaresVectors][4];
        WL_UNROLL
        for (int item = 0; item < kSquaresVectors; ++item)
          load_four<true>(gradients + index + item * step, 4, loaded[item]);
        WL_UNROLL
        for (const auto& four : loaded) squares += squares_of(four);
      }
    }
    WL_NO_UNROLL
    for (; index < groups[group].size(); index += step) {
      float four[4];
      launch.place(groups, group, index).load(gradients + index, four);
      squares += squares_of(four);
    }
  }
  squares = block_reduce<kSquaresThreads>(squares);
  if (threadIdx.x == 0) launch.partials[blockIdx.y * gridDim.x + blockIdx.x] = squares;
}

template <bool is_large>
struct FourWeights {
  float weights[4], gradients[4], firsts[4], seconds[4], targets[4];

  WL_DEVICE void load(const WeightRows& rows, const WeightPlace& place) {
    place.load(rows.gradients, gradients);
    place.load(rows.weights, weights);
    place.load_moments<is_large>(rows.first_moments, firsts);
    place.load_moments<is_large>(rows.second_moments, seconds);
    if (rows.target) place.load(rows.target, targets);
  }

  WL_DEVICE void update(const AdamW& optimizer, const WeightRows& rows, const WeightPlace& place,
                        const StepScalars scalars, float gradient_scale) {
    WL_UNROLL
    for (int item = 0; item < 4; ++item) {
      const WeightState state = optimizer.updated(
          {weights[item], gradients[item], firsts[item], seconds[item]}, scalars, gradient_scale);
      weights[item] = state.weight, firsts[item] = state.first, seconds[item] = state.second;
    }
    place.store_moments<is_large>(rows.first_moments, firsts);
    place.store_moments<is_large>(rows.second_moments, seconds);
    place.store(rows.weights, weights);
    if (scalars.target_rate == 0) return;
    WL_UNROLL
    for (int item = 0; item < 4; ++item)
      targets[item] = polyak_update(targets[item], weights[item], scalars.target_rate);
    place.store(rows.target, targets);
  }

  // The index of the warp's last gradient that is not finite, or -1.
  WL_DEVICE int64_t find_non_finite(const WeightPlace& place) const {
    int64_t found = -1;
    WL_UNROLL
    for (int item = 0; item < 4; ++item) found = is_finite(gradients[item]) ? found : place.index + item;
    return warp_reduce(found, Max{});
  }
};

// What the warps of a block tell each other.
struct StepShared {
  double squares[kAdamWarps];
  StepScalars scalars[kMaxGroups];
  Clipping clipping;
  // Aligned so that a vector load of it does not touch `clipping`, which is written meanwhile.
  alignas(16) StepNumber step;
  bool has_valid_rates;
};

// Call from a whole warp, whose lanes hold the sums of a block's warps.
WL_DEVICE double sum_of_warps(double of_warp) {
  return warp_reduce<kAdamWarps>(of_warp);
}

// What a block would post, computed by one warp with the same result.
WL_DEVICE double squares_of_block(const StepLaunch& launch, const Groups& groups, int block, int workers) {
  double of_warp = 0;
  WL_NO_UNROLL
  for (int warp = 0; warp < workers; ++warp) {
    const WeightPlace place = launch.place_of_warp(groups, block * workers + warp);
    float gradients[4];
    place.load(groups[place.group].gradients.row(blockIdx.y) + place.index, gradients);
    const double squares = warp_reduce(squares_of(gradients));
    if (lane_index() % kAdamWarps == warp) of_warp = squares;
  }
  return sum_of_warps(of_warp);
}

template <NormFrom from>
WL_DEVICE void step_kernel(const PreviousKernel& previous, const StepLaunch& launch, const Groups& groups) {
  __shared__ StepShared shared;
  const AdamW& optimizer = launch.optimizer;
  const int member = blockIdx.y, workers = blockDim.x / kWarp - 1;
  // The shuffle tells the compiler that branches on `warp` do not divide a warp.
  const int warp = __shfl_sync(kAllLanes, warp_index(), 0);
  const bool is_worker = warp < workers;
  const WeightPlace place = launch.place_of_warp(groups, blockIdx.x * workers + warp);
  // In the last warp, each lane stands for a group.
  const Group& group = groups[is_worker ? place.group : smaller(lane_index(), groups.size - 1)];
  WeightRows rows = group.rows(member, place.index);
  compute_now(rows.weights, rows.gradients, rows.first_moments, rows.second_moments);
  const GridExchange grid(launch.counters, member);
  if (from == NormFrom::cluster && gridDim.x > 1) ClusterExchange<double>::prepare();
  previous.wait(launch, group);

  FourWeights<from == NormFrom::first_kernel> four;
  if (is_worker) four.load(rows, place);
  const float clip_norm = warp == 0 ? optimizer.clip_norm.of(member) : 0;
  double squares = 0;
  if constexpr (from == NormFrom::first_kernel) {
    if (warp == 0) {
      for (int part = lane_index(); part < launch.partial_count; part += kWarp) {
        squares += launch.partials[member * launch.partial_count + part];
      }
      squares = warp_reduce(squares);
    }
  } else {
    if (is_worker) {
      squares = warp_reduce(squares_of(four.gradients));
      if (lane_index() == 0) shared.squares[warp] = squares;
    } else if (lane_index() == 0) {
      // Before the barrier, so a block has read the count by the time that it posts.
      shared.step = optimizer.step_after(optimizer.steps[member]);
    }
    __syncthreads();
    const int other = lane_index() % kAdamWarps;
    if (warp == 0) squares = sum_of_warps(other < workers ? shared.squares[other] : 0);
  }
  if constexpr (from == NormFrom::cluster) {
    squares = cluster_total(squares);
  } else if constexpr (from == NormFrom::grid) {
    if (warp == 0) {
      squares =
          grid.total(squares, [&](int block) { return squares_of_block(launch, groups, block, workers); });
    }
  }
  if (threadIdx.x == 0) shared.clipping = AdamW::clipping(squares, clip_norm);
  uint32_t done = 0;
  if (!is_worker) {
    const StepNumber step =
        from == NormFrom::first_kernel ? optimizer.step_after(launch.done[member]) : shared.step;
    const StepScalars scalars = AdamW::scalars(group, member, step);
    done = step.done;
    const bool has_valid_rates = __all_sync(kAllLanes, scalars.has_valid_rate);
    if (lane_index() < groups.size) shared.scalars[lane_index()] = scalars;
    if (lane_index() == 0) shared.has_valid_rates = has_valid_rates;
  }
  __syncthreads();

  const bool is_applied = shared.clipping.is_usable && shared.has_valid_rates;
  if (is_worker && is_applied)
    return four.update(optimizer, rows, place, shared.scalars[place.group], shared.clipping.scale);
  if (is_worker) {
    const int64_t index = four.find_non_finite(place);
    if (index >= 0 && lane_index() == 0)
      optimizer.raise(Fault::gradient_not_finite, member, group.label_at(index), launch.faults);
    return;
  }
  if (!(from == NormFrom::grid ? grid.leave() : blockIdx.x == 0)) return;
  if (member == 0 && lane_index() < groups.size) {
    launch.moved_targets[lane_index()] = is_applied && shared.scalars[lane_index()].target_rate > 0;
  }
  if (lane_index() == 0)
    optimizer.record(member, done, shared.clipping, shared.has_valid_rates, launch.faults);
}

template <NormFrom from>
void launch_step(const Stream& stream, const Grid& grid, const StepLaunch& arguments, const Groups& groups) {
  launch<step_kernel<from>, kAdamThreads, 2>(stream, grid, PreviousKernel{}, arguments, groups);
}

void adamw_on_gpu(const Stream& stream, const AdamWStep& step, bool* moved_targets, double* scratch) {
  StepLaunch arguments{.optimizer = step.optimizer,
                       .counters = stream.counters(),
                       .moved_targets = moved_targets,
                       .faults = stream.faults()};
  int64_t warps = 0;
  for (int group = 0; group < step.groups.size; ++group) {
    warps += ceil_div(step.groups[group].size() + (group == 0 && step.size() == 0), kWeightsPerWarp);
    require(warps < INT32_MAX / 2, "too large for one launch");
    arguments.warp_ends[group] = static_cast<int>(warps);
    arguments.aligned_groups |= step.groups[group].is_aligned() << group;
  }
  const int64_t members = step.optimizer.members();
  // As few warps per block as fit in this many blocks, but no fewer than a multiprocessor runs side by side.
  const auto grid_within = [&](int64_t max_blocks) {
    const int64_t workers = smaller(
        warps, std::clamp<int64_t>(ceil_div(warps, larger<int64_t>(1, max_blocks)), 4, kAdamWarps - 1));
    return Grid{.blocks = ceil_div(warps, workers),
                .blocks_y = members,
                .threads = static_cast<int>(workers + 1) * kWarp};
  };

  Grid grid = grid_within(smaller<int64_t>(kMaxExchangeBlocks, stream.processors() / members));
  grid.cluster = static_cast<unsigned>(grid.blocks);
  // Many clusters are slower to schedule than a second kernel.
  const bool suits_clusters =
      grid.blocks <= kMaxExchangeBlocks && grid.blocks * members <= 2 * stream.processors();
  if (grid.blocks == 1 ||
      (suits_clusters &&
       cluster_fits<step_kernel<NormFrom::cluster>, kAdamThreads, PreviousKernel, StepLaunch, Groups>(
           stream, grid))) {
    return launch_step<NormFrom::cluster>(stream, grid, arguments, step.groups);
  }
  // Every block polls the slots of all others, so few blocks are quicker.
  grid = grid_within(smaller<int64_t>(stream.processors() / members, 16));
  if (grid.blocks * members <= stream.processors() && GridExchange::fits(grid)) {
    return launch_step<NormFrom::grid>(stream, grid, arguments, step.groups);
  }
  const int64_t parts =
      smaller(ceil_div(warps, kSquaresThreads / kWarp), ceil_div(kMaxSquaresBlocks, members));
  arguments.partial_count = static_cast<int>(parts);
  arguments.partials = scratch;
  arguments.done = reinterpret_cast<uint32_t*>(scratch + members * parts);
  launch<squares_kernel, kSquaresThreads>(stream, {parts, members}, PreviousKernel{}, arguments, step.groups);
  launch_step<NormFrom::first_kernel>(stream, grid_within(1), arguments, step.groups);
}

}  // namespace
}  // namespace wl::nn
#endif

void wl::nn::adamw(const Stream& stream, const AdamWStep& step) {
  // The first word holds a flag per group.
  static_assert(kMaxGroups <= sizeof(double));
  double* scratch = stream.scratch<double>(1 + 4 * kMaxMembers);
  bool* moved_targets = reinterpret_cast<bool*>(scratch);
  if (!stream.is_cuda()) adamw_on_cpu(stream, step, moved_targets);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) adamw_on_gpu(stream, step, moved_targets, scratch + 1);
#endif
  for (int group = 0; group < step.groups.size; ++group) {
    copy_layer_state(stream, step.layer_state[group], moved_targets + group);
  }
}
