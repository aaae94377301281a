#include <per-tree/native/update.h>

#include "priorities.h"

namespace replay {
namespace {

// What an update needs of the whole batch. Health may be host memory, so several kernels share one reading.
struct Boost {
  double slope, mean_action;
};

struct MeasureBoost {
  Diversity diversity;
  Boost* boost;

  WL_HD double identity() const { return 0; }
  WL_HD double operator()(int64_t position) const { return diversity.action(position); }
  WL_HD double combine(double a, double b) const { return a + b; }
  WL_HD void finish(double sum) const { *boost = {diversity.slope(), sum / diversity.actions.size()}; }
};

struct Source {
  UpdatePriorities update;
  const Boost* boost;  // null without diversity

  WL_HD per_tree::Change read(int64_t position) const {
    return {update.indices[position], update.errors[position]};
  }

  WL_HD PriorityChanges open() const {
    return {update, boost ? boost->slope : 0, boost ? boost->mean_action : 0};
  }

#ifdef WL_CUDA_SOURCE
  WL_DEVICE PriorityChanges open_in_block() const {
    __shared__ double slope;
    const bool reads_health = update.diversity && threadIdx.x == 0;
    const double own_slope = reads_health ? update.diversity.slope() : 0;
    PriorityChanges changes(update, 0, 0);
    if (reads_health) slope = own_slope;
    if (update.diversity && __syncthreads_or(own_slope != 0)) {
      double sum = 0;
      for (int position = threadIdx.x; position < update.indices.size; position += per_tree::kUpdateThreads) {
        sum += update.diversity.action(position);
      }
      changes.mean_action = wl::block_reduce<per_tree::kUpdateThreads>(sum) / update.indices.size;
      changes.slope = slope;
    }
    return changes;
  }
#endif
};

}  // namespace

void update_priorities(const wl::Stream& stream, const UpdatePriorities& arguments) {
  const int64_t count = arguments.indices.size;
  Source source{arguments, nullptr};
  if (arguments.diversity && !per_tree::updates_in_one_kernel(stream, count)) {
    // The reduction's partial sums start the scratch memory, so this ends it.
    constexpr int64_t kRoom = wl::Stream::scratch_capacity<Boost>();
    Boost* boost = stream.scratch<Boost>(kRoom) + kRoom - 1;
    wl::parallel_reduce(stream, count, MeasureBoost{arguments.diversity, boost});
    source.boost = boost;
  }
  per_tree::update(stream, arguments.priorities.tree.on(stream), source, count);
}

}  // namespace replay
