#include <warpline/parallel.h>

#include "row_lengths.h"

#ifdef WL_CUDA_SOURCE
constexpr int kThreads = 128;

WL_DEVICE void row_lengths_kernel(const RowLengths& arguments) {
  const float sum = wl::block_reduce<kThreads>(arguments.sum_of_squares(blockIdx.x, threadIdx.x, kThreads));
  if (threadIdx.x == 0) arguments.lengths[blockIdx.x] = sqrtf(sum);
}
#endif

void row_lengths(const wl::Stream& stream, const RowLengths& arguments) {
  const int64_t rows = arguments.vectors.rows;
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return wl::launch<row_lengths_kernel, kThreads>(stream, {rows}, arguments);
#endif
  stream.on_ranges(rows, 64, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      arguments.lengths[row] = sqrtf(arguments.sum_of_squares(row, 0, 1));
  });
}
