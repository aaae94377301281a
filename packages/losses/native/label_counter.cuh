// Counts the labels that are not masked, for a term that has a launch of its own.
#pragma once

#include <warpline/launch.cuh>
#include <warpline/partial_results.cuh>

#include <algorithm>

#include "samples.h"

namespace wl::losses {

enum class Counting {
  alone,     // each block counts them all
  together,  // each block adds the count of its share to a GridCount
  ahead,     // an earlier kernel leaves a count for each of its blocks
};

struct LabelCounter {
  static constexpr int kThreads = 512, kLoads = 4, kMaxBlocks = 5 * kWarp;
  // Other blocks may not be running yet, so a block that has polled this often counts alone after all.
  static constexpr int kPolls = 64;
  // The counters before this one are GridReduce's ticket.
  static constexpr int kCounter = 16;

  LabelBits labels;
  Index rows;
  Divisor cols;
  Counting counting;
  GridCount shared;
  uint32_t* block_counts;
  int blocks;

  // Contiguous labels become one column.
  static LabelCounter of(LabelBits labels, int64_t rows) {
    if (labels.stride == labels.cols && rows * labels.cols < kIndexLimit) {
      rows *= labels.cols;
      labels.stride = labels.cols = 1;
    }
    return {labels, static_cast<Index>(rows), Divisor::of(labels.cols)};
  }

  // The labels first, first + step and so on. Every thread gets the block's count.
  template <bool is_column, int loads>
  WL_DEVICE uint32_t count_in_block(Index first, Index step) const {
    const Index step_rows = is_column ? step : cols.divide(step),
                step_cols = is_column ? 0 : cols.remainder(step);
    Index row = is_column ? first : cols.divide(first), col = is_column ? 0 : cols.remainder(first);
    uint32_t count = 0;
    const uint32_t* next = labels.data + uint64_t{first} * labels.stride;
    WL_NO_UNROLL
    while (row < rows) {
      uint32_t bits[loads];
      WL_UNROLL
      for (uint32_t& each : bits) {
        each = row >= rows ? LabelBits::kMasked : is_column ? *next : labels.at(row, col);
        if (is_column) compute_now(next += uint64_t{step} * labels.stride);
        row += step_rows, col += step_cols;
        if (!is_column && col >= cols.value) ++row, col -= cols.value;
      }
      WL_UNROLL
      for (const uint32_t each : bits) count += labels.is_label(each);
    }
    __shared__ uint32_t of_warp[kWarp];
    count = warp_reduce(count);
    if (lane_index() == 0) of_warp[warp_index()] = count;
    __syncthreads();
    return warp_reduce(lane_index() * kWarp < static_cast<int>(blockDim.x) ? of_warp[lane_index()] : 0);
  }

  WL_DEVICE static void kernel(const PreviousKernel& previous, const LabelCounter& counter) {
    previous.wait(counter);
    const Index first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
    const uint32_t count = counter.cols.value == 1 ? counter.count_in_block<true, 4 * kLoads>(first, step)
                                                   : counter.count_in_block<false, 2 * kLoads>(first, step);
    if (threadIdx.x == 0) counter.block_counts[blockIdx.x] = count;
  }

  // The cache lines that a column of labels lies in. A multiprocessor reads about one per cycle.
  int64_t lines() const { return int64_t{rows} * smaller<int64_t>(labels.stride, kWarp) / kWarp; }

  // Chooses how to count, and launches the earlier kernel if there is one. Counting together takes a trip
  // through the cache, which is quicker than a launch, but a block that gives up must not take long either.
  void prepare(const Stream& stream, int block_threads) {
    const int64_t cost = larger<int64_t>(lines(), rows / 4);
    const int64_t most_alone = block_threads > kThreads ? 2048 : 768;
    counting = cols.value > 1 || cost > 1 << 16 ? Counting::ahead
               : cost > most_alone              ? Counting::together
                                                : Counting::alone;
    shared = GridCount::in(stream, kCounter);
    if (counting != Counting::ahead) return;
    const int64_t wanted = ceil_div(larger(int64_t{rows} * cols.value / 4, lines()), kThreads);
    blocks = std::clamp<int64_t>(wanted, 1, smaller(stream.processors(), kMaxBlocks));
    block_counts = stream.scratch<uint32_t>(blocks);
    launch<kernel, kThreads>(stream, {blocks}, PreviousKernel{}, *this);
  }

  // The warps that a block needs to load all its labels at once.
  int wanted_warps() const { return counting == Counting::alone ? ceil_div(rows, kLoads * kWarp) : 1; }

  // The whole block calls this, and later total() with what it returns.
  WL_DEVICE uint32_t start() const {
    if (counting == Counting::ahead) return 0;
    const bool shares = counting == Counting::together;
    const uint32_t count = count_in_block<true, kLoads>((shares ? blockIdx.x * blockDim.x : 0) + threadIdx.x,
                                                        (shares ? gridDim.x : 1) * blockDim.x);
    if (shares && threadIdx.x == 0) shared.add(count);
    return count;
  }

  WL_DEVICE float total(uint32_t started) const {
    if (counting == Counting::alone) return started;
    __shared__ float of_grid;
    if (counting == Counting::together && threadIdx.x == 0) {
      int found = -1;
      WL_NO_UNROLL
      for (int poll = 0; poll < kPolls && found < 0; ++poll) found = shared.read(gridDim.x);
      of_grid = found;
    }
    if (counting == Counting::ahead && warp_index() == 0) {
      float count = 0;
      WL_UNROLL
      for (int first = 0; first < kMaxBlocks; first += kWarp)
        count += first + lane_index() < blocks ? block_counts[first + lane_index()] : 0;
      count = warp_reduce(count);
      if (lane_index() == 0) of_grid = count;
    }
    __syncthreads();
    return of_grid >= 0 ? of_grid : count_in_block<true, 1>(threadIdx.x, blockDim.x);
  }
};

}  // namespace wl::losses
