#include <warpline/parallel.h>

#include "actions.h"

namespace wl::nn {
namespace {

// One thread ranks a whole row.
template <class Choice>
struct ChooseByRow : Choice {
  WL_HD void operator()(int64_t row, const Faults& faults) const {
    const Matrix<const float>& values = this->ranked();
    Ranking ranking{values(row, 0), kNaN, 0};
    for (int32_t col = 1; col < values.cols; ++col) ranking.add(values(row, col), col);
    this->choose(row, ranking, faults);
  }
};

#ifdef WL_CUDA_SOURCE
constexpr int kSelectThreads = 256, kItems = 4, kMaxColsPerThread = 8;

// 2^bits neighbouring lanes share a row, which has at least that many columns.
template <class Choice>
WL_DEVICE void choose_kernel(const Choice& choice, int bits, const Faults& faults, uint32_t* counter) {
  const Matrix<const float>& values = choice.ranked();
  const int lanes = 1 << bits, lane = threadIdx.x & (lanes - 1), rows_per_block = kSelectThreads >> bits;
  const uint32_t cols = values.cols;
  WL_NO_UNROLL
  for (int64_t first = int64_t{blockIdx.x} * rows_per_block; first < values.rows;
       first += gridDim.x * rows_per_block) {
    const int64_t row = first + (threadIdx.x >> bits);
    const float* columns = values.row(smaller(row, values.rows - 1));
    Ranking ranking{kNaN, kNaN, lane};
    WL_NO_UNROLL
    for (uint32_t col = lane; col < cols; col += kItems * lanes) {
      float loaded[kItems];
      WL_UNROLL
      for (int item = 0; item < kItems; ++item)
        loaded[item] = col + item * lanes < cols ? columns[col + item * lanes] : kNaN;
      WL_UNROLL
      for (int item = 0; item < kItems; ++item) ranking.add(loaded[item], col + item * lanes);
    }
    WL_NO_UNROLL
    for (int mask = 1; mask < lanes; mask *= 2) ranking = ranking.merged(shuffle_xor(ranking, mask));
    if (lane == 0 && row < values.rows) choice.choose(row, ranking, faults);
    __syncwarp();
  }
  if constexpr (detail::HasFinish<Choice>) {
    if (is_last_block(counter) && threadIdx.x == 0) choice.finish();
  }
}
#endif

template <class Choice>
void choose_actions(const Stream& stream, const Choice& choice, int64_t grain) {
  const Matrix<const float>& values = choice.ranked();
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda() && values.cols > kMaxColsPerThread && values.rows > 0) {
    // Merging costs more than ranking, so lanes are added only until the device is full.
    int bits = 2;
    while (bits < 5 && values.cols > kItems << bits &&
           (bits < 3 || values.rows << bits < stream.processors() * 1024))
      ++bits;
    const int64_t blocks =
        smaller<int64_t>(ceil_div(values.rows, kSelectThreads >> bits), stream.processors() * 8);
    return launch<choose_kernel<Choice>, kSelectThreads>(stream, {blocks}, choice, bits, stream.faults(),
                                                         stream.counters());
  }
#endif
  parallel_for(stream, values.rows, ChooseByRow<Choice>{choice}, grain);
}

}  // namespace

void argmax(const Stream& stream, const Argmax& arguments) {
  choose_actions(stream, arguments, 4096);
}

void epsilon_greedy(const Stream& stream, const EpsilonGreedy& arguments) {
  choose_actions(stream, arguments, 2048);
}

}  // namespace wl::nn
