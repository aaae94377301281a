#include <warpline/parallel.h>

#include <mutex>

#include "frames.h"

#ifdef WL_CUDA_SOURCE
#include "fields.cuh"
#endif

namespace replay {
namespace {

#ifdef WL_CUDA_SOURCE
// One block stores all of an environment's frames, so it is large.
constexpr int kFrameThreads = 512;
using FrameTask = WarpTask<false, kFrameThreads / wl::kWarp>;

WL_DEVICE void drop_in_block(const AddFrames& add, const DropRows& drop) {
  int gaps = 0;
  for (int32_t index = threadIdx.x; index < drop.count; index += kFrameThreads)
    gaps += drop.clear_flags(index);
  gaps = wl::block_reduce<kFrameThreads>(gaps);
  if (threadIdx.x == 0) {
    add.ring.counters[kGaps] -= gaps;
    drop.shrink_ring();
  }
  if (add.tree.leaves) per_tree::rewrite_in_block<kFrameThreads>(add.tree, drop.slots(), drop, 0, 1);
}

// A block takes some environments through the steps in order, with a thread for each environment's link. The
// last block drops the rows that any environment has lost.
WL_DEVICE void frames_kernel(const wl::PreviousKernel& previous, const AddFrames& add, int envs_per_block,
                             uint32_t* counters, const wl::Faults& faults, const Tasks& tasks) {
  __shared__ NewRow rows[kFrameThreads];
  __shared__ FrameLink links[kFrameThreads];
  __shared__ uint32_t starts[kFrameThreads];
  const int32_t first_env = blockIdx.x * envs_per_block;
  const uint32_t envs = wl::smaller(envs_per_block, add.ring.envs - first_env);
  const bool has_env = threadIdx.x < envs;
  previous.wait(add, tasks.count, tasks.copies[0], tasks.copies[1]);
  const RingState now = add.ring.state();

  for (int32_t first = 0; first < add.rows; first += add.ring.envs) {
    const int64_t first_row = int64_t{add.first_row} + first + first_env;
    if (has_env) {
      rows[threadIdx.x] = add.new_row(now, first + first_env + threadIdx.x);
      starts[threadIdx.x] = false;
    }
    __syncthreads();
    for (FrameTask task(tasks, first_row, envs); task.exists(); task.advance()) {
      task.locate();
      if (task.copy().content != Content::frames_with_next) continue;
      task.compare_with_ring([&](uint32_t row) { return add.expected_frame(rows[row]); },
                             [&](uint32_t row) { atomicOr(&starts[row], 1u); });
    }
    __syncthreads();
    if (has_env) {
      rows[threadIdx.x].starts |= starts[threadIdx.x];
      links[threadIdx.x] = add.write_link(rows[threadIdx.x]);
    }
    __syncthreads();
    for (FrameTask task(tasks, first_row, envs); task.exists(); task.advance()) {
      task.locate();
      const Content content = task.copy().content;
      const auto target_of = [&](uint32_t row) { return add.target_of(rows[row], links[row], content); };
      if (envs == 1 && target_of(0) == kSkipRow) continue;
      LaneUnits units;
      task.load_from_tensor(units);
      task.store_in_ring(units, target_of, faults);
    }
    __syncthreads();
  }

  uint32_t* stale_steps = counters + 1;
  const uint32_t own_stale = has_env ? add.stale_steps(now, first_env + threadIdx.x, links[threadIdx.x]) : 0;
  if (own_stale > 0) atomicMax(stale_steps, own_stale);
  if (gridDim.x == 1 && !__syncthreads_or(own_stale > 0)) return;
  if (!wl::is_last_block(counters)) return;
  const uint32_t steps = wl::device_atomic(stale_steps).load(cuda::memory_order_relaxed);
  if (steps == 0) return;
  drop_in_block(add, {add.ring, now, static_cast<int32_t>(steps * add.ring.envs)});
  if (threadIdx.x == 0) *stale_steps = 0;
}

void add_frames_on_gpu(const wl::Stream& stream, const AddFrames& add, const FieldCopies& copies) {
  Tasks tasks{.copies = copies};
  // A multiprocessor has the registers for one block.
  const int fewest_envs =
      wl::smaller<int64_t>(wl::ceil_div(add.ring.envs, stream.processors()), kFrameThreads);
  const int envs_per_block = wl::larger(fewest_envs, tasks.items_in_one_round(1, kFrameThreads));
  tasks.assign(envs_per_block);
  wl::launch<frames_kernel, kFrameThreads, 1>(stream, {wl::ceil_div(add.ring.envs, envs_per_block)},
                                              wl::PreviousKernel{}, add, envs_per_block, stream.counters(),
                                              stream.faults(), tasks);
}
#endif

FrameLink add_frames_of_row(const AddFrames& add, const FieldCopies& copies, const RingState& now,
                            int32_t index, const wl::Faults& faults) {
  NewRow row = add.new_row(now, index);
  const int64_t tensor_row = int64_t{add.first_row} + index;
  for (const FieldCopy& copy : copies) {
    const int32_t expected = add.expected_frame(row);
    if (copy.content == Content::frames_with_next && expected >= 0)
      row.starts = row_differs_on_cpu(copy, tensor_row, expected);
  }
  const FrameLink link = add.write_link(row);
  for (const FieldCopy& copy : copies) {
    const int32_t target = add.target_of(row, link, copy.content);
    copy_rows_on_cpu(Direction::into_ring, copy, tensor_row, &target, 1, faults);
  }
  return link;
}

void add_frames_on_cpu(const wl::Stream& stream, const AddFrames& add, const FieldCopies& copies) {
  const RingState now = add.ring.state();
  const int32_t envs = add.ring.envs;
  uint32_t stale_steps = 0;
  std::mutex mutex;
  stream.on_ranges(
      envs, wl::ceil_div(rows_per_thread(copies), add.rows / envs), [&](int64_t begin, int64_t end) {
        uint32_t stale = 0;
        for (int32_t first = 0; first < add.rows; first += envs) {
          for (int32_t env = begin; env < end; ++env) {
            const FrameLink link = add_frames_of_row(add, copies, now, first + env, stream.faults());
            if (first + envs == add.rows) stale = wl::larger(stale, add.stale_steps(now, env, link));
          }
        }
        const std::lock_guard lock(mutex);
        stale_steps = wl::larger(stale_steps, stale);
      });
  const DropRows drop{add.ring, now, static_cast<int32_t>(stale_steps * envs)};
  for (int32_t index = 0; index < drop.count; ++index) add.ring.counters[kGaps] -= drop.clear_flags(index);
  drop.shrink_ring();
  if (add.tree.leaves) per_tree::rewrite_on_cpu(stream, add.tree, drop.slots(), drop);
}

}  // namespace

void add_frames(const wl::Stream& stream, const AddFrames& add, const FieldCopies& copies) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return add_frames_on_gpu(stream, add, copies);
#endif
  add_frames_on_cpu(stream, add, copies);
}

}  // namespace replay
