#include <per-tree/native/update.h>

#include "priorities.h"
#include "scratch.h"

namespace replay {
namespace {

// Without a summary, each failed row searches the batch for a finite error. That is too slow past this size.
constexpr int64_t kMaxSearchedErrors = 8192;

// Health may be in host memory and change at any time, so it is read once here for all the kernels of an
// update.
struct Summarize {
  UpdatePriorities update;
  BatchSummary* summary;

  struct Sums {
    double actions;
    int64_t finite_errors;
  };

  WL_HD Sums identity() const { return {0, 0}; }

  WL_HD Sums operator()(int64_t position) const {
    return {update.diversity ? update.diversity.action(position) : 0, update.has_finite_error(position)};
  }

  WL_HD Sums combine(const Sums& a, const Sums& b) const {
    return {a.actions + b.actions, a.finite_errors + b.finite_errors};
  }

  WL_HD void finish(const Sums& sums) const {
    const double slope = update.diversity ? update.diversity.slope() : 0;
    *summary = {slope, sums.actions / update.indices.size, sums.finite_errors > 0};
  }
};

struct ChangeSource {
  UpdatePriorities update;
  const BatchSummary* summary;  // may be null

  WL_HD per_tree::Change read(int64_t position) const {
    return {update.indices[position], update.errors[position]};
  }

  WL_HD PriorityChanges open() const { return {update, summary}; }

#ifdef WL_CUDA_SOURCE
  template <int threads>
  WL_DEVICE PriorityChanges open_in_block() const {
    __shared__ double slope;
    const bool reads_health = update.diversity && threadIdx.x == 0;
    const double own_slope = reads_health ? update.diversity.slope() : 0;
    PriorityChanges changes(update, nullptr);
    if (reads_health) slope = own_slope;
    if (update.diversity && __syncthreads_or(own_slope != 0)) {
      double sum = 0;
      for (int position = threadIdx.x; position < update.indices.size; position += threads) {
        sum += update.diversity.action(position);
      }
      changes.mean_action = wl::block_reduce<threads>(sum) / update.indices.size;
      changes.slope = slope;
    }
    return changes;
  }
#endif
};

}  // namespace

void update_priorities(const wl::Stream& stream, const UpdatePriorities& arguments) {
  const int64_t count = arguments.indices.size;
  ChangeSource source{arguments, nullptr};
  if (arguments.diversity ? !per_tree::updates_in_one_kernel(stream, count) : count > kMaxSearchedErrors) {
    BatchSummary* summary = reduction_result<BatchSummary>(stream);
    wl::parallel_reduce(stream, count, Summarize{arguments, summary});
    source.summary = summary;
  }
  per_tree::update(stream, arguments.priorities.tree.on(stream), source, count);
}

}  // namespace replay
