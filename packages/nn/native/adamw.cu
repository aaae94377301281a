// AdamW on the GPU. No weight may change before the norm of all gradients is known, and waiting for other
// blocks costs more than reading a small model's gradients again. So each block, or each cluster of blocks,
// computes the whole norm for itself, and then updates its own part of the weights. For larger models, a
// first kernel leaves partial sums of the norm.
#include <warpline/parallel.h>

#include "adamw.h"

#ifdef WL_CUDA_SOURCE
#include "counter.cuh"

namespace wl::nn {
namespace {

// One more warp per block computes the step's scalars while the others read the gradients.
constexpr int kWorkerWarps = 16, kWorkers = kWorkerWarps * kWarp, kStepThreadCount = kWorkers + kWarp;
constexpr int kNormVectors = 9, kWeightsPerThread = 4, kMaxCluster = 8, kMaxNormBlocks = 8 * kWarp;
// The gradients that a block reads with all its loads in flight at once.
constexpr int64_t kNormFloats = kWorkers * kNormVectors * 4;

// Divides some warps or blocks among the groups, in proportion to their sizes. Each gets at least one.
struct GroupShares {
  int ends[kMaxGroups];

  struct Share {
    int group, index, count;
  };

  static GroupShares of(const AdamWStep& step, int64_t units) {
    GroupShares shares;
    const double spare_per_weight =
        static_cast<double>(units - step.groups.size) / larger<int64_t>(1, step.size());
    int64_t weights = 0;
    for (int group = 0; group < kMaxGroups; ++group) {
      if (group < step.groups.size) weights += step.groups[group].size();
      shares.ends[group] =
          group + 1 >= step.groups.size ? units : group + 1 + std::llround(spare_per_weight * weights);
    }
    return shares;
  }

  WL_DEVICE Share at(int unit) const {
    int group = 0;
    WL_UNROLL
    for (int earlier = 0; earlier < kMaxGroups - 1; ++earlier) group += unit >= ends[earlier];
    const int begin = group == 0 ? 0 : ends[group - 1];
    return {group, unit - begin, ends[group] - begin};
  }
};

// One warp's part of a member's gradients: vectors of four, and the few floats before and after them.
class NormReader {
 public:
  WL_DEVICE NormReader(const Groups& groups, const GroupShares& warps, int block) {
    const auto [group, index, count] = warps.at(block * kWorkerWarps + warp_index() % kWorkerWarps);
    const float* gradients = groups[group].gradients.row(blockIdx.y);
    const int64_t size = groups[group].size();
    const int64_t before = smaller<int64_t>(size, (0 - reinterpret_cast<uintptr_t>(gradients)) % 16 / 4);
    vectors_ = reinterpret_cast<const float4*>(gradients + before);
    count_ = (size - before) / 4;
    first_ = index * kWarp + lane_index();
    step_ = count * kWarp;
    const int64_t loose = first_ < before ? first_ : first_ + 4 * count_;
    loose_ = loose < size ? gradients + loose : nullptr;
  }

  // The warp's sum of squares.
  WL_DEVICE double read() const {
    const float loose = loose_ ? *loose_ : 0;
    double squares = 0;
    WL_NO_UNROLL
    for (int64_t first = first_; first < count_; first += kNormVectors * step_) {
      float4 loaded[kNormVectors];
      WL_UNROLL
      for (int item = 0; item < kNormVectors; ++item) {
        loaded[item] =
            first + item * step_ < count_ ? vectors_[first + item * step_] : make_float4(0, 0, 0, 0);
      }
      float sums[4] = {};
      WL_UNROLL
      for (const auto [x, y, z, w] : loaded) {
        sums[0] += x * x, sums[1] += y * y, sums[2] += z * z, sums[3] += w * w;
      }
      const float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      squares += is_finite(sum) ? sum : read_in_f64(first);
    }
    return warp_reduce(squares + double{loose} * loose);
  }

 private:
  // f64 is slow on most cards, so it is used only where f32 has overflowed.
  WL_DEVICE double read_in_f64(int64_t first) const {
    double squares = 0;
    WL_NO_UNROLL
    for (int64_t index = first; index < smaller(count_, first + kNormVectors * step_); index += step_) {
      const auto [x, y, z, w] = vectors_[index];
      squares += double{x} * x + double{y} * y + double{z} * z + double{w} * w;
    }
    return squares;
  }

