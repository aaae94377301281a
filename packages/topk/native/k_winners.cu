#include <warpline/parallel.h>

#include "k_winners.h"

namespace wl {
namespace {

// The backward pass for `width` neighbouring elements, with one aligned vector access per tensor.
template <int width>
struct MaskGradient : KWinnersBackward {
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
bool is_vectorizable(const Matrix<T>& matrix) {
  return is_aligned(matrix.data, 4 * sizeof(T)) && matrix.cols % 4 == 0 && matrix.stride % 4 == 0;
}

#ifdef WL_CUDA_SOURCE
constexpr int kDutyThreads = 512, kDutyWarps = kDutyThreads / kWarp;

// Counts the wins of each lane's column in this block's rows. Only the first warp gets the totals.
WL_DEVICE int64_t count_wins(const Matrix<float>& output, int64_t column) {
  __shared__ int64_t per_warp[kDutyWarps][kWarp];
  const int64_t rows = column < output.cols ? output.rows : 0;
  int64_t wins = 0;
#pragma unroll 8
  for (int64_t row = blockIdx.y * kDutyWarps + warp_index(); row < rows; row += gridDim.y * kDutyWarps) {
    wins += was_kept(output(row, column));
  }
  per_warp[warp_index()][lane_index()] = wins;
  __syncthreads();
  for (int warp = 1; warp < kDutyWarps && warp_index() == 0; ++warp) wins += per_warp[warp][lane_index()];
  return wins;
}

// Updates the duty cycles, with 32 columns per block. If several blocks divide the rows, they add their wins
// into the stream's counters from index 1 on, and the last block to finish applies the totals.
WL_DEVICE void duty_kernel(const Matrix<float>& output, const DutyCycles& cycles, uint32_t* counters) {
  const int64_t column = int64_t{blockIdx.x} * kWarp + lane_index();
  const int64_t wins = count_wins(output, column);
  const bool splits_rows = gridDim.y > 1;
  uint32_t* totals = counters + 1;
  if (warp_index() == 0 && column < output.cols) {
    if (splits_rows) {
      atomicAdd(totals + column, static_cast<uint32_t>(wins));
    } else {
      cycles.update(column, wins, output.rows);
    }
  }
  if (!is_last_block(counters)) return;
  for (int unit = threadIdx.x; splits_rows && unit < output.cols; unit += kDutyThreads) {
    cycles.update(unit, atomicExch(totals + unit, 0u), output.rows);
  }
  __syncthreads();
  if (threadIdx.x == 0) cycles.finish();
}

void update_duty_on_gpu(const Stream& stream, const Matrix<float>& output, const DutyCycles& cycles) {
  const int64_t groups = ceil_div(output.cols, kWarp);
  const bool fits_counters = output.cols < WL_COUNTERS && output.rows <= UINT32_MAX;
  const int64_t useful_splits = smaller(2 * stream.processors() / groups, output.rows / (8 * kDutyWarps));
  const Grid grid = {groups, fits_counters ? larger<int64_t>(useful_splits, 1) : 1};
  launch<duty_kernel, kDutyThreads>(stream, grid, output, cycles, stream.counters());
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
  if (is_vectorizable(output) && is_vectorizable(output_grad) && is_vectorizable(input_grad)) {
    return parallel_for(stream, output.size() / 4, MaskGradient<4>{arguments});
  }
  parallel_for(stream, output.size(), MaskGradient<1>{arguments});
}

}  // namespace wl
