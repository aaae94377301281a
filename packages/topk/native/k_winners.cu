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

// The wins of a lane's column in the block's share of the rows. Only the first warp gets the total.
WL_DEVICE int64_t count_wins(const Matrix<float>& output, int64_t column) {
  __shared__ int64_t of_warp[kDutyWarps][kWarp];
  const int64_t rows = column < output.cols ? output.rows : 0;
  int64_t wins = 0;
#pragma unroll 8
  for (int64_t row = blockIdx.y * kDutyWarps + warp_index(); row < rows; row += gridDim.y * kDutyWarps) {
    wins += was_kept(output(row, column));
  }
  of_warp[warp_index()][lane_index()] = wins;
  __syncthreads();
  for (int warp = 1; warp < kDutyWarps && warp_index() == 0; ++warp) wins += of_warp[warp][lane_index()];
  return wins;
}

// A block takes 32 columns. Where several share their rows, they add up in the counters after the first.
WL_DEVICE void duty_kernel(const Matrix<float>& output, const DutyCycles& cycles, uint32_t* counters) {
  const int64_t column = int64_t{blockIdx.x} * kWarp + lane_index();
  const int64_t wins = count_wins(output, column);
  const bool shares_rows = gridDim.y > 1;
  uint32_t* totals = counters + 1;
  if (warp_index() == 0 && column < output.cols) {
    if (shares_rows) {
      atomicAdd(totals + column, static_cast<uint32_t>(wins));
    } else {
      cycles.update(column, wins, output.rows);
    }
  }
  if (!is_last_block(counters)) return;
  for (int unit = threadIdx.x; shares_rows && unit < output.cols; unit += kDutyThreads) {
    cycles.update(unit, atomicExch(totals + unit, 0u), output.rows);
  }
  __syncthreads();
  if (threadIdx.x == 0) cycles.finish();
}

void update_duty_on_gpu(const Stream& stream, const Matrix<float>& output, const DutyCycles& cycles) {
  const int64_t groups = ceil_div(output.cols, kWarp);
  const bool fits_counters = output.cols < WL_COUNTERS && output.rows <= UINT32_MAX;
  const int64_t useful_shares = smaller(2 * stream.processors() / groups, output.rows / (8 * kDutyWarps));
  const Grid grid = {groups, fits_counters ? larger<int64_t>(useful_shares, 1) : 1};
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
  if (has_whole_quads(output) && has_whole_quads(output_grad) && has_whole_quads(input_grad)) {
    return parallel_for(stream, output.size() / 4, PassGradient<4>{arguments});
  }
  parallel_for(stream, output.size(), PassGradient<1>{arguments});
}

}  // namespace wl
