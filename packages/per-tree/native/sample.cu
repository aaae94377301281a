#include <warpline/parallel.h>

#include "sample.h"

#ifdef WL_CUDA_SOURCE
#include "counter_warp.cuh"
#include "descent.cuh"
#endif

namespace per_tree {
namespace {

#ifdef WL_CUDA_SOURCE
// In a large batch a warp makes draw after draw, and loads the top level only once.
int64_t blocks_for(const wl::Stream& stream, int64_t draws, int lane_bits = kLaneBits) {
  return wl::smaller<int64_t>(wl::ceil_div(draws << lane_bits, kWorkers), stream.processors() * 2);
}

template <bool shares_warps>
WL_DEVICE void sample_kernel(const wl::PreviousKernel& previous, const Tree& tree, const Sample& sample,
                             const Strata& strata, int given_lane_bits, const wl::Faults& faults,
                             const wl::PartialResults& tickets) {
  const int lane_bits = shares_warps ? given_lane_bits : kLaneBits;
  previous.wait(tree, sample, tickets);
  const wl::Draws draws = sample.counter.draws();
  const WarpNode top(tree, tree.top, 0);
  int64_t index = (blockIdx.x * kWorkers + threadIdx.x) >> lane_bits;
  double fraction = strata.fraction(draws, index);
  // The fraction is never negative. Testing it makes the barrier wait until the random counter has been read.
  if (!__syncthreads_and(top.total() > 0 && fraction >= 0)) {
    if (threadIdx.x == 0) faults.raise(wl::Fault::nothing_to_draw);
    return;
  }
  if (is_counter_warp()) {
    if (tickets.is_last_ticket(take_ticket(tickets))) sample.counter[1] = draws.call + 1;
    return;
  }
  const int64_t end_of_warp = sample.indices.size + (wl::lane_index() >> lane_bits);
  while (index < end_of_warp) {
    const Hit hit = descend(tree, top, wl::rounded_product(fraction, top.total()), lane_bits);
    if (wl::lane_index() % (1u << lane_bits) == 0 && index < sample.indices.size)
      sample.store(index, hit.entry, static_cast<float>(hit.value));
    index += gridDim.x * kWorkers >> lane_bits;
    if (index < end_of_warp) fraction = strata.fraction(draws, index);
  }
}

// Two blocks fit on a multiprocessor only with fewer registers, which slows each draw a little.
template <bool is_large>
void launch_sample(const wl::Stream& stream, const Tree& tree, const Sample& sample, const Strata& strata) {
  const int lane_bits = is_large ? lane_bits_per_draw(stream, tree, sample.indices.size) : kLaneBits;
  wl::launch<sample_kernel<is_large>, kBlockThreads, is_large ? 2 : 0>(
      stream, {blocks_for(stream, sample.indices.size, lane_bits)}, wl::PreviousKernel{}, tree, sample,
      strata, lane_bits, stream.faults(), wl::PartialResults::in(stream, 0));
}

WL_DEVICE void find_kernel(const Tree& tree, const Find& find, const wl::Faults& faults) {
  const WarpNode top(tree, tree.top, 0);
  if (!(top.total() > 0)) {
    if (threadIdx.x == 0) faults.raise(wl::Fault::nothing_to_draw);
    return;
  }
  int64_t index = int64_t{blockIdx.x} * kWorkerWarps + wl::warp_index();
  for (; index < find.indices.size; index += int64_t{gridDim.x} * kWorkerWarps) {
    const Hit hit = descend(tree, top, find.mass(index));
    if (wl::lane_index() == 0) find.store(index, hit.entry, faults);
  }
}

WL_DEVICE void total_kernel(const Tree& tree, const Total& arguments) {
  const double result = arguments.is_minimum ? minimum_in_warp(tree) : WarpNode(tree, tree.top, 0).total();
  if (threadIdx.x == 0) arguments.total[0] = result;
}
#endif

}  // namespace

void sample(const wl::Stream& stream, const Sample& arguments) {
  const int64_t count = arguments.indices.size;
  if (count == 0) return;
  const Tree tree = arguments.tree.on(stream);
  const Strata strata = Strata::of(count, arguments.stratified);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    const bool is_large = blocks_for(stream, count) > stream.processors();
    return (is_large ? launch_sample<true> : launch_sample<false>)(stream, tree, arguments, strata);
  }
#endif
  sample_on_cpu(stream, tree, arguments, strata);
}

void find(const wl::Stream& stream, const Find& arguments) {
  const int64_t count = arguments.indices.size;
  if (count == 0) return;
  const Tree tree = arguments.tree.on(stream);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    return wl::launch<find_kernel, kWorkers>(stream, {blocks_for(stream, count)}, tree, arguments,
                                             stream.faults());
  }
#endif
  find_on_cpu(stream, tree, arguments);
}

void total(const wl::Stream& stream, const Total& arguments) {
  const Tree tree = arguments.tree.on(stream);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return wl::launch<total_kernel, wl::kWarp>(stream, {1}, tree, arguments);
#endif
  arguments.total[0] = arguments.is_minimum ? tree.minimum_of_octet(tree.top, 0) : tree.total_on_cpu();
}

}  // namespace per_tree
