// Applies a function to the elements of up to two sources, at the speed of memory for any view.
#pragma once

#include <warpline/divisor.h>
#include <warpline/parallel.h>

#include "pack.h"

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
    if (stream.is_cuda()) return run_on_cuda(stream, is_packed);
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

  void run_row(int64_t row, int64_t begin, int64_t end) const {
    const Function local = function;
    const Source *a = sources[0].row(row), *b = sources[1].row(row);
    Target* results = target.row(row);
    for (int64_t col = begin; col < end; ++col) {
      results[col] = local(arity > 0 ? a[col] : Source{}, arity > 1 ? b[col] : Source{});
    }
  }

#ifdef WL_CUDA_SOURCE
  // Kernels count in 32 bits, so a huge tensor is taken in parts.
  static constexpr int64_t kMaxPart = 1 << 28;

  Map part(int64_t row, int64_t rows, int64_t col, int64_t cols) const {
    Map result = *this;
    result.target = {target.row(row) + col, rows, cols, rows > 1 ? target.stride : cols};
    for (int source = 0; source < arity; ++source)
      result.sources[source] = {sources[source].row(row) + col, rows, cols,
                                rows > 1 ? sources[source].stride : cols};
    return result;
  }

  void run_on_cuda(const Stream& stream, bool is_packed) const {
    int64_t stride = target.stride;
    for (int source = 0; source < arity; ++source) stride = larger(stride, sources[source].stride);
    const int64_t rows = stride > kMaxPart ? 1 : kMaxPart / target.cols;
    for (int64_t row = 0; row < target.rows; row += rows) {
      for (int64_t col = 0; col < target.cols; col += kMaxPart) {
        const Map own =
            part(row, smaller(rows, target.rows - row), col, smaller(kMaxPart, target.cols - col));
        is_packed&& own.target.cols >= kWidth ? own.template launch_with<kWidth, 2>(stream)
                                              : own.template launch_with<1, kWidth >= 8 ? 8 : 4>(stream);
      }
    }
  }

  // Where the pack with this index starts, given its row.
  template <int width, class T>
  WL_DEVICE static auto* start_of(const Matrix<T>& matrix, uint32_t index, uint32_t row) {
    using Byte = std::conditional_t<std::is_const_v<T>, const uint8_t, uint8_t>;
    const uint32_t gap = static_cast<uint32_t>(matrix.stride - matrix.cols) * uint32_t{sizeof(T)};
    return reinterpret_cast<Byte*>(matrix.data + uint64_t{index} * width) + uint64_t{row} * gap;
  }

  struct Packs {
    Divisor per_row;
    uint32_t count, per_block;
    bool is_short;
  };

  // Each thread loads up to `items` packs, a block apart, before it stores any.
  template <int width, int items>
  WL_DEVICE static void kernel(const PreviousKernel& previous, const Map& map, const Packs& packs) {
    // This helps only a kernel that is shorter than its launch.
    if (packs.is_short) ptx::schedule_next_kernel();
    const uint32_t first = blockIdx.x * packs.per_block + threadIdx.x,
                   end = smaller(packs.count, (blockIdx.x + 1) * packs.per_block);
    using Words = PackedWords<Source, width>;
    const auto source_pack = [&](int source, uint32_t index) {
      return start_of<width>(map.sources[source], index, packs.per_row.divide(index));
    };
    const auto target_pack = [&](uint32_t index) {
      return start_of<width>(map.target, index, packs.per_row.divide(index));
    };
    // In a small kernel, the first item is the only one.
    const uint8_t* first_sources[2] = {source_pack(0, first), source_pack(1, first)};
    uint8_t* first_target = target_pack(first);
    WL_UNROLL
    for (int source = 0; source < arity; ++source) compute_now(first_sources[source]);
    compute_now(first_target);
    previous.wait();
    Words loaded[items][2] = {};
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const uint32_t index = first + item * blockDim.x;
      if (item == 1 && packs.per_block == blockDim.x) break;
      WL_UNROLL
      for (int source = 0; source < arity; ++source) {
        if (index < end)
          loaded[item][source] =
              *reinterpret_cast<const Words*>(item == 0 ? first_sources[source] : source_pack(source, index));
      }
    }
    // Only a single row can end within a pack.
    const uint32_t last = packs.per_row.value * width + first;
    if (width > 1 && last < static_cast<uint32_t>(map.target.cols)) {
      map.target.data[last] = map.function(arity > 0 ? map.sources[0].data[last] : Source{},
                                           arity > 1 ? map.sources[1].data[last] : Source{});
    }
    WL_UNROLL
    for (int item = 0; item < items; ++item) {
      const uint32_t index = first + item * blockDim.x;
      if (index >= end) break;
      const auto a = bit_cast<Pack<Source, width>>(loaded[item][0]),
                 b = bit_cast<Pack<Source, width>>(loaded[item][1]);
      Pack<Target, width> results;
      WL_UNROLL
      for (int at = 0; at < width; ++at) results.values[at] = map.function(a.values[at], b.values[at]);
      *reinterpret_cast<Pack<Target, width>*>(item == 0 ? first_target : target_pack(index)) = results;
    }
  }

  template <int width, int items>
  void launch_with(const Stream& stream) const {
    const int64_t cols = target.cols / width, count = target.rows * cols;
    // Until the device is full, more threads are quicker than more packs for each. Beyond one block for each
    // multiprocessor, larger blocks are quicker than more of them.
    const int64_t per_thread = std::clamp<int64_t>(ceil_div(count, stream.processors() * 512), 1, items),
                  spread = ceil_div(count, per_thread * stream.processors() * kWarp) * kWarp;
    const int threads = spread > kThreads ? 256 : larger<int64_t>(spread, 128);
    const Packs packs{Divisor::of(cols), static_cast<uint32_t>(count),
                      static_cast<uint32_t>(per_thread * threads),
                      count <= stream.processors() * (arity == 0 ? 512 : 64)};
    launch<kernel<width, items>, kThreads>(stream,
                                           {.blocks = ceil_div(count, packs.per_block), .threads = threads},
                                           PreviousKernel{}, *this, packs);
  }
#endif
};

}  // namespace wl
