#include <warpline/parallel.h>

#include "actions.h"

#ifdef WL_CUDA_SOURCE
#include "counter.cuh"
#include "elementwise.cuh"
#endif

namespace wl::nn {
namespace {

#ifdef WL_CUDA_SOURCE
template <class Choice>
constexpr bool kCountsCalls = std::is_same_v<Choice, EpsilonGreedy>;

constexpr int kSelectThreads = 512, kFewItems = 4, kManyItems = 16;

// 2^bits neighbouring lanes share a row, which has at least that many columns. Each loads `items` at a time.
template <class Choice, int items>
WL_DEVICE void choose_kernel(const PreviousKernel& previous, const Choice& choice, int bits,
                             const Faults& faults, uint32_t* counter) {
  const Matrix<const float>& values = choice.ranked();
  const int lanes = 1 << bits, lane = threadIdx.x & (lanes - 1), rows_per_block = blockDim.x >> bits;
  const uint32_t cols = values.cols;
  int64_t first = int64_t{blockIdx.x} * rows_per_block;
  float loaded[items];
  const auto load = [&](uint32_t col) {
    const float* columns = values.row(smaller(first + (threadIdx.x >> bits), values.rows - 1));
    WL_UNROLL
    for (int item = 0; item < items; ++item)
      loaded[item] = col + item * lanes < cols ? columns[col + item * lanes] : kNaN;
  };
  previous.wait(choice, counter);
  if (values.rows > 0) load(lane);

  const ReadTickets tickets{counter, gridDim.x};
  typename Choice::Call call{};
  uint32_t ticket = 0;
  if constexpr (kCountsCalls<Choice>) {
    __shared__ typename Choice::Call of_block;
    if (threadIdx.x == 0) of_block = choice.call();
    __syncthreads();
    call = of_block;
    if (threadIdx.x == 0) ticket = tickets.take();
  }
  WL_NO_UNROLL
  while (first < values.rows) {
    const int64_t row = first + (threadIdx.x >> bits);
    const auto plan = choice.plan(call, row);
    Ranking ranking{kNaNKey, kNaNKey, lane};
    WL_NO_UNROLL
    for (uint32_t col = lane;; load(col)) {
      WL_UNROLL
      for (int item = 0; item < items; ++item) ranking.add(rank_key(loaded[item]), col + item * lanes);
      if ((col += items * lanes) >= cols) break;
    }
    first += gridDim.x * rows_per_block;
    if (first < values.rows) load(lane);
    WL_NO_UNROLL
    for (int mask = 1; mask < lanes; mask *= 2) ranking = ranking.merged(shuffle_xor(ranking, mask));
    if (lane == 0 && row < values.rows) choice.choose(row, ranking, plan, faults);
    __syncwarp();
  }
  if constexpr (kCountsCalls<Choice>) {
    if (threadIdx.x == 0 && tickets.is_last(ticket)) choice.advance(call);
  }
}

template <int items, class Choice>
void launch_choice(const Stream& stream, const Grid& grid, const Choice& choice, int bits) {
  launch<choose_kernel<Choice, items>, kSelectThreads>(stream, grid, PreviousKernel{}, choice, bits,
                                                       stream.faults(), stream.counters());
}
#endif

template <class Choice>
void choose_actions(const Stream& stream, const Choice& choice) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    const Matrix<const float>& values = choice.ranked();
    // Merging costs more than ranking, so lanes are added only until the device is full.
    int bits = 0;
    while (bits < 5 && values.cols > kFewItems << bits &&
           (bits < 3 || values.rows << bits < stream.processors() * 1024))
      ++bits;
    const int threads = block_threads(stream, values.rows << bits, kSelectThreads);
    const int64_t blocks =
        std::clamp<int64_t>(ceil_div(values.rows, threads >> bits), 1, stream.processors() * 4);
    const Grid grid{.blocks = blocks, .threads = threads};
    if (values.cols > 3 * kFewItems << bits) return launch_choice<kManyItems>(stream, grid, choice, bits);
    return launch_choice<kFewItems>(stream, grid, choice, bits);
  }
#endif
  choose_on_cpu(stream, choice);
}

}  // namespace

void argmax(const Stream& stream, const Argmax& arguments) {
  choose_actions(stream, arguments);
}

void epsilon_greedy(const Stream& stream, const EpsilonGreedy& arguments) {
  choose_actions(stream, arguments);
}

}  // namespace wl::nn
