// The MLP kernel, which executes an MlpPlan. It computes the transpose of each product, since an mma
// instruction is 16 by 8 and a small batch has more outputs than rows.
//
// A lone warp takes about five cycles per instruction. So whatever does not depend on the previous layer is
// done before the barrier that ends that layer.
#pragma once

#include <warpline/barriers.cuh>
#include <warpline/launch.cuh>

#include "tf32.cuh"
#include "warp_copy.cuh"

namespace wl::nn {

// compute_now() for an address in shared memory.
WL_DEVICE float* shared_now(float* address) {
#ifdef WL_DEVICE_PASS
  auto bits = static_cast<uint32_t>(__cvta_generic_to_shared(address));
  compute_now(bits);
  return static_cast<float*>(__cvta_shared_to_generic(bits));
#else
  return address;
#endif
}

// The barriers take the start of shared memory, one per stage.
WL_DEVICE ptx::Mbarrier& barrier_of(int stage) {
  return ptx::dynamic_shared<ptx::Mbarrier>()[stage];
}

// The barriers between the steps of a block's pipeline. Warps end when their job is done, so each barrier
// counts only the warps from some stage on.
class StageBarriers {
 public:
  WL_DEVICE StageBarriers(const MlpPlan& plan, int slice)
      : first_warps_(plan.first_warps), warps_(slice == 0 ? plan.warps : plan.shared_warps) {}

  // The stages before this one, and with them the warps that load sources, have ended.
  WL_DEVICE int threads_from(int stage) const {
    return (warps_ - (stage < 0 ? 0 : static_cast<uint8_t>(first_warps_ >> 8 * stage))) * kWarp;
  }

 private:
  uint64_t first_warps_;
  int warps_;
};

// One warp's job in a stage. A lane has two neighbouring outputs of two neighbouring rows in every kMmaRows.
template <int tile_rows, bool backward>
class MlpWarp {
 public:
  // The warp's outputs start at `left` within the slice, and the first tile's rows at `top`.
  WL_DEVICE MlpWarp(const MlpStage& stage, int top, int slice_start, int left, int rows)
      : stage_(stage),
        row_(2 * thread_in_group()),
        col_(slice_start + left + 2 * group_id()),
        steps_(stage.depth / kMmaDepth),
        rows_(rows - top - row_),
        cols_(stage.outputs - col_),
        weights_(shared_now(ptx::dynamic_shared<float>() +
                            (backward ? stage.shared_weights.offset_of(left + 2 * group_id(), row_)
                                      : stage.shared_weights.offset_of(row_, left + 2 * group_id())))),
        inputs_(shared_now(stage.input.at(group_id(), row_))),
        output_(shared_now(stage.output.at(row_, col_))),
        saved_(stage.saved_output.at(top + row_, col_)),
        destination_(stage.destination.at(top + row_, col_)) {
    compute_now(rows_, cols_);
  }

  // Moves on to the next tile, whose buffers are `distance` floats from this one's.
  WL_DEVICE void advance(int distance) {
    rows_ -= tile_rows;
    inputs_ += distance;
    output_ += distance;
    saved_ += tile_rows * stage_.saved_output.stride;
    destination_ += tile_rows * stage_.destination.stride;
  }

  WL_DEVICE void load_bias() {
    if (stage_.bias) bias_ = load_pair(stage_.bias + blockIdx.y * stage_.weights.member_stride + col_, true);
  }

  WL_DEVICE void load_saved_outputs() {
    WL_UNROLL
    for (int i = 0; i < kPairs; ++i) {
      const float* saved = saved_ + row_of(i) * stage_.saved_output.stride;
      factors_[i] = stage_.activation == Activation::none ? Vec2{1, 1} : load_pair(saved, row_of(i) < rows_);
    }
  }

  // Turns the saved outputs into the activation's derivatives.
  WL_DEVICE void differentiate() {
    if constexpr (backward) {
      with_activation(stage_.activation, [&](auto function) {
        WL_UNROLL
        for (Vec2& factor : factors_)
          factor = {function.backward(factor.first, 1), function.backward(factor.second, 1)};
      });
    }
  }

