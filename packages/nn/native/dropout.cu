#include <warpline/parallel.h>

#include "dropout.h"

#ifdef WL_CUDA_SOURCE
#include "counter.cuh"
#include "elementwise.cuh"

namespace wl::nn {
namespace {

constexpr int kDropoutThreads = 512;

// Each draw serves four neighbouring columns of a row.
template <bool is_aligned>
WL_DEVICE void dropout_kernel(const PreviousKernel& previous, const Dropout& dropout, const DropoutMask& mask,
                              const StridedRows& vectors, uint32_t* counter) {
  __shared__ uint64_t call;
  const Matrix<const float> input = dropout.input.of(blockIdx.y);
  const Matrix<float> output = dropout.output.of(blockIdx.y);
  const ReadTickets tickets{counter, grid_blocks()};
  const bool counts = threadIdx.x == 0 && dropout.calls;
  StridedRows::Position at = vectors.start(blockIdx.x * blockDim.x + threadIdx.x);
  const int cols = static_cast<int>(input.cols);
  float values[4];
  const auto load = [&] {
    if (at.row < input.rows) load_four<is_aligned>(&input(at.row, 4 * at.col), cols - 4 * at.col, values);
  };
  previous.wait(dropout, counter);
  Draws draws = dropout.draws(blockIdx.y, 0);
  load();
  if (threadIdx.x == 0) call = dropout.call();
  __syncthreads();
  draws.call = call;
  const uint32_t ticket = counts ? tickets.take() : 0;
  WL_NO_UNROLL
  for (; at.row < input.rows; vectors.advance(at), load()) {
    const Bits128 bits = draws.bits(at.row * vectors.cols.value + at.col);
    WL_UNROLL
    for (int word = 0; word < 4; ++word) values[word] = mask.apply(values[word], bits.words[word]);
    store_four<is_aligned>(&output(at.row, 4 * at.col), cols - 4 * at.col, values);
  }
  if (counts && tickets.is_last(ticket)) dropout.advance(draws.call);
}

template <bool is_aligned>
void dropout_on_gpu(const Stream& stream, const Dropout& dropout) {
  const int64_t members = dropout.keys.size, per_row = ceil_div(dropout.input.layout.cols, 4);
  const int64_t tasks = dropout.input.layout.rows * per_row;
  const int threads = block_threads(stream, tasks * members, kDropoutThreads);
  const int64_t blocks =
      smaller(ceil_div(tasks, threads), larger<int64_t>(1, stream.processors() * 4 / members));
  launch<dropout_kernel<is_aligned>, kDropoutThreads, 4>(
      stream, {.blocks = blocks, .blocks_y = members, .threads = threads}, PreviousKernel{}, dropout,
      DropoutMask::of(dropout.rate), StridedRows::of(per_row, blocks * threads), stream.counters());
}

}  // namespace
}  // namespace wl::nn
#endif

void wl::nn::dropout(const Stream& stream, const Dropout& dropout) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    const bool is_aligned = dropout.input.has_whole_vectors() && dropout.output.has_whole_vectors();
    return (is_aligned ? dropout_on_gpu<true> : dropout_on_gpu<false>)(stream, dropout);
  }
#endif
  dropout_on_cpu(stream, dropout);
}
