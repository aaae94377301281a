// Runs a program of dense layers as launches of the MLP kernel, followed by all its weight gradients.
#include "program.h"

#ifdef WL_CUDA_SOURCE
#include "mlp.cuh"
#include "mlp_schedule.cuh"
#include "weight_gradients.cuh"

namespace wl::nn {
namespace {

constexpr int kMlpThreads = kMaxMlpWarps * kWarp;

template <int tile_rows>
void launch_mlp(const Stream& stream, const Program& program, const MlpRun& run, bool backward) {
  const Grid grid{run.tiling.blocks(program.rows()), program.members, static_cast<size_t>(run.shared_bytes),
                  run.plan.sent_stages ? run.tiling.slices : 1u, run.plan.warps * kWarp};
  if (backward)
    return launch<mlp_kernel<tile_rows, true>, kMlpThreads, 1>(stream, grid, PreviousKernel{}, run.plan);
  launch<mlp_kernel<tile_rows, false>, kMlpThreads, 1>(stream, grid, PreviousKernel{}, run.plan);
}

int largest_mlp_cluster(const Stream& stream) {
  const auto entry =
      detail::kernel<mlp_kernel<kMmaRows, false>, kMlpThreads, 1, detail::Packed<PreviousKernel, MlpPlan>>;
  unsigned blocks = 8;
  while (blocks > 1 && !detail::entry_fits_cluster(entry, kMlpThreads, stream, {blocks, 1, 0, blocks}))
    blocks /= 2;
  return static_cast<int>(blocks);
}

// The kernel has no filters, and computes offsets within a tile in 32 bits.
bool can_use_mlp_kernel(const Program& program) {
  constexpr int64_t kMaxStride = 1 << 20, kMaxCols = 1 << 14, kMaxRows = 1 << 30;
  for (int index = 0; index < program.matrix_count(); ++index) {
    const Matrix<float> matrix = program.matrix(index);
    if (matrix.stride > kMaxStride || matrix.cols > kMaxCols || matrix.rows > kMaxRows) return false;
  }
  return std::ranges::none_of(program.steps, [](const Step& step) { return is_filter(step.kind); });
}

// Beyond these sizes, the kernels in fused.cuh and unfused.cuh are faster, though they take longer to start.
bool suits_mlp_kernel(const Program& program) {
  constexpr int64_t kLargeLayer = 1 << 14, kMaxGradientMembers = 32;
  constexpr double kMaxMultiplications = 3e8;
  int64_t largest = 0, weights = 0;
  bool has_gradients = false;
  for (const Step& step : program.steps) {
    largest = larger(largest, program.weight_extent(step).size());
    weights += program.weight_extent(step).size();
    has_gradients |= is_weight_gradient(step.kind);
  }
  const int64_t rows = program.rows() * program.members;
  const bool is_narrow = largest <= kLargeLayer;
  if (has_gradients && (program.members > kMaxGradientMembers || rows > (is_narrow ? 768 : 2048)))
    return false;
  if (!is_narrow) return static_cast<double>(rows) * weights <= kMaxMultiplications;
  // Storing the hidden activations of many rows takes both kernels as long, and the other leaves room for a
  // parallel branch.
  return rows <= 8192 || std::ranges::count_if(program.results, &Result::keep) == 1;
}

}  // namespace

bool try_mlp_kernel(const Stream& stream, const Program& program) {
  if (!can_use_mlp_kernel(program) || !suits_mlp_kernel(program)) return false;
  const bool backward = std::ranges::any_of(program.steps, [](const Step& step) {
    return step.kind == StepKind::dense_input_gradient || step.saved_output != kAbsent;
  });
  const MlpScheduler schedule(
      program, backward, {stream.processors(), stream.raw().max_shared_bytes, largest_mlp_cluster(stream)});
  if (!schedule.fits()) return false;
  schedule.for_each_run([&](const MlpRun& run) {
    const int rows = run.tiling.tile_rows;
    (rows == 8    ? launch_mlp<8>
     : rows == 16 ? launch_mlp<16>
                  : launch_mlp<32>)(stream, program, run, backward);
  });
  for (int first = 0; first < program.step_count();) {
    first = WeightGradientLauncher(stream, program, first).run();
  }
  return true;
}

}  // namespace wl::nn
#endif
