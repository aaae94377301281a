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

// Two blocks fit on a multiprocessor, so that forked branches run side by side.
template <bool tensor_cores>
void launch_fused(const Stream& stream, const FusedRun& run) {
  launch<fused_kernel<tensor_cores>, kWorkers + kPorters, 2>(stream, {run.blocks, 1, run.shared_bytes},
                                                             run.plan);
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
    {
      const int pad = knob("NN_PAD", 0);
      bool filters = false;
      for (int i = 0; i < run->plan.stage_count; ++i) filters |= is_filter(run->plan.stages[i].kind);
      const bool wants = pad == 1 ? !filters : pad == 2 ? run->plan.stage_count != 2 || !filters : pad == 3;
      if (wants && run->blocks > 66) run->shared_bytes = larger<size_t>(run->shared_bytes, 114 << 10);
    }
    tensor_cores ? launch_fused<true>(stream, *run) : launch_fused<false>(stream, *run);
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
