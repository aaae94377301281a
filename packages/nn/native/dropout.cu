#include <warpline/parallel.h>

#include "dropout.h"

#ifdef WL_CUDA_SOURCE
#include "counter.cuh"
#include "elementwise.cuh"

namespace wl::nn {
namespace {

constexpr int kDropoutThreads = 512, kDropoutBlocks = 3;

// Whether every fourth element of a member, in row-major order, starts an aligned vector.
template <class T>
bool has_flat_vectors(const MemberMatrix<T>& matrix, int64_t members) {
  const Matrix<T> first = matrix.of(0);
  return matrix.has_whole_vectors() || (first.contiguous() && is_aligned(first.data, 16) &&
                                        (members == 1 || matrix.layout.member_stride % 4 == 0));
}

// Four elements in row-major order, which may reach into later rows or past the end.
template <class T>
struct FourElements {
  Matrix<T> matrix;
  bool has_vectors;

  template <class Visit>
  WL_DEVICE void each(StridedRows::Position at, const Visit& visit) const {
    WL_UNROLL
    for (int item = 0; item < 4; ++item) {
      if (at.row < matrix.rows) visit(item, matrix(at.row, at.col));
      if (++at.col == matrix.cols) at = {at.row + 1, 0};
    }
  }

  WL_DEVICE void load(const StridedRows::Position& at, bool is_whole, float (&values)[4]) const {
    if (has_vectors && is_whole) return load_four<true>(&matrix(at.row, at.col), 4, values);
    each(at, [&](int item, const float& value) { values[item] = value; });
  }

  WL_DEVICE void store(const StridedRows::Position& at, bool is_whole, const float (&values)[4]) const {
    if (has_vectors && is_whole) return store_four<true>(&matrix(at.row, at.col), 4, values);
    each(at, [&](int item, float& value) { value = values[item]; });
  }
};

WL_DEVICE void dropout_kernel(const PreviousKernel& previous, const Dropout& dropout, const DropoutMask& mask,
                              const StridedRows& elements, bool reads_vectors, bool writes_vectors,
                              uint32_t* counter) {
  __shared__ uint64_t call;
  const FourElements<const float> input{dropout.input.of(blockIdx.y), reads_vectors};
  const FourElements<float> output{dropout.output.of(blockIdx.y), writes_vectors};
  const ReadTickets tickets{counter, grid_blocks()};
  const bool counts = threadIdx.x == 0 && dropout.calls;
  const int64_t whole_draws = input.matrix.size() / 4, step = gridDim.x * blockDim.x;
  int64_t draw = blockIdx.x * blockDim.x + threadIdx.x;
  StridedRows::Position at = elements.start(4 * draw);
  float values[4] = {};
  previous.wait(dropout, counter);
  Draws draws = dropout.draws(blockIdx.y, 0);
  input.load(at, draw < whole_draws, values);
  if (threadIdx.x == 0) call = dropout.call();
  __syncthreads();
  draws.call = call;
  const uint32_t ticket = counts ? tickets.take() : 0;
  WL_NO_UNROLL
  while (at.row < input.matrix.rows) {
    const Bits128 bits = draws.bits(draw);
    WL_UNROLL
    for (int word = 0; word < 4; ++word) values[word] = mask.apply(values[word], bits.words[word]);
    output.store(at, draw < whole_draws, values);
    elements.advance(at);
    draw += step;
    if (at.row < input.matrix.rows) input.load(at, draw < whole_draws, values);
  }
  if (counts && tickets.is_last(ticket)) dropout.advance(draws.call);
}

void dropout_on_gpu(const Stream& stream, const Dropout& dropout) {
  const int64_t members = dropout.keys.size, draws = ceil_div(dropout.input.of(0).size(), 4);
  const int threads = block_threads(stream, draws * members, kDropoutThreads);
  // A large input is quickest with a few draws per thread, in blocks that take turns.
  const int64_t resident = larger<int64_t>(1, stream.processors() * kDropoutBlocks / members);
  const int64_t wanted = ceil_div(draws, threads);
  const int64_t blocks = smaller(wanted, resident * std::clamp<int64_t>(wanted / resident / 4, 1, 64));
  launch<dropout_kernel, kDropoutThreads, kDropoutBlocks>(
      stream, {.blocks = blocks, .blocks_y = members, .threads = threads}, PreviousKernel{}, dropout,
      DropoutMask::of(dropout.rate), StridedRows::of(dropout.input.layout.cols, 4 * blocks * threads),
      has_flat_vectors(dropout.input, members), has_flat_vectors(dropout.output, members), stream.counters());
}

}  // namespace
}  // namespace wl::nn
#endif

void wl::nn::dropout(const Stream& stream, const Dropout& dropout) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return dropout_on_gpu(stream, dropout);
#endif
  dropout_on_cpu(stream, dropout);
}
