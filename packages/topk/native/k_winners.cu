#include <warpline/parallel.h>

#include "k_winners.h"

namespace wl {
namespace {

// Passes the gradient of `width` neighbouring elements, which are one aligned access.
template <int width>
struct PassGradient : KWinnersBackward {
  struct alignas(width * sizeof(float)) Pack {
    float elements[width];
  };

  WL_HD void operator()(int64_t pack) const {
    const int64_t index = pack * width;
    const Pack kept = *reinterpret_cast<const Pack*>(output.data + output.offset(index));
    Pack gradient = *reinterpret_cast<const Pack*>(output_grad.data + output_grad.offset(index));
    WL_UNROLL
    for (int lane = 0; lane < width; ++lane) {
      gradient.elements[lane] = was_kept(kept.elements[lane]) ? gradient.elements[lane] : 0.0f;
    }
    *reinterpret_cast<Pack*>(input_grad.data + input_grad.offset(index)) = gradient;
  }
};

template <class T>
bool has_whole_quads(const Matrix<T>& matrix) {
  return is_aligned(matrix.data, 4 * sizeof(T)) && matrix.cols % 4 == 0 && matrix.stride % 4 == 0;
}

#ifdef WL_CUDA_SOURCE
constexpr int kDutyThreads = 512, kDutyWarps = kDutyThreads / kWarp;

// Each lane of the first warp gets the sum of that lane over all warps.
WL_DEVICE int64_t sum_over_warps(int64_t value) {
  __shared__ int64_t of_warp[kDutyWarps][kWarp];
  of_warp[warp_index()][lane_index()] = value;
  __syncthreads();
  for (int warp = 1; warp < kDutyWarps && warp_index() == 0; ++warp) value += of_warp[warp][lane_index()];
  __syncthreads();
  return value;
}

// A block counts the wins of 32 columns in its share of the rows. The last of a column's blocks adds them up.
WL_DEVICE void duty_kernel(const Matrix<float>& output, const DutyCycles& cycles, int64_t* partials,
                           uint32_t* counters) {
  const int64_t column = int64_t{blockIdx.x} * kWarp + lane_index();
  const int64_t rows = column < output.cols ? output.rows : 0;
  int64_t wins = 0;
#pragma unroll 8
  for (int64_t row = blockIdx.y * kDutyWarps + warp_index(); row < rows; row += gridDim.y * kDutyWarps) {
    wins += was_kept(output(row, column));
  }
  wins = sum_over_warps(wins);
  if (gridDim.y > 1) {
    partials += blockIdx.x * gridDim.y * kWarp + lane_index();
    if (warp_index() == 0) partials[blockIdx.y * kWarp] = wins;
    if (!is_last_block(counters + 1 + blockIdx.x, gridDim.y)) return;
    wins = 0;
    for (unsigned share = warp_index(); share < gridDim.y; share += kDutyWarps)
      wins += partials[share * kWarp];
    wins = sum_over_warps(wins);
  }
  if (warp_index() == 0 && rows > 0) cycles.update(column, wins, rows);
  if (is_last_block(counters, gridDim.x) && threadIdx.x == 0) cycles.finish();
}

void update_duty_on_gpu(const Stream& stream, const Matrix<float>& output, const DutyCycles& cycles) {
  const int64_t groups = ceil_div(output.cols, kWarp),
                most_blocks = smaller(2 * stream.processors(), WL_COUNTERS);
  const int64_t shares = larger<int64_t>(1, smaller(most_blocks / groups, output.rows / (8 * kDutyWarps)));
  launch<duty_kernel, kDutyThreads>(stream, {groups, shares}, output, cycles,
                                    stream.scratch<int64_t>(most_blocks * kWarp), stream.counters());
}
#endif

void update_duty(const Stream& stream, const Matrix<float>& output, const DutyCycles& cycles) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return update_duty_on_gpu(stream, output, cycles);
#endif
  constexpr int kColumns = 64;
  stream.on_ranges(output.cols, kColumns, [&](int64_t begin, int64_t end) {
    int64_t wins[kColumns] = {};
    for (int64_t row = 0; row < output.rows; ++row) {
      for (int64_t column = begin; column < end; ++column)
        wins[column - begin] += was_kept(output(row, column));
    }
    for (int64_t column = begin; column < end; ++column)
      cycles.update(column, wins[column - begin], output.rows);
  });
  cycles.finish();
}

}  // namespace

void k_winners_forward(const Stream& stream, const KWinnersForward& arguments) {
  select_winners(stream, {.scores = arguments.input,
                          .k = arguments.k,
                          .boosts = arguments.boosts_in_use(),
                          .kept = arguments.output});
  if (arguments.cycles && arguments.output.size() > 0)
    update_duty(stream, arguments.output, arguments.cycles);
}

void k_winners_backward(const Stream& stream, const KWinnersBackward& arguments) {
  const auto& [output, output_grad, input_grad] = arguments;
  if (has_whole_quads(output) && has_whole_quads(output_grad) && has_whole_quads(input_grad)) {
    return parallel_for(stream, output.size() / 4, PassGradient<4>{arguments});
  }
  parallel_for(stream, output.size(), PassGradient<1>{arguments});
}

}  // namespace wl
