#include "folds.h"

#ifdef WL_CUDA_SOURCE
#include "reduce_axis.cuh"
#include "reduce_whole.cuh"
#endif

namespace wl {

void reduce(const Stream& stream, const Reduce& arguments) {
  if (arguments.result.size() == 0) return;
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    return with_fold(arguments, [&]<class Fold>(const Fold& fold) {
      const auto* source = reinterpret_cast<const typename Fold::Element*>(arguments.source.data);
      const Slices slices = Slices::of(arguments);
      slices.count == 1 ? reduce_whole(stream, fold, slices, source)
                        : reduce_axis(stream, fold, slices, source);
    });
  }
#endif
  reduce_on_cpu(stream, arguments);
}

}  // namespace wl