  WL_DEVICE void compute() {
    if (steps_ > 0) {
      multiply();
    } else {
      for_each_pair([&](int row, Vec2& sums) {
        sums = load_vec2(inputs_ + (row_ + row - group_id()) * stage_.input.stride + col_ - row_);
      });
    }
    if (stage_.addend)
      for_each_pair([&](int row, Vec2& sums) { sums += load_vec2(stage_.addend.at(row_ + row, col_)); });
    if constexpr (backward) {
      // A ReLU that is off passes nothing, not even a NaN.
      const auto scaled = [](float sum, float factor) { return factor == 0 ? 0 : sum * factor; };
      WL_UNROLL
      for (int i = 0; i < kPairs; ++i)
        sums_[i] = {scaled(sums_[i].first, factors_[i].first), scaled(sums_[i].second, factors_[i].second)};
    } else {
      with_activation(stage_.activation, [&](auto function) {
        for_each_pair([&](int, Vec2& sums) { sums = {function(sums.first), function(sums.second)}; });
      });
    }
    // The next layer sums over the padding, whose weights were never loaded.
    for_each_pair([&](int, Vec2& sums) { sums = {cols_ > 0 ? sums.first : 0, cols_ > 1 ? sums.second : 0}; });
  }

  WL_DEVICE void store_shared() {
    for_each_pair([&](int row, const Vec2& sums) { store_vec2(output_ + row * stage_.output.stride, sums); });
  }

  WL_DEVICE void send(ptx::Mbarrier& barrier, unsigned rank) {
    for_each_pair([&](int row, const Vec2& sums) {
      barrier.send(output_ + row * stage_.output.stride, sums.first, sums.second, rank);
    });
  }

  WL_DEVICE void store_global() {
    const auto store_rows = [&](const auto& store) {
      for_each_pair([&](int row, const Vec2& sums) {
        if (row < rows_ && cols_ > 0) store(destination_ + row * stage_.destination.stride, sums);
      });
    };
    if (stage_.destination.aligned)
      return store_rows([](float* address, const Vec2& sums) { store_vec2(address, sums); });
    store_rows([&](float* address, const Vec2& sums) {
      address[0] = sums.first;
      if (cols_ > 1) address[1] = sums.second;
    });
  }

 private:
  static constexpr int kMmas = tile_rows / kMmaRows, kPairs = 2 * kMmas;
  static constexpr int kSteps = kMmas < 4 ? kStepsAhead : kStepsAhead / 2;

  WL_DEVICE static constexpr int row_of(int pair) { return pair / 2 * kMmaRows + pair % 2; }

  template <class Work>
  WL_DEVICE void for_each_pair(const Work& work) {
    WL_UNROLL
    for (int i = 0; i < kPairs; ++i) work(row_of(i), sums_[i]);
  }

  WL_DEVICE Vec2 load_pair(const float* address, bool exists) const {
    return {exists && cols_ > 0 ? address[0] : 0, exists && cols_ > 1 ? address[1] : 0};
  }

  // Each sum adds its terms in the order that every other kernel does, so a row's result does not depend on
  // the size of its batch.
  WL_DEVICE void multiply() {
    const int weight_step = backward ? kMmaDepth : kMmaDepth / 2 * stage_.shared_weights.pair_stride;
    const float *weights = weights_, *inputs = inputs_;
    Vec2 next_weights[kSteps][2], next_inputs[kSteps][kMmas];
    const auto load = [&](int step) {
      WL_UNROLL
      for (int i = 0; i < 2; ++i)
        next_weights[step][i] = load_vec2(weights + i * stage_.shared_weights.stride);
      WL_UNROLL
      for (int i = 0; i < kMmas; ++i)
        next_inputs[step][i] = load_vec2(inputs + i * kMmaRows * stage_.input.stride);
      weights += weight_step;
      inputs += kMmaDepth;
    };
    float sums[kMmas][4] = {};
    const auto add = [&](int step) {
      const auto [near, far] = next_weights[step];
      const uint32_t a[4] = {tf32(near.first), tf32(backward ? far.first : near.second),
                             tf32(backward ? near.second : far.first), tf32(far.second)};
      WL_UNROLL
      for (int i = 0; i < kMmas; ++i) {
        const uint32_t b[2] = {tf32(next_inputs[step][i].first), tf32(next_inputs[step][i].second)};
        ptx::mma_tf32(sums[i], a, b);
      }
    };
    WL_UNROLL
    for (int step = 0; step < kSteps; ++step) load(step);
    // Each iteration loads only for the next, so that no mma waits for a load that has just begun.
    int left = steps_;
    WL_NO_UNROLL
    for (; left > kSteps; left -= kSteps) {
      WL_UNROLL
      for (int step = 0; step < kSteps; ++step) add(step), load(step);
    }
    WL_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      add(step);
      if (step + 1 == left) break;
    }
    WL_UNROLL
    for (int i = 0; i < kPairs; ++i)
      sums_[i] = {bias_.first + sums[i / 2][i % 2], bias_.second + sums[i / 2][i % 2 + 2]};
  }

