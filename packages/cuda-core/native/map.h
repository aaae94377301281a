// Applies a function to the elements of up to two sources, at the speed of memory for any view.
#pragma once

#include <warpline/parallel.h>

#include "pack.h"
#include "positions.h"

namespace wl {

// Sets each element of `target` to function(a, b), where the first `arity` of a and b are the sources'
// elements. All have one shape, and a source may be the target.
template <class Function, int arity, class Source, class Target>
struct Map {
  static constexpr int kThreads = 1024;
  static constexpr int kWidth = 16 / larger(sizeof(Source), sizeof(Target));

  Function function;
  Matrix<Target> target;
  Matrix<const Source> sources[2];

  void run(const Stream& stream) {
    bool is_contiguous = target.contiguous(), is_packed = has_packs<kWidth>(target);
    for (int source = 0; source < arity; ++source) {
      is_contiguous &= sources[source].contiguous();
      is_packed &= has_packs<kWidth>(sources[source]);
    }
    if (target.size() == 0) return;
    if (is_contiguous) target = {target.data, 1, target.size(), target.size()};
#ifdef WL_CUDA_SOURCE
    if (stream.is_cuda())
      return is_packed && target.cols >= kWidth ? launch_with<kWidth, 2>(stream) : launch_with<1, 4>(stream);
#endif
    // Starting a row takes as long as many elements.
    stream.on_ranges(target.size(), smaller<int64_t>(1 << 15, 1024 * target.cols),
                     [&](int64_t begin, int64_t end) { run_range(begin, end); });
  }

  WL_VECTORIZED void run_range(int64_t begin, int64_t end) const {
    for (int64_t row = begin / target.cols; row * target.cols < end; ++row) {
      const int64_t first = row * target.cols;
      run_row(row, larger<int64_t>(begin - first, 0), smaller(end - first, target.cols));
    }
  }

  WL_HD void run_row(int64_t row, int64_t begin, int64_t end) const {
    const Function local = function;
    const Source *a = sources[0].row(row), *b = sources[1].row(row);
    Target* results = target.row(row);
    for (int64_t col = begin; col < end; ++col) {
      results[col] = local(arity > 0 ? a[col] : Source{}, arity > 1 ? b[col] : Source{});
    }
  }

#ifdef WL_CUDA_SOURCE
  // Each thread loads up to `items` packs, which lie one `step` apart, before it stores any. Here columns are
  // counted in packs.
  template <int width, int items>
  WL_DEVICE static void kernel(const PreviousKernel& previous, const Map& map, const Positions& packs,
                               const Position& step, int packs_per_block) {
    // This helps only a kernel that is shorter than its launch.
    if (gridDim.x <= 64) ptx::schedule_next_kernel();
    const int64_t rows = map.target.rows, cols = packs.cols;
    const int64_t first = int64_t{blockIdx.x} * packs_per_block + threadIdx.x;
    Position next = packs(first);
    using Words = PackedWords<Source, width>;
    const Words* from[items][2];
    Pack<Target, width>* to[items];
    bool exists[items];
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      exists[item] = next.row < rows;
      to[item] = reinterpret_cast<Pack<Target, width>*>(map.target.row(next.row)) + next.col;
      WL_UNROLL
      for (int source = 0; source < arity; ++source) {
        from[item][source] = reinterpret_cast<const Words*>(map.sources[source].row(next.row)) + next.col;
      }
      next = {next.row + step.row, next.col + step.col};
      if (next.col >= cols) next = {next.row + 1, next.col - cols};
    }
    previous.wait();
    Words loaded[items][2] = {};
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      WL_UNROLL
      for (int source = 0; source < arity; ++source) {
        if (exists[item]) loaded[item][source] = *from[item][source];
      }
    }
    // Only a single row can end within a pack.
    const int64_t last = cols * width + first;
    if (width > 1 && last < map.target.cols) map.run_row(0, last, last + 1);
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      if (!exists[item]) break;
      const auto a = bit_cast<Pack<Source, width>>(loaded[item][0]),
                 b = bit_cast<Pack<Source, width>>(loaded[item][1]);
      Pack<Target, width> results;
      WL_UNROLL
      for (int at = 0; at < width; ++at) results.values[at] = map.function(a.values[at], b.values[at]);
      *to[item] = results;
    }
  }

  template <int width, int items>
  void launch_with(const Stream& stream) const {
    const int64_t cols = target.cols / width, packs = target.rows * cols;
    // Until the device is full, more threads are quicker than more packs for each. Beyond one block for each
    // multiprocessor, larger blocks are quicker than more of them.
    const bool is_small = packs <= stream.processors() * 512;
    const int64_t per_thread = is_small ? 1 : items,
                  spread = ceil_div(packs, per_thread * stream.processors() * kWarp) * kWarp;
    const int threads = spread > kThreads ? 256 : larger<int64_t>(spread, 128);
    const Position step = is_small ? Position{target.rows, 0} : Position{threads / cols, threads % cols};
    const int per_block = per_thread * threads;
    launch<kernel<width, items>, kThreads>(stream, {.blocks = ceil_div(packs, per_block), .threads = threads},
                                           PreviousKernel{}, *this, Positions::of(cols, cols), step,
                                           per_block);
  }
#endif
};

}  // namespace wl
