// The method (see single_term.cuh) of an element-wise loss on any view. Each thread keeps to one column of a
// band, and a scan says what it does there. A scan has:
//   loss, kResidentBlocks
//   int64_t tasks(rows)                         the rows of threads that the input has work for
//   run(samples, place, col, scale, faults)     this thread's part of the column's sum
#pragma once

#include <numeric>

#include "single_term.cuh"

namespace wl::losses {

inline constexpr int kColumnThreads = 512;

// A block has `rows` rows of threads, and `row_blocks` blocks share a band.
struct ColumnPlace {
  Index row, rows, row_block, row_blocks;
  bool is_active, keeps_in_step;

  // Calls work(task) on this thread's share of some tasks, which the blocks take in turn.
  template <class Work>
  WL_DEVICE void each_of(Index tasks, const Work& work) const {
    WL_NO_UNROLL
    for (Index first = row_block * rows; first < tasks; first += row_blocks * rows) {
      if (is_active && first + row < tasks) work(first + row);
      if (keeps_in_step) __syncthreads();
    }
  }

  WL_DEVICE RowRange share_of(Index tasks) const {
    return {is_active ? row_block * rows + row : tasks, tasks, row_blocks * rows};
  }
};

// The scan that evaluates each element by itself.
template <class Loss, int items>
struct EachElement {
  static constexpr int kResidentBlocks = 2;

  Loss loss;

  int64_t tasks(int64_t rows) const { return rows; }

  WL_DEVICE float run(const Samples& samples, const ColumnPlace& place, Index col, float scale,
                      const Faults& faults) const {
    return run_column<items>(samples, loss, place.share_of(samples.input.rows), col, scale, faults);
  }
};

template <class Scan>
struct ByColumns {
  static constexpr int kThreads = kColumnThreads, kResidentBlocks = Scan::kResidentBlocks;
  static constexpr ReductionLimits kLimits{.block = 512, .cluster = 8192, .spread = 32};
  static constexpr bool kHasMasks = !std::is_same_v<decltype(Scan::loss), Smoothness>;

  Scan scan;
  Divisor band_cols, band_blocks;
  Index block_rows, row_blocks;
  bool keeps_in_step;
  float* column_sums;  // [column, row block], if the loss wants column means

  Grid arrange(const Stream& stream, const Matrix<const float>& input, int min_threads) {
    const int64_t tasks = scan.tasks(input.rows), bands = ceil_div(input.cols, kThreads);
    band_cols = Divisor::of(bands == 1 ? input.cols : ceil_div(input.cols, kWarp * bands) * kWarp);
    keeps_in_step = is_beyond_cache(input);
    const int64_t most_rows = kThreads / band_cols.value;
    const int64_t passes = ceil_div(tasks * bands, most_rows * stream.processors());
    if (passes <= 1) {
      const int wanted = grid_for<ByColumns>(stream, tasks * input.cols, min_threads).threads;
      block_rows = smaller(ceil_div(wanted, band_cols.value), most_rows);
    } else {
      // Every multiprocessor gets as much work, and where possible warps take whole cache lines, or else
      // sectors.
      const auto rows_for = [&](int64_t floats) {
        return floats / std::gcd<int64_t>(floats, band_cols.value);
      };
      const int64_t unit = 3 * rows_for(kWarp) <= most_rows ? rows_for(kWarp)
                           : most_rows >= 32                ? rows_for(8)
                                                            : 1;
      block_rows =
          unit * smaller(ceil_div(tasks * bands, passes * stream.processors() * unit), most_rows / unit);
    }
    const int threads = ceil_div(block_rows * band_cols.value, kWarp) * kWarp;
    const int64_t max_blocks =
        stream.processors() * std::clamp<int64_t>(kResidentBlocks * kThreads / threads, 1,
                                                  std::clamp<int64_t>(2 * passes - 1, 1, 4));
    band_blocks = Divisor::of(smaller(bands, max_blocks));
    row_blocks = std::clamp<int64_t>(ceil_div(tasks, block_rows), 1, max_blocks / band_blocks.value);
    if (scan.loss.column_means()) column_sums = stream.scratch<float>(input.cols * row_blocks);
    return {.blocks = row_blocks * band_blocks.value, .threads = threads};
  }

  template <class Wait, class Scale>
  WL_DEVICE float run(const Samples& samples, const Wait& wait, Scale& scaling, const Faults& faults) const {
    Index cols = samples.input.cols, own_col = band_cols.remainder(threadIdx.x);
    ColumnPlace place{band_cols.divide(threadIdx.x),
                      block_rows,
                      band_blocks.divide(blockIdx.x),
                      row_blocks,
                      false,
                      keeps_in_step};
    Index first_col = band_blocks.remainder(blockIdx.x) * band_cols.value;
    compute_now(own_col, first_col, place.row, place.row_block);
    wait();
    const float scale = scale_now(scaling);
    float sum = 0;
    WL_NO_UNROLL
    for (; first_col < cols; first_col += band_blocks.value * band_cols.value) {
      const Index col = smaller(first_col + own_col, cols - 1);
      place.is_active = place.row < block_rows && first_col + own_col < cols;
      const float weight = scan.loss.column_weight(col);
      const float column_sum = scan.run(samples, place, col, scale * weight, faults);
      sum += weight * column_sum;
      if (!scan.loss.column_means()) continue;
      sum_columns<kThreads>(column_sum, block_rows, band_cols.value, cols - first_col,
                            [&](Index at, float total) {
                              column_sums[(first_col + at) * row_blocks + place.row_block] = total;
                            });
    }
    return sum;
  }
};

// Finishes a smoothness term from the sums that the blocks of ByColumns left, with a warp for each column.
struct ColumnMeans {
  static constexpr int kThreads = 512, kLoads = 5;

  SingleTerm term;
  Smoothness loss;
  const float* sums;
  Index row_blocks;

  WL_DEVICE static void kernel(const PreviousKernel& previous, const GridReduce<float>& grid,
                               const ColumnMeans& self) {
    const Samples& samples = self.term.samples;
    const Index warps = blockDim.x / kWarp, cols = samples.input.cols;
    const uint32_t ticket = grid.start(previous, self);
    const float inverse_count = inverse_of_count(samples.count), weight = samples.weight.value();
    float total = 0;
    WL_NO_UNROLL
    for (Index col = blockIdx.x * warps + warp_index(); col < cols; col += gridDim.x * warps) {
      const float lambda = self.loss.column_weight(col), *sums = self.sums + col * self.row_blocks;
      float sum = 0;
      WL_NO_UNROLL
      for (Index first = lane_index(); first < self.row_blocks; first += kLoads * kWarp) {
        WL_UNROLL
        for (Index load = 0; load < kLoads; ++load)
          sum += first + load * kWarp < self.row_blocks ? sums[first + load * kWarp] : 0;
      }
      total += lambda * sum;
      sum = warp_reduce(sum);
      if (lane_index() == 0) self.loss.raw[col] = sum * inverse_count;
    }
    if (grid.finish(total, ticket)) self.term.store_loss(__fmul_rn(total, weight * inverse_count));
  }

  void run(const Stream& stream) const {
    const Grid grid = reduction_grid(stream, term.samples.input.cols * kWarp, kThreads, 1);
    launch_reduction<kernel, float, kThreads, 1>(stream, grid, *this);
  }
};

}  // namespace wl::losses
