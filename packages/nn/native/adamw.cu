// AdamW on the GPU takes two kernels. The first writes one partial sum of the squared gradient norm per
// block. In the second, every warp adds up those partial sums for itself and updates its weights. This is
// faster than one kernel with a grid-wide barrier.
#include <warpline/parallel.h>

#include "adamw.h"

#ifdef WL_CUDA_SOURCE
namespace wl::nn {
namespace {

constexpr int kThreads = 256, kIterations = 4, kMaxParts = 8 * kWarp;

// What the first kernel leaves in scratch memory for the second.
struct NormPartials {
  StepScalars scalars;
  double squares[kMaxParts];
  bool moved_target;  // written by the second kernel
};

// The grid has one extra block, which computes the step's scalars while the others read the gradients.
WL_DEVICE void squares_kernel(const AdamW& optimizer, int parts, NormPartials* partials) {
  if (static_cast<int>(blockIdx.x) == parts) {
    if (threadIdx.x == 0) partials->scalars = optimizer.initial_scalars();
    return;
  }
  const int64_t step = int64_t{parts} * kThreads, size = optimizer.gradients.size;
  double squares = 0;
  for (int64_t first = blockIdx.x * kThreads + threadIdx.x; first < size; first += kIterations * step) {
    float gradients[kIterations];
    WL_UNROLL
    for (int iteration = 0; iteration < kIterations; ++iteration) {
      gradients[iteration] =
          first + iteration * step < size ? optimizer.gradients[first + iteration * step] : 0;
    }
    WL_UNROLL
    for (const double gradient : gradients) squares += gradient * gradient;
  }
  squares = block_reduce<kThreads>(squares);
  if (threadIdx.x == 0) partials->squares[blockIdx.x] = squares;
}

WL_DEVICE void update_kernel(const AdamW& optimizer, int parts, NormPartials* partials,
                             const Faults& faults) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const bool has_weight = index < optimizer.weights.size;
  const WeightState state = has_weight ? optimizer.read(index) : WeightState{};
  const float target = has_weight && optimizer.target ? optimizer.target.weights[index] : 0;
  const StepScalars unclipped = partials->scalars;
  double squares = 0;
  for (int part = lane_index(); part < parts; part += kWarp) squares += partials->squares[part];
  const StepScalars scalars = optimizer.clipped(unclipped, warp_reduce(squares), index == 0, faults);
  if (index == 0) partials->moved_target = scalars.moves_target();
  if (!has_weight || !scalars.is_applied) return;
  const float weight = optimizer.update(index, state, scalars);
  if (scalars.target_rate > 0)
    optimizer.target.weights[index] = polyak_update(target, weight, scalars.target_rate);
}

void adamw_on_gpu(const Stream& stream, const AdamWStep& step) {
  const AdamW& optimizer = step.optimizer;
  const int64_t blocks = larger<int64_t>(1, ceil_div(optimizer.weights.size, kThreads));
  const int parts = static_cast<int>(smaller<int64_t>(ceil_div(blocks, kIterations), kMaxParts));
  NormPartials* partials = stream.scratch<NormPartials>(1);
  launch<squares_kernel, kThreads>(stream, {parts + 1}, optimizer, parts, partials);
  launch<update_kernel, kThreads>(stream, {blocks}, optimizer, parts, partials, stream.faults());
  copy_layer_state(stream, step.layer_state, &partials->moved_target);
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