  const MlpStage& stage_;
  const int row_, col_, steps_;
  int rows_, cols_;  // from this lane's first to the end of the matrix
  const float *const weights_, *inputs_;
  float* output_;
  const float* saved_;
  float* destination_;
  Vec2 bias_{}, factors_[kPairs], sums_[kPairs];
};

// Loads a warp's part of a source matrix, for each of the block's tiles.
WL_DEVICE void load_source(const PreviousKernel& previous, const MlpPlan& plan, const MlpJob& job, int top,
                           int tiles, int tile_rows, int threads) {
  const auto [matrix, tile] = plan.sources[job.source];
  const auto copy_of = [&](int index) {
    return WarpCopy(matrix, plan.rows, top + index * tile_rows, 0, job.box,
                    {tile.offset + index % 2 * plan.second_buffers, tile.stride, 2 * tile.stride});
  };
  WarpCopy copy = copy_of(0);
  previous.wait(copy.checksum());
  for (int index = 1;; ++index) {
    copy.start();
    if (index < tiles) copy = copy_of(index);
    ptx::await_copies();
    ptx::sync_threads(threads);
    if (index == tiles) return;
  }
}

template <int tile_rows, bool backward>
WL_DEVICE void mlp_kernel(const PreviousKernel& previous, const MlpPlan& plan) {
  const int slice = blockIdx.x & ((1 << plan.slice_shift) - 1);
  const int top = (blockIdx.x >> plan.slice_shift) * plan.tiles_per_block * tile_rows;
  int tiles = smaller(plan.tiles_per_block, (plan.rows - top + tile_rows - 1) / tile_rows);
  // The shuffle tells nvcc that the warp index is uniform.
  const MlpJob job = plan.jobs[__shfl_sync(kAllLanes, warp_index(), 0)];
  const int received = slice == 0 ? plan.sent_stages : plan.sent_stages & ~plan.first_only_stages;
  if (plan.sent_stages) {
    // There are more warps than stages.
    if (received >> warp_index() & 1) {
      barrier_of(warp_index()).expect(tile_rows * padded(plan.stages[warp_index()].outputs) * sizeof(float));
    }
    ptx::publish_mbarriers();
  }
  const StageBarriers barriers(plan, slice);
  if (job.stage == kAbsent)
    return load_source(previous, plan, job, top, tiles, tile_rows, barriers.threads_from(kAbsent));
  if (slice > 0 && job.stage >= plan.shared_stages) return;

  const MlpStage stage = plan.stages[job.stage];
  const int slice_start = slice * stage.slice_width, left = job.index * kMmaOutputs;
  const WarpCopy copy(stage.weights, stage.weight_rows, backward ? slice_start : 0,
                      backward ? 0 : slice_start, job.box, stage.shared_weights);
  MlpWarp<tile_rows, backward> warp(stage, top, slice_start, left, plan.rows);
  const bool has_outputs = slice_start + left < stage.outputs;
  const bool stores = stage.destination.data && ((job.index ^ slice) & stage.storing_mask) == 0;
  int last_threads = barriers.threads_from(job.stage);
  compute_now(last_threads);
  // When a stage starts a tile, the stage that is as many before it as it has tiles left is just ending.
  const auto await_stage = [&](int index) {
    ptx::sync_threads(barriers.threads_from(index - tiles));
    if (received << 1 >> index & 1) barrier_of(index - 1).wait();
  };
  previous.wait(copy.checksum());
  copy.start();
  warp.load_bias();

  for (int awaited = 0, distance = plan.second_buffers;; distance = -distance) {
    if constexpr (backward) warp.load_saved_outputs();
    WL_NO_UNROLL
    for (; awaited < job.stage; ++awaited) await_stage(awaited);
    warp.differentiate();
    ptx::await_copies();
    await_stage(job.stage);
    if (has_outputs) {
      warp.compute();
      if (stage.output && stage.receivers == 0) warp.store_shared();
      // Each block starts with a different receiver.
      WL_NO_UNROLL
      for (int rank = stage.receivers; rank > 0; --rank)
        warp.send(barrier_of(job.stage), (slice + rank) & (stage.receivers - 1));
    }
    if (--tiles == 0 && stage.output) ptx::sync_threads(last_threads);
    if (stores) warp.store_global();
    if (tiles == 0) return;
    warp.advance(distance);
  }
}

}  // namespace wl::nn
