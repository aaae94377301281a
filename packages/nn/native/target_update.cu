#include <warpline/parallel.h>

#include "target_update.h"

#ifdef WL_CUDA_SOURCE
#include "counter.cuh"
#include "elementwise.cuh"
#endif

namespace wl::nn {
namespace {

constexpr int kCopiesPerLaunch = 8;

// Index i copies element i of every tensor that has one.
struct CopyState {
  List<StateCopy, kCopiesPerLaunch> copies;
  const bool* is_due;

  WL_HD void operator()(int64_t index) const {
    if (!*is_due) return;
    for (const auto& [source, target] : copies) {
      if (index >= source.size()) continue;
      const int bytes = dtype_bytes(source.dtype);
      memcpy(target.data + target.offset(index) * bytes, source.data + source.offset(index) * bytes, bytes);
    }
  }
};

#ifdef WL_CUDA_SOURCE
constexpr int kTargetThreads = 512;

// Each thread moves one vector of four weights. A constant rate needs no step count, so the last block, which
// has no weights, advances it alone.
template <bool depends_on_step>
WL_DEVICE void target_kernel(const PreviousKernel& previous, const TargetUpdate& update, uint32_t* counter,
                             bool* moved_target) {
  const int64_t size = update.size(), step = int64_t{gridDim.x - 1} * blockDim.x * 4;
  const bool has_weights = blockIdx.x + 1 < gridDim.x;
  const ReadTickets tickets{counter, depends_on_step ? gridDim.x : 1};
  const bool counts = threadIdx.x == 0 && (depends_on_step || !has_weights);
  const float* lives = update.live.data;
  float* targets = update.target.weights.data;
  float rate = update.target.rate;
  compute_now(lives, targets);
  previous.wait(update, moved_target);
  const uint32_t number = counts ? next_count(update.steps[0]) : 0;
  if constexpr (depends_on_step) {
    __shared__ float of_block;
    if (counts) of_block = update.target.rate_at(number);
    __syncthreads();
    rate = of_block;
  }
  const uint32_t ticket = counts ? tickets.take() : 0;
  int64_t index = has_weights && rate > 0 ? (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * 4 : size;
  WL_NO_UNROLL
  for (; index + 4 <= size; index += step) {
    const float4 live = *reinterpret_cast<const float4*>(lives + index);
    float4& target = *reinterpret_cast<float4*>(targets + index);
    const float4 old = target;
    target = make_float4(polyak_update(old.x, live.x, rate), polyak_update(old.y, live.y, rate),
                         polyak_update(old.z, live.z, rate), polyak_update(old.w, live.w, rate));
  }
  if (!has_weights && rate > 0 && threadIdx.x < size % 4) {
    const int64_t loose = size - 1 - threadIdx.x;
    targets[loose] = polyak_update(targets[loose], lives[loose], rate);
  }
  if (!counts || !tickets.is_last(ticket)) return;
  update.steps[0] = number;
  *moved_target = rate > 0;
}

template <bool depends_on_step>
void update_target_on_gpu(const Stream& stream, const TargetUpdate& update, bool* moved_target) {
  const int64_t max_blocks = depends_on_step ? stream.processors() * 4 - 1 : 1 << 20;
  const int threads = block_threads(stream, update.size() / 16, kTargetThreads);
  const int64_t blocks = smaller(ceil_div(update.size() / 4, threads), max_blocks) + 1;
  launch<target_kernel<depends_on_step>, kTargetThreads>(stream, {.blocks = blocks, .threads = threads},
                                                         PreviousKernel{}, update, stream.counters(),
                                                         moved_target);
}
#endif

}  // namespace

void copy_layer_state(const Stream& stream, const std::vector<StateCopy>& copies, const bool* is_due) {
  for (size_t next = 0; next < copies.size();) {
    CopyState work{{}, is_due};
    int64_t longest = 0;
    for (; next < copies.size() && work.copies.size < kCopiesPerLaunch; ++next) {
      work.copies.items[work.copies.size++] = copies[next];
      longest = larger(longest, copies[next].source.size());
    }
    parallel_for(stream, longest, work);
  }
}

void update_target(const Stream& stream, const TargetStep& step) {
  bool* moved_target = stream.scratch<bool>(1);
  auto update = update_target_on_cpu;
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    update = step.update.target.depends_on_step() ? update_target_on_gpu<true> : update_target_on_gpu<false>;
  }
#endif
  update(stream, step.update, moved_target);
  copy_layer_state(stream, step.layer_state, moved_target);
}

}  // namespace wl::nn
