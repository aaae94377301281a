// Applies a function to the elements of up to two sources, at the speed of memory for any view.
#pragma once

#include <warpline/parallel.h>

#include "pack.h"

namespace wl {

// Sets each element of `target` to function(a, b), where the first `arity` of a and b are the sources'
// elements. All have one shape, and a source may be the target.
template <class Function, int arity, class Source, class Target>
struct Map {
  static constexpr int kThreads = 256;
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
    if (stream.is_cuda()) return is_packed ? launch_with<kWidth, 2>(stream) : launch_with<1, 4>(stream);
#endif
    stream.on_ranges(target.size(), 1 << 16, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin / target.cols; row * target.cols < end; ++row) {
        const int64_t first = row * target.cols;
        run_row(row, larger<int64_t>(begin - first, 0), smaller(end - first, target.cols));
      }
    });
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
  // A place in the matrix, or a distance, with columns counted in packs.
  struct Position {
    int64_t row, col;
  };

  // Each thread loads up to `items` packs, which lie one `step` apart, before it stores any.
  template <int width, int items>
  WL_DEVICE static void kernel(const Map& map, const Position& step, int packs_per_block) {
    const int64_t rows = map.target.rows, cols = static_cast<uint64_t>(map.target.cols) / width;
    const int64_t first = int64_t{blockIdx.x} * packs_per_block + threadIdx.x;
    Position next = rows == 1 ? Position{first >= cols, first} : Position{first / cols, first % cols};
    Position places[items];
    Pack<Source, width> loaded[items][2] = {};
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      places[item] = next;
      WL_UNROLL
      for (int source = 0; source < arity; ++source) {
        const auto* packs = reinterpret_cast<const Pack<Source, width>*>(map.sources[source].row(next.row));
        if (next.row < rows) loaded[item][source] = packs[next.col];
      }
      next = {next.row + step.row, next.col + step.col};
      if (next.col >= cols) next = {next.row + 1, next.col - cols};
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const auto [row, col] = places[item];
      if (row >= rows) break;
      Pack<Target, width> results;
      WL_UNROLL
      for (int at = 0; at < width; ++at) {
        results.values[at] = map.function(loaded[item][0].values[at], loaded[item][1].values[at]);
      }
      reinterpret_cast<Pack<Target, width>*>(map.target.row(row))[col] = results;
    }
    // Only a single row can end within a pack.
    const int64_t last = cols * width + first;
    if (width > 1 && last < map.target.cols) map.run_row(0, last, last + 1);
  }

  template <int width, int items>
  void launch_with(const Stream& stream) const {
    const int64_t cols = larger<int64_t>(target.cols / width, 1);
    // Until the device is full, more threads are quicker than more packs for each.
    const bool is_small = target.rows * cols <= stream.processors() * 2 * kThreads;
    const int per_block = is_small ? kThreads : items * kThreads;
    const Position step = is_small ? Position{target.rows, 0} : Position{kThreads / cols, kThreads % cols};
    launch<kernel<width, items>, kThreads>(stream, {ceil_div(target.rows * cols, per_block)}, *this, step,
                                           per_block);
  }
#endif
};

}  // namespace wl
