#include <warpline/parallel.h>

#include <algorithm>
#include <mutex>

#include "frames.h"

#ifdef WL_CUDA_SOURCE
#include "fields.cuh"
#endif

namespace replay {
namespace {

#ifdef WL_CUDA_SOURCE
// One block stores all of an environment's frames, so it is large.
constexpr int kFrameThreads = 512, kFrameWarps = kFrameThreads / wl::kWarp;
using FrameTask = WarpTask<Job::frames, kFrameWarps>;

WL_DEVICE void drop_in_block(const AddFrames& add, const DropRows& drop) {
  int gaps = 0;
  for (int32_t index = threadIdx.x; index < drop.count; index += kFrameThreads)
    gaps += drop.clear_flags(index);
  gaps = wl::block_reduce<kFrameThreads>(gaps);
  if (threadIdx.x == 0) {
    add.ring.counters[kGaps] -= gaps;
    drop.shrink_ring();
  }
  if (add.tree.leaves)
    per_tree::rewrite_in_block<kFrameThreads>(add.tree, drop.slots(), drop, 0,
                                              per_tree::RewritePlan::for_one_block(add.tree));
}

// Finds the last block, and whether any block has found stale rows. That is rare, so only those blocks need a
// fence.
struct StaleTickets {
  unsigned long long* word;  // counts the blocks in its low half, and those with stale rows in its high half
  uint32_t* steps;           // the most that any environment has lost

  // Call from one thread of each block, once the block has read the ring. True if the block must drop rows.
  WL_DEVICE bool take(bool has_stale_rows) const {
    if (gridDim.x == 1) return has_stale_rows;
    if (has_stale_rows) __threadfence();
    const uint64_t own = uint64_t{has_stale_rows} << 32 | 1, all = atomicAdd(word, own) + own;
    if (static_cast<uint32_t>(all) != gridDim.x) return false;
    wl::device_atomic(word).store(0, cuda::memory_order_relaxed);
    if (all >> 32 == 0) return false;
    __threadfence();
    return true;
  }
};

struct FramesPlan {
  int envs_per_block;
  bool has_lone_frames;  // a field of frames without a next field
  StaleTickets tickets;
};

// A block takes some environments through the steps in order, with a thread for each environment's link. It
// expects episodes to go on, and makes a second pass over a step in which one starts. The last block drops
// the rows that any environment has lost.
WL_DEVICE void frames_kernel(const wl::PreviousKernel& previous, const AddFrames& add, const FramesPlan& plan,
                             const wl::Faults& faults, const Tasks& tasks) {
  __shared__ int32_t targets[kContents][kFrameThreads];
  __shared__ uint32_t differs[kFrameThreads];
  const int32_t first_env = blockIdx.x * plan.envs_per_block, env = first_env + threadIdx.x;
  const uint32_t envs = wl::smaller(plan.envs_per_block, add.ring.envs - first_env);
  const int warp = uniform_warp_index();
  const bool has_env = threadIdx.x < envs;
  const auto set_targets = [&](const auto& target_of) {
    WL_UNROLL
    for (const Content content : {Content::frames, Content::frames_with_next, Content::next_frames})
      targets[static_cast<int>(content)][threadIdx.x] = target_of(content);
  };
  bool may_be_stale = false, must_drop = false, is_first_pass = true;
  FrameLink link{};

  for (int32_t first = 0; first < add.rows;) {
    FrameTask task(tasks, warp, int64_t{add.first_row} + first + first_env, envs);
    if (task.exists()) task.locate();
    if (first == 0 && is_first_pass) previous.wait(add, plan, task.exists() ? task.digest() : 0);
    NewRow row{};
    if (is_first_pass) may_be_stale = false;
    if (is_first_pass && has_env) {
      const RingState now = add.ring.state();
      const FrameLink oldest = add.frames.link(now.slot_aged(now.size - 1 - env));
      row = add.new_row(now, first + env);
      set_targets([&](Content content) {
        if (content == Content::frames) return kSkipRow;
        return content == Content::next_frames ? add.likely_next_frame(row) : add.expected_frame(row);
      });
      differs[threadIdx.x] = false;
      may_be_stale = add.is_stale(oldest, add.link_of({row.slot, row.before, row.is_gap, true}));
    }
    for (bool is_first_task = true;; is_first_task = false) {
      LanePieces pieces{};
      const Content content = task.exists() ? task.copy().content : Content::rows;
      if (task.exists()) task.load_from_tensor(pieces);
      if (is_first_task && is_first_pass) {
        may_be_stale = __syncthreads_or(may_be_stale);
        const bool is_last_step = first + add.ring.envs == add.rows;
        if (threadIdx.x == 0 && is_last_step && !may_be_stale) must_drop = plan.tickets.take(false);
      }
      if (!task.exists()) break;
      const auto target_of = [own = targets[static_cast<int>(content)]](uint32_t row) { return own[row]; };
      if (is_first_pass && content == Content::frames_with_next) {
        task.compare_with_ring(pieces, target_of, [&](uint32_t row) { atomicOr(&differs[row], 1u); });
      } else {
        task.store_in_ring(pieces, target_of, faults);
      }
      task.advance();
      if (!task.exists()) break;
      task.locate();
    }
    __syncthreads();
    if (is_first_pass && has_env) {
      row.starts |= differs[threadIdx.x];
      link = add.write_link(row);
      set_targets([&](Content content) {
        return content == Content::next_frames && !row.starts ? kSkipRow : add.target_of(row, link, content);
      });
    }
    is_first_pass = !is_first_pass || !__syncthreads_or(row.starts || plan.has_lone_frames);
    if (is_first_pass) first += add.ring.envs;
  }

  if (may_be_stale) [[unlikely]] {
    const uint32_t own_stale = has_env ? add.stale_steps(add.ring.state(), env, link) : 0;
    if (own_stale > 0) atomicMax(plan.tickets.steps, own_stale);
    const bool has_stale_rows = __syncthreads_or(own_stale > 0);
    if (threadIdx.x == 0) must_drop = plan.tickets.take(has_stale_rows);
  }
  if (!__syncthreads_or(must_drop)) return;
  const uint32_t steps = wl::device_atomic(plan.tickets.steps).load(cuda::memory_order_relaxed);
  drop_in_block(add, {add.ring, add.ring.state(), static_cast<int32_t>(steps * add.ring.envs)});
  if (threadIdx.x == 0) *plan.tickets.steps = 0;
}

void add_frames_on_gpu(const wl::Stream& stream, const AddFrames& add, const FieldCopies& copies) {
  Tasks tasks(copies, Job::frames);
  // A multiprocessor has the registers for one block.
  const int fewest_envs =
      wl::smaller<int64_t>(wl::ceil_div(add.ring.envs, stream.processors()), kFrameThreads);
  const int envs_per_block =
      wl::smaller(add.ring.envs, wl::larger(fewest_envs, tasks.items_in_one_round(1, kFrameThreads)));
  tasks.assign_to(kFrameWarps, envs_per_block);
  uint32_t* counters = stream.counters();
  const FramesPlan plan{
      envs_per_block,
      std::ranges::any_of(copies, [](const FieldCopy& copy) { return copy.content == Content::frames; }),
      {reinterpret_cast<unsigned long long*>(counters), counters + 2}};
  wl::launch<frames_kernel, kFrameThreads, 1>(stream, {wl::ceil_div(add.ring.envs, envs_per_block)},
                                              wl::PreviousKernel{}, add, plan, stream.faults(), tasks);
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
