#include <warpline/parallel.h>

#include "adamw.h"

namespace wl::nn {
namespace {

struct SumSquares {
  AdamW optimizer;
  Faults faults;
  StepFactors* factors;

  WL_HD double identity() const { return 0; }
  WL_HD double operator()(int64_t index) const {
    const double gradient = optimizer.gradients[index];
    return gradient * gradient;
  }
  WL_HD double combine(double a, double b) const { return a + b; }
  WL_HD void finish(double squares) const {
    const uint32_t done = optimizer.steps[0];
    *factors = optimizer.clipped(optimizer.factors_after(done), squares);
    optimizer.record(*factors, done, squares, faults);
  }
};

struct Update {
  AdamW optimizer;
  const StepFactors* factors;

  WL_HD void operator()(int64_t index) const {
    const StepFactors shared = *factors;
    if (shared.taken) optimizer.update(index, optimizer.read(index), optimizer.gradients[index], shared);
  }
};

#ifdef WL_CUDA_SOURCE
constexpr int kThreads = 512, kClusterBlocks = 8, kClusterThreads = kThreads * kClusterBlocks;

// A small network in one launch: its weights wait in a cluster's registers while the norm is shared.
template <int turns>
WL_DEVICE void cluster_kernel(const AdamW& optimizer, const Faults& faults) {
  __shared__ double of_block[kClusterBlocks];
  const int first = blockIdx.x * kThreads + threadIdx.x, size = static_cast<int>(optimizer.weights.size);
  const uint32_t done = optimizer.steps[0];
  float gradients[turns] = {};
  WeightState states[turns] = {};
  WL_UNROLL
  for (int turn = 0; turn < turns; ++turn) {
    const int index = first + turn * kClusterThreads;
    if (index >= size) continue;
    gradients[turn] = optimizer.gradients[index];
    states[turn] = optimizer.read(index);
  }
  // A block's shared memory may be written only once it has started. The loads are in flight meanwhile.
  ptx::cluster_sync();
  StepFactors factors = optimizer.factors_after(done);
  double squares = 0;
  WL_UNROLL
  for (int turn = 0; turn < turns; ++turn) squares += double{gradients[turn]} * gradients[turn];
  squares = block_reduce<kThreads>(squares);
  if (threadIdx.x < kClusterBlocks) *ptx::in_cluster_block(&of_block[blockIdx.x], threadIdx.x) = squares;
  ptx::cluster_sync();
  squares = warp_reduce<kClusterBlocks>(of_block[threadIdx.x % kClusterBlocks]);

  factors = optimizer.clipped(factors, squares);
  if (first == 0) optimizer.record(factors, done, squares, faults);
  WL_UNROLL
  for (int turn = 0; turn < turns; ++turn) {
    const int index = first + turn * kClusterThreads;
    if (index < size && factors.taken) optimizer.update(index, states[turn], gradients[turn], factors);
  }
}

template <int turns>
bool fits_cluster(const Stream& stream, const AdamW& optimizer) {
  if (optimizer.weights.size > turns * kClusterThreads) return false;
  launch<cluster_kernel<turns>, kThreads>(stream, {kClusterBlocks, 1, 0, kClusterBlocks}, optimizer,
                                          stream.faults());
  return true;
}
#endif

}  // namespace

void adamw(const Stream& stream, const AdamW& optimizer) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda() && has_clusters(stream) && !getenv("NN_NO_CLUSTER")) {
    if (fits_cluster<3>(stream, optimizer) || fits_cluster<8>(stream, optimizer)) return;
  }
#endif
  // The reduction uses the start of the scratch memory.
  constexpr int64_t kLast = Stream::scratch_capacity<StepFactors>() - 1;
  StepFactors* factors = stream.scratch<StepFactors>(kLast + 1) + kLast;
  parallel_reduce(stream, optimizer.weights.size, SumSquares{optimizer, stream.faults(), factors});
  parallel_for(stream, optimizer.weights.size, Update{optimizer, factors}, 4096);
}

}  // namespace wl::nn
