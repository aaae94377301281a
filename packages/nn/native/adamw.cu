// Two short kernels: the norm in parts, then the update, in which every warp adds the parts for itself. That
// is quicker than one kernel that waits for all of its blocks.
#include <warpline/parallel.h>

#include "adamw.h"

#ifdef WL_CUDA_SOURCE
namespace wl::nn {
namespace {

constexpr int kThreads = 256, kTurns = 4, kMostParts = 8 * kWarp;

struct Handover {
  StepFactors factors;
  double squares[kMostParts];
  bool moved_target;  // written by the second kernel
};

// The last block has no gradients, and works out the step's factors meanwhile.
WL_DEVICE void squares_kernel(const AdamW& optimizer, int parts, Handover* handover) {
  if (static_cast<int>(blockIdx.x) == parts) {
    if (threadIdx.x == 0) handover->factors = optimizer.first_factors();
    return;
  }
  const int64_t step = int64_t{parts} * kThreads, size = optimizer.gradients.size;
  double squares = 0;
  for (int64_t first = blockIdx.x * kThreads + threadIdx.x; first < size; first += kTurns * step) {
    float gradients[kTurns];
    WL_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      gradients[turn] = first + turn * step < size ? optimizer.gradients[first + turn * step] : 0;
    }
    WL_UNROLL
    for (const double gradient : gradients) squares += gradient * gradient;
  }
  squares = block_reduce<kThreads>(squares);
  if (threadIdx.x == 0) handover->squares[blockIdx.x] = squares;
}

WL_DEVICE void update_kernel(const AdamW& optimizer, int parts, Handover* handover, const Faults& faults) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const bool has_weight = index < optimizer.weights.size;
  const WeightState state = has_weight ? optimizer.read(index) : WeightState{};
  const float target = has_weight && optimizer.target ? optimizer.target.weights[index] : 0;
  const StepFactors unclipped = handover->factors;
  double squares = 0;
  for (int part = lane_index(); part < parts; part += kWarp) squares += handover->squares[part];
  const StepFactors factors = optimizer.clipped(unclipped, warp_reduce(squares), index == 0, faults);
  if (index == 0) handover->moved_target = factors.moves_target();
  if (!has_weight || !factors.taken) return;
  const float weight = optimizer.update(index, state, factors);
  if (factors.target_rate > 0) optimizer.target.weights[index] = follow(target, weight, factors.target_rate);
}

void adamw_on_gpu(const Stream& stream, const AdamWStep& step) {
  const AdamW& optimizer = step.optimizer;
  const int64_t blocks = larger<int64_t>(1, ceil_div(optimizer.weights.size, kThreads));
  const int parts = static_cast<int>(smaller<int64_t>(ceil_div(blocks, kTurns), kMostParts));
  Handover* handover = stream.scratch<Handover>(1);
  launch<squares_kernel, kThreads>(stream, {parts + 1}, optimizer, parts, handover);
  launch<update_kernel, kThreads>(stream, {blocks}, optimizer, parts, handover, stream.faults());
  copy_layer_state(stream, step.layer_state, &handover->moved_target);
}

}  // namespace
}  // namespace wl::nn
#endif

void wl::nn::adamw(const Stream& stream, const AdamWStep& step) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return adamw_on_gpu(stream, step);
#endif
  const bool moved_target = adamw_on_cpu(stream, step.optimizer);
  copy_layer_state(stream, step.layer_state, &moved_target);
}
