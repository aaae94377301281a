#include <warpline/parallel.h>

#include "topk.h"

#ifdef WL_CUDA_SOURCE
#include "cuda/bitonic_sort.cuh"
#include "cuda/tile_filter.cuh"
#endif

namespace wl {
namespace {

struct SelectNone : Selection {
  WL_HD void operator()(int64_t index) const {
    if (mask.data) mask.data[mask.offset(index)] = 0;
    if (kept.data) kept.data[kept.offset(index)] = 0;
  }
};

void sort_winners(const Stream& stream, const WinnerSort& sort) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return sort_on_gpu(stream, sort);
#endif
  sort_on_cpu(stream, sort);
}

}  // namespace

void select_winners(const Stream& stream, const Selection& selection) {
  if (selection.scores.size() == 0) return;
  if (selection.k == 0) return parallel_for(stream, selection.scores.size(), SelectNone{selection});
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return select_on_gpu(stream, selection);
#endif
  select_on_cpu(stream, selection);
}

void topk(const Stream& stream, const TopK& arguments) {
  const auto& [scores, k, mask, indices, values, sorted] = arguments;
  Selection selection{.scores = scores, .k = k, .mask = mask, .indices = indices, .values = values};
  const bool has_list = indices.size() > 0 || values.size() > 0;
  if (!sorted || !has_list) return select_winners(stream, selection);

  // Sorting needs the indices. If the caller did not ask for them, they are stored temporarily in `values`.
  selection.values = {};
  if (!indices) selection.indices = {reinterpret_cast<int32_t*>(values.data), values.rows, k, values.stride};
  select_winners(stream, selection);
  sort_winners(stream, {scores, selection.indices, values});
}

}  // namespace wl
