#include <warpline/parallel.h>

#include "topk.h"

#ifdef WL_CUDA_SOURCE
#include "cuda/dispatch.cuh"
#endif

namespace wl {
namespace {

struct SelectNone : Selection {
  WL_HD void operator()(int64_t index) const {
    if (mask.data) mask.data[mask.offset(index)] = 0;
    if (kept.data) kept.data[kept.offset(index)] = 0;
  }
};

}  // namespace

void select_winners(const Stream& stream, const Selection& selection) {
  if (selection.scores.size() == 0) return;
  if (selection.k == 0) return parallel_for(stream, selection.scores.size(), SelectNone{selection});
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return select_on_gpu(stream, selection);
#endif
  if (!selection.sorted) return select_on_cpu(stream, selection);
  const Selection unsorted = selection.before_sort();
  select_on_cpu(stream, unsorted);
  sort_on_cpu(stream, {selection.scores, unsorted.indices, selection.values});
}

void topk(const Stream& stream, const TopK& arguments) {
  const auto& [scores, k, mask, indices, values, sorted] = arguments;
  const bool has_list = indices.size() > 0 || values.size() > 0;
  select_winners(stream, {.scores = scores,
                          .k = k,
                          .mask = mask,
                          .indices = indices,
                          .values = values,
                          .sorted = sorted && has_list});
}

}  // namespace wl
