#include "program.h"

#ifdef WL_CUDA_SOURCE
#include <warpline/launch.cuh>

#include "fused.cuh"
#include "single_step.cuh"
#include "slabs.cuh"

namespace wl::nn {
namespace {

WL_DEVICE void print_trace(long long* t, int stages, int shared) {
  printf("smem %d prologue %lld;", shared, t[0] - t[63]);
  for (int p = 0; p < stages; ++p)
    printf(" [%lld + %lld]", t[3 * p + 1] - (p ? t[3 * p - 1] : t[0]), t[3 * p + 2] - t[3 * p + 1]);
  printf(" total %lld\n", t[3 * stages - 1] - t[63]);
}

template <int workers, bool tensor_cores, int resident>
void launch_fused(const Stream& stream, const FusedRun& run) {
  launch<fused_kernel<workers, tensor_cores>, workers + kPorters, resident>(
      stream, {run.blocks, 1, run.shared_bytes}, run.plan);
}

void run_on_gpu(const Stream& stream, const Program& program) {
  const bool tensor_cores = program.tensor_cores && has_tensor_cores(stream);
  for (int step = 0; step < program.step_count();) {
    std::optional<FusedRun> run = plan_run(stream, program, step);
    if (!run) {
      launch_single_step(stream, program, program.steps[step++], tensor_cores);
      continue;
    }
    if (knob("NN_TRACE", 0)) run->plan.trace = stream.scratch<long long>(1024);
    const int shape = run->plan.tile_rows <= 16 ? knob("NN_SMALL", 1) : knob("NN_SHAPE", 0);
    if (!tensor_cores) {
      launch_fused<256, false, 2>(stream, *run);
    } else if (shape == 0) {
      launch_fused<512, true, 1>(stream, *run);
    } else if (shape == 1) {
      launch_fused<256, true, 2>(stream, *run);
    } else {
      launch_fused<256, true, 1>(stream, *run);
    }
    if (knob("NN_TRACE", 0) == 2)
      launch<print_trace, 1>(stream, {1}, run->plan.trace, run->plan.stage_count, (int)run->shared_bytes);
    add_slabs(stream, program, run->gradients, run->blocks);
    step = run->last_step;
  }
}

}  // namespace
}  // namespace wl::nn
#endif

void wl::nn::run_program(const Stream& stream, const Program& program) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return run_on_gpu(stream, program);
#endif
  run_program_on_cpu(stream, program);
}
