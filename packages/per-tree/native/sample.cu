#include <warpline/parallel.h>

#include "sample.h"

#ifdef WL_CUDA_SOURCE
#include "counter_warp.cuh"
#include "descent.cuh"
#endif

namespace per_tree {
namespace {

#ifdef WL_CUDA_SOURCE
// Calls launch(grid, lanes per draw). In a large batch a warp makes many draws, and loads the top level only
// once.
template <class Launch>
void launch_draws(const wl::Stream& stream, int64_t draws, const Launch& launch) {
  const auto launch_with = [&](auto lanes) {
    launch(wl::Grid{wl::smaller<int64_t>(wl::ceil_div(draws * lanes, kWorkers), stream.processors() * 2)},
           lanes);
  };
  if (is_large_batch(draws)) return launch_with(std::integral_constant<int, kLanesInLargeBatch>{});
  launch_with(std::integral_constant<int, wl::kWarp>{});
}

// The draws of one group of lanes. A group that has run out repeats the last draw until its warp has too.
template <int lanes>
struct GroupDraws {
  int64_t count, next = (int64_t{blockIdx.x} * kWorkers + threadIdx.x) / lanes;

  WL_DEVICE bool warp_has_more() const { return next - wl::lane_index() / lanes < count; }
  WL_DEVICE int64_t index() const { return wl::smaller(next, count - 1); }
  WL_DEVICE bool stores() const { return next < count && threadIdx.x % lanes == 0; }
  WL_DEVICE void advance() { next += int64_t{gridDim.x} * kWorkers / lanes; }
};

template <int lanes>
WL_DEVICE void sample_kernel(const wl::PreviousKernel& previous, const Tree& tree, const Sample& sample,
                             const Strata& strata, const wl::Faults& faults,
                             const wl::PartialResults& tickets) {
  previous.wait(tree, sample, tickets);
  const wl::Draws draws = sample.counter.draws();
  const WarpNode<lanes> top(tree, tree.top, 0);
  GroupDraws<lanes> own{sample.indices.size};
  double fraction = strata.fraction(draws, own.index());
  // The fraction is never negative. Testing it makes the barrier wait until the random counter has been read.
  if (!__syncthreads_and(top.total() > 0 && fraction >= 0)) {
    if (threadIdx.x == 0) faults.raise(wl::Fault::nothing_to_draw);
    return;
  }
  if (is_counter_warp()) {
    if (tickets.is_last_ticket(take_ticket(tickets))) sample.counter[1] = draws.call + 1;
    return;
  }
  while (own.warp_has_more()) {
    const Hit hit = descend(tree, top, wl::rounded_product(fraction, top.total()));
    if (own.stores()) sample.store(own.index(), hit.entry, static_cast<float>(hit.value));
    own.advance();
    if (own.warp_has_more()) fraction = strata.fraction(draws, own.index());
  }
}

template <int lanes>
WL_DEVICE void find_kernel(const Tree& tree, const Find& find, const wl::Faults& faults) {
  const WarpNode<lanes> top(tree, tree.top, 0);
  if (!(top.total() > 0)) {
    if (threadIdx.x == 0) faults.raise(wl::Fault::nothing_to_draw);
    return;
  }
  for (GroupDraws<lanes> own{find.indices.size}; own.warp_has_more(); own.advance()) {
    const Hit hit = descend(tree, top, find.mass(own.index()));
    if (own.stores()) find.store(own.index(), hit.entry, faults);
  }
}

WL_DEVICE void total_kernel(const Tree& tree, const Total& arguments) {
  const double result = arguments.is_minimum ? minimum_in_warp(tree) : WarpNode<>(tree, tree.top, 0).total();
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
    return launch_draws(stream, count, [&]<class Lanes>(const wl::Grid& grid, Lanes) {
      wl::launch<sample_kernel<Lanes::value>, kBlockThreads, 2>(stream, grid, wl::PreviousKernel{}, tree,
                                                                arguments, strata, stream.faults(),
                                                                wl::PartialResults::in(stream, 0));
    });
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
    return launch_draws(stream, count, [&]<class Lanes>(const wl::Grid& grid, Lanes) {
      wl::launch<find_kernel<Lanes::value>, kWorkers>(stream, grid, tree, arguments, stream.faults());
    });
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
