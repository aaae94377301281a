// Adds up the partial sums that a program left, in the same order on both back ends, and advances its
// generator.
#include <warpline/parallel.h>

#include "block_sum.h"

namespace wl::kernel {
namespace {

// The partial sums all lie in scratch memory, so 32 bits can index them. Elements are counted over all
// members.
template <class T>
WL_HD T sum_for_lane(const Total& total, const uint8_t* scratch, int element, int lane) {
  const int first = element / total.size * total.count * total.size + element % total.size;
  const T* partials = reinterpret_cast<const T*>(scratch + total.offset) + first;
  T sum = 0;
  for (int index = lane; index < total.count; index += kBlockLanes) sum += partials[index * total.size];
  return sum;
}

template <class T>
WL_HD void store_total(const Total& total, int element, T sum) {
  const AnyOutput& target = total.target;
  const T scaled = sum * static_cast<T>(total.scale);
  // The usual case comes first, because on a GPU the time goes on fetching instructions.
  if (target.dtype == WL_F32 && target.contiguous()) {
    target.as<float>().data[element] = scaled;
  } else {
    store_as(target.data, target.dtype, target.offset(element), scaled);
  }
}

#ifdef WL_CUDA_SOURCE
// One block for each element of each total.
template <class T>
WL_DEVICE void finish_kernel(const uint8_t* const& scratch, const Finish& work) {
  const int lane = threadIdx.x, element = blockIdx.x;
  const Total& total = work.totals[blockIdx.y];
  if (work.counter && element == 0 && blockIdx.y == 0 && lane == 0) work.counter.advance();
  if (element >= total.elements()) return;
  const T sum = sum_threads(sum_for_lane<T>(total, scratch, element, lane));
  if (lane == 0) store_total(total, element, sum);
}
#endif

template <class T>
void finish_as(const Stream& stream, const Finish& work) {
  const uint8_t* scratch = stream.scratch<uint8_t>(0);
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    Grid grid = {1, larger(work.totals.size, 1)};
    for (const Total& total : work.totals) grid.blocks = larger<int64_t>(grid.blocks, total.elements());
    return launch<finish_kernel<T>, kBlockLanes>(stream, grid, scratch, work);
  }
#endif
  for (const Total& total : work.totals) {
    stream.on_ranges(total.elements(), 256, [&](int begin, int end) {
      for (int element = begin; element < end; ++element) {
        T sums[kBlockLanes];
        for (int lane = 0; lane < kBlockLanes; ++lane)
          sums[lane] = sum_for_lane<T>(total, scratch, element, lane);
        store_total(total, element, sum_lanes(sums));
      }
    });
  }
  if (work.counter) work.counter.advance();
}

}  // namespace

void finish(const Stream& stream, const Finish& work) {
  if (work.totals.size == 0 && !work.counter) return;
  work.is_double ? finish_as<double>(stream, work) : finish_as<float>(stream, work);
}

}  // namespace wl::kernel
