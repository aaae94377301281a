#include "program.h"

#ifdef WL_CUDA_SOURCE
#include <warpline/launch.cuh>

#include "fused.cuh"
#include "fused_planner.cuh"
#include "split_k.cuh"
#include "unfused.cuh"

namespace wl::nn {
namespace {

// Registers are capped so that two blocks fit on a multiprocessor, which lets forked branches overlap.
template <bool tensor_cores>
void launch_fused(const Stream& stream, const Program& program, const FusedRun& run) {
  launch<fused_kernel<tensor_cores>, kComputeThreads + kLoaderThreads, 2>(
      stream, {run.blocks, program.members, run.shared_bytes}, run.plan);
}

// A fused block loads a whole layer's weights for only a few rows. For dense layers in a program that takes
// several launches anyway, that pays only if they are small.
bool is_worth_fusing(const Program& program, int first, int last) {
  if (last - first == program.step_count()) return true;
  int64_t weights = 0;
  for (int index = first; index < last; ++index) {
    const Step& step = program.steps[index];
    if (step.kind == StepKind::pointwise || is_filter(step.kind)) return true;
    weights = larger(weights, program.weight_extent(step).size());
  }
  return last - first > 2 ? weights <= 1 << 14 : weights <= 1 << 13 && program.rows() >= 1024;
}

void run_on_gpu(const Stream& stream, const Program& program) {
  const bool tensor_cores = program.precision != Precision::f32 && has_tensor_cores(stream);
  if (tensor_cores && (try_narrow_kernel(stream, program) || try_mlp_kernel(stream, program))) return;
  for (int step = 0; step < program.step_count();) {
    const std::optional<FusedRun> run = plan_run(stream, program, step);
    if (!run || !is_worth_fusing(program, step, run->last_step)) {
      step = UnfusedLauncher(stream, program, tensor_cores).run(step);
      continue;
    }
    (tensor_cores ? launch_fused<true> : launch_fused<false>)(stream, program, *run);
    reduce_partials(stream, program, run->gradients, run->blocks);
    step = run->last_step;
  }
}

}  // namespace
}  // namespace wl::nn
#endif

void wl::nn::run_program(const Stream& stream, const Program& program) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda() && program.is_packed() && has_tensor_cores(stream)) return run_packed(stream, program);
  if (stream.is_cuda()) return run_on_gpu(stream, program);
#endif
  run_program_on_cpu(stream, program);
}