  const float4* vectors_;
  const float* loose_;
  int64_t count_;
  int first_, step_;
};

struct StepLaunch {
  AdamW optimizer;
  GroupShares norm_warps, update_blocks;
  int norm_blocks;  // the blocks that share the reading of a member's gradients
  // What a first kernel leaves for each member: `norm_blocks` partial sums, and a copy of the step count.
  double* partials;
  uint32_t* done;
  uint32_t* tickets;
  bool* moved_targets;
  Faults faults;
};

WL_DEVICE void norm_kernel(const StepLaunch& launch, const Groups& groups) {
  const double of_warp = NormReader(groups, launch.norm_warps, blockIdx.x).read();
  const double squares = block_reduce<kWorkers>(lane_index() == 0 ? of_warp : 0);
  if (threadIdx.x != 0) return;
  launch.partials[blockIdx.y * launch.norm_blocks + blockIdx.x] = squares;
  if (blockIdx.x == 0) launch.done[blockIdx.y] = launch.optimizer.steps[blockIdx.y];
}

// One thread's weights. The first few are loaded before the norm is known.
class WeightUpdater {
 public:
  WL_DEVICE WeightUpdater(const Group& group, const GroupShares::Share& blocks)
      : rows_(group.rows(blockIdx.y)),
        size_(group.size()),
        first_(int64_t{blocks.index} * kWorkers + threadIdx.x),
        step_(int64_t{blocks.count} * kWorkers) {}

  WL_DEVICE void load() {
    WL_UNROLL
    for (int item = 0; item < kWeightsPerThread; ++item) {
      const int64_t index = first_ + item * step_;
      states_[item] = index < size_ ? rows_.read(index) : WeightState{};
      targets_[item] = index < size_ && rows_.target ? rows_.target[index] : 0;
    }
  }

  WL_DEVICE void update(const AdamW& optimizer, const StepScalars& scalars, float gradient_scale) {
    WL_NO_UNROLL
    for (;; load()) {
      WL_UNROLL
      for (int item = 0; item < kWeightsPerThread; ++item, first_ += step_) {
        if (first_ >= size_) return;
        const WeightState state = optimizer.updated(states_[item], scalars, gradient_scale);
        rows_.write(first_, state);
        if (scalars.target_rate > 0) {
          rows_.target[first_] = polyak_update(targets_[item], state.weight, scalars.target_rate);
        }
      }
      if (first_ >= size_) return;
    }
  }

  // The warp's last gradient that is not finite, or -1.
  WL_DEVICE int64_t find_non_finite() const {
    int64_t found = -1;
    WL_NO_UNROLL
    for (int64_t index = first_; index < size_; index += step_) {
      if (!is_finite(rows_.gradients[index])) found = index;
    }
    return warp_reduce(found, Max{});
  }

 private:
  WeightRows rows_;
  int64_t size_, first_, step_;
  WeightState states_[kWeightsPerThread];
  float targets_[kWeightsPerThread];
};

// What the warps of a block tell each other.
struct StepShared {
  double squares[kMaxCluster * kWorkerWarps];
  StepScalars scalars[kMaxGroups];
  float clip_norm;
  bool has_valid_rates;
};

// The extra warp's work, one lane per group. Returns the number of earlier steps.
WL_DEVICE uint32_t share_scalars(const PreviousKernel& previous, const StepLaunch& launch,
                                 const Groups& groups, StepShared& shared) {
  const int index = smaller(lane_index(), groups.size - 1);
  const Group& group = groups[index];
  previous.wait(launch, group);
  const uint32_t done = (launch.done ? launch.done : launch.optimizer.steps.data)[blockIdx.y];
  const float clip_norm = launch.optimizer.clip_norm.of(blockIdx.y);
  const StepScalars scalars = launch.optimizer.scalars(group, blockIdx.y, done);
  const bool has_valid_rates = __all_sync(kAllLanes, scalars.has_valid_rate);
  if (lane_index() == index) shared.scalars[index] = scalars;
  if (lane_index() == 0) shared.clip_norm = clip_norm, shared.has_valid_rates = has_valid_rates;
  __syncwarp();
  return done;
}

template <bool computes_norm>
WL_DEVICE void step_kernel(const PreviousKernel& previous, const StepLaunch& launch, const Groups& groups) {
  __shared__ StepShared shared;
  const AdamW& optimizer = launch.optimizer;
  const bool is_cluster = computes_norm && launch.norm_blocks > 1, is_worker = threadIdx.x < kWorkers;
  const GroupShares::Share blocks = launch.update_blocks.at(blockIdx.x);
  WeightUpdater updater(groups[blocks.group], blocks);
  const ReadTickets tickets{launch.tickets + blockIdx.y, gridDim.x};
  uint32_t done = 0, ticket = 0;
  // A block's shared memory may be written only once that block has started.
  if (is_cluster) ptx::cluster_sync();

  if (!is_worker) {
    done = share_scalars(previous, launch, groups, shared);
    if (computes_norm && lane_index() == 0) ticket = tickets.take();
  } else if constexpr (computes_norm) {
    const int rank = is_cluster ? ptx::cluster_rank() : 0;
    const NormReader reader(groups, launch.norm_warps, rank);
    double* sum = &shared.squares[rank * kWorkerWarps + warp_index()];
    if (is_cluster) sum = ptx::in_cluster_block(sum, lane_index() & (launch.norm_blocks - 1));
    previous.wait();
    updater.load();
    const double squares = reader.read();
    if (lane_index() < launch.norm_blocks) *sum = squares;
  } else {
    previous.wait();
    updater.load();
  }

  const auto add_up = [](const double* terms, int count) {
    double squares = 0;
    for (int term = lane_index(); term < count; term += kWarp) squares += terms[term];
    return warp_reduce(squares);
  };
  if (!computes_norm && warp_index() == 0) {
    const double squares = add_up(launch.partials + blockIdx.y * launch.norm_blocks, launch.norm_blocks);
    if (lane_index() == 0) shared.squares[0] = squares;
  }
  is_cluster ? ptx::cluster_sync() : __syncthreads();
  const double squares =
      computes_norm ? add_up(shared.squares, launch.norm_blocks * kWorkerWarps) : shared.squares[0];
  const Clipping clipping = AdamW::clipping(squares, shared.clip_norm, shared.has_valid_rates);

  if (is_worker && clipping.is_applied) {
    updater.update(optimizer, StepScalars(shared.scalars[blocks.group]), clipping.scale);
  } else if (is_worker) {
    const int64_t index = updater.find_non_finite();
    if (index < 0 || lane_index() != 0) return;
    optimizer.raise(Fault::gradient_not_finite, blockIdx.y, groups[blocks.group].label_at(index),
                    launch.faults);
  } else {
    if (blockIdx.x == 0 && blockIdx.y == 0 && lane_index() < groups.size) {
      launch.moved_targets[lane_index()] =
          clipping.is_applied && shared.scalars[lane_index()].target_rate > 0;
    }
    if (lane_index() != 0 || !(computes_norm ? tickets.is_last(ticket) : blockIdx.x == 0)) return;
    optimizer.record(blockIdx.y, done, clipping, shared.has_valid_rates, launch.faults);
  }
}

// Returns false if the model is too large for blocks to compute the norm for themselves.
bool step_in_one_kernel(const Stream& stream, const AdamWStep& step, StepLaunch arguments) {
  const int64_t members = step.optimizer.members(), size = step.size();
  if (members > WL_COUNTERS) return false;
  const int64_t blocks_per_member = larger<int64_t>(1, stream.processors() / members);
  int cluster = size <= kNormFloats || blocks_per_member < kMaxCluster ? 1 : kMaxCluster;
  const Grid one_cluster{cluster, 1, 0, static_cast<unsigned>(cluster)};
  if (cluster > 1 && !cluster_fits<step_kernel<true>, kStepThreadCount, PreviousKernel, StepLaunch, Groups>(
                         stream, one_cluster)) {
    cluster = 1;
  }
  if (size > 2 * cluster * kNormFloats) return false;
  const int64_t wanted =
      smaller(ceil_div(size, (cluster == 1 ? 1 : 4) * kWorkers), blocks_per_member / cluster * cluster);
  const int64_t blocks = ceil_div(larger<int64_t>(wanted, 1) + step.groups.size - 1, cluster) * cluster;
  arguments.norm_blocks = cluster;
  arguments.norm_warps = GroupShares::of(step, cluster * kWorkerWarps);
  arguments.update_blocks = GroupShares::of(step, blocks);
  launch<step_kernel<true>, kStepThreadCount>(stream, {blocks, members, 0, one_cluster.cluster},
                                              PreviousKernel{}, arguments, step.groups);
  return true;
}

void step_in_two_kernels(const Stream& stream, const AdamWStep& step, StepLaunch arguments, double* scratch) {
  const int64_t members = step.optimizer.members(), size = step.size();
  const int64_t norm_blocks =
      larger<int64_t>(1, smaller(ceil_div(size, kWorkers * 8), ceil_div(kMaxNormBlocks, members)));
  const int64_t blocks = ceil_div(size + 1, kWorkers * kWeightsPerThread) + step.groups.size - 1;
  arguments.norm_blocks = static_cast<int>(norm_blocks);
  arguments.norm_warps = GroupShares::of(step, norm_blocks * kWorkerWarps);
  arguments.update_blocks = GroupShares::of(step, blocks);
  arguments.partials = scratch;
  arguments.done = reinterpret_cast<uint32_t*>(scratch + members * norm_blocks);
  launch<norm_kernel, kWorkers>(stream, {norm_blocks, members}, arguments, step.groups);
  launch<step_kernel<false>, kStepThreadCount, 2>(stream, {blocks, members}, PreviousKernel{}, arguments,
                                                  step.groups);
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
  const StepLaunch arguments{step.optimizer, {}, {}, 0, nullptr, nullptr, stream.counters(), moved_targets,
                             stream.faults()};
  if (stream.is_cuda() && !step_in_one_kernel(stream, step, arguments)) {
    step_in_two_kernels(stream, step, arguments, scratch + 1);
  }
#endif
  for (int group = 0; group < step.groups.size; ++group) {
    copy_layer_state(stream, step.layer_state[group], moved_targets + group);
  }
}
