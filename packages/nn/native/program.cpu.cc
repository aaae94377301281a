// Runs a Program on the CPU. The work is divided according to the sizes alone, so every thread count gives
// the same bits.
#include <algorithm>
#include <cstdlib>
#include <memory>

#include "step.cpu.h"

namespace wl::nn {
namespace {

#ifdef __x86_64__
__attribute__((target("avx512f,avx512vl,fma,prefer-vector-width=512"), flatten)) void run_with_avx512(
    const CpuStep& step, const Part& part) {
  CpuKernel<RegisterBlock<16, 4, 4>>(step, part).run();
}

__attribute__((target("avx2,fma"), flatten)) void run_with_avx2(const CpuStep& step, const Part& part) {
  CpuKernel<RegisterBlock<8, 6, 2>>(step, part).run();
}
#endif

void run_part(const CpuStep& step, const Part& part) {
#ifdef __x86_64__
  static const char* const setting = std::getenv("WARPLINE_VECTOR_BITS");
  static const int max_bits = setting && std::atoi(setting) > 0 ? std::atoi(setting) : 512;
  if (max_bits >= 512 && __builtin_cpu_supports("avx512vl")) return run_with_avx512(step, part);
  if (max_bits >= 256 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return run_with_avx2(step, part);
  }
#endif
  CpuKernel<RegisterBlock<4, 4, 2>>(step, part).run();
}

constexpr int64_t kTileRows = 64, kMaxCpuSplits = 32, kLineFloats = 16;

// Uninitialized floats, aligned to a cache line.
class AlignedFloats {
 public:
  explicit AlignedFloats(int64_t count = 0)
      : lines_(count ? new CacheLine[ceil_div(count, kLineFloats)] : nullptr) {}
  float* data() const { return reinterpret_cast<float*>(lines_.get()); }

 private:
  struct alignas(64) CacheLine {
    float floats[kLineFloats];
  };
  std::unique_ptr<CacheLine[]> lines_;
};

class CpuRun {
 public:
  CpuRun(const Stream& stream, const Program& program) : stream_(stream), program_(program) {
    for (const Step& step : program.steps) weights_.push_back(weights_of(step));
  }

  void run() const {
    const auto filters = [](const Step& step) { return is_filter(step.kind); };
    const bool has_filter = std::any_of(program_.steps.begin(), program_.steps.end(), filters);
    const int64_t unit = has_filter ? program_.window : 1;
    int64_t weights = 0;
    for (const Matrix<float>& matrix : weights_) weights += matrix.size();
    // Taking each tile through all steps is faster while the weights and one tile fit in a core's own cache.
    if (weights <= 1 << 17 && unit <= 4 * kTileRows) {
      return run_by_tiles(larger<int64_t>(1, kTileRows / unit) * unit);
    }
    for (int step = 0; step < program_.step_count(); ++step) run_whole_step(step);
  }

 private:
  Matrix<float> weights_of(const Step& step) {
    if (step.kind == StepKind::pointwise || is_weight_gradient(step.kind)) return {};
    const auto [rows, cols] = program_.weight_extent(step);
    const Matrix<float> weights{const_cast<float*>(program_.weights.data) + step.weights, rows, cols, cols};
    if (step.kind != StepKind::dense_input_gradient) return weights;
    const Matrix<float> transposed{transposes_.emplace_back(weights.size()).data(), cols, rows, rows};
    const int64_t grain = larger<int64_t>(1, 4096 / cols) * kLineFloats;
    stream_.on_ranges(rows, grain, [&](int64_t begin, int64_t end) {
      for (int64_t top = begin; top < end; top += kLineFloats) {
        for (int64_t col = 0; col < weights.cols; ++col) {
          for (int64_t row = top; row < smaller(end, top + kLineFloats); ++row) {
            transposed(col, row) = weights(row, col);
          }
        }
      }
    });
    return transposed;
  }

  // Gives a step its addresses. `partial` holds the gradients from index `first_gradient` on.
  template <class Matrices>
  CpuStep resolve(int index, const Matrices& matrix, float* partial, int64_t first_gradient,
                  bool adds) const {
    const Step& step = program_.steps[index];
    CpuStep resolved{step,
                     matrix(step.input),
                     weights_[index],
                     matrix(step.output),
                     matrix(step.addend),
                     matrix(step.saved_output),
                     nullptr,
                     static_cast<int>(program_.window),
                     adds};
    if (is_weight_gradient(step.kind)) {
      const auto [rows, cols] = program_.weight_extent(step);
      resolved.operand_b = resolved.destination;
      resolved.destination = {partial + (step.weights - first_gradient), rows, cols, cols};
      if (step.bias != kAbsent) resolved.bias = partial + (step.bias - first_gradient);
    } else if (step.bias != kAbsent) {
      resolved.bias = const_cast<float*>(program_.weights.data) + step.bias;
    }
    return resolved;
  }

  void run_whole_step(int index) const {
    constexpr int64_t kPartRows = 96, kPartCols = 128;
    const auto matrix = [&](int which) { return program_.matrix(which); };
    const CpuStep step = resolve(index, matrix, program_.gradients.data, 0, false);
    const int64_t rows = step.destination.rows, cols = step.destination.cols,
                  column_parts = ceil_div(cols, kPartCols);
    stream_.on_threads(ceil_div(rows, kPartRows) * column_parts, [&](int64_t part) {
      const int64_t top = part / column_parts * kPartRows, left = part % column_parts * kPartCols;
      run_part(step, {{top, smaller(rows, top + kPartRows)},
                      {left, smaller(cols, left + kPartCols)},
                      {0, program_.rows()}});
    });
  }

  // Intermediate results reuse the rows from `scratch_row` on for every tile, so they stay in the cache.
  void run_tile(const Range& rows, int64_t scratch_row, float* partial, int64_t first_gradient,
                bool adds) const {
    const auto matrix = [&](int which) {
      Matrix<float> whole = program_.matrix(which);
      if (which == kAbsent) return whole;
      const bool kept = !program_.is_result(which) || program_.result(which).keep;
      return Matrix<float>{whole.row(kept ? rows.begin : scratch_row), rows.size(), whole.cols, whole.stride};
    };
    for (int index = 0; index < program_.step_count(); ++index) {
      const CpuStep step = resolve(index, matrix, partial, first_gradient, adds);
      run_part(step, {{0, step.destination.rows}, {0, step.destination.cols}, {0, rows.size()}});
    }
  }

  void run_by_tiles(int64_t tile_rows) const {
    const Range range = program_.gradient_range(0, program_.step_count());
    const int64_t tiles = ceil_div(program_.rows(), tile_rows), size = partial_size(range);
    const int64_t wanted = smaller(tiles, kMaxCpuSplits);
    const int64_t splits = size > 0 ? program_.splits_that_fit(wanted, size) : wanted;
    stream_.on_threads(splits, [&](int64_t split) {
      const int64_t begin = tiles * split / splits * tile_rows;
      const int64_t end = smaller(program_.rows(), tiles * (split + 1) / splits * tile_rows);
      float* memory = size > 0 ? program_.first_partial(range, splits) + split * size : nullptr;
      for (int64_t row = begin; row < end; row += tile_rows) {
        run_tile({row, smaller(end, row + tile_rows)}, begin, memory, range.begin, row > begin);
      }
    });
    if (size > 0 && splits > 1) reduce_partials(range, splits);
  }

  void reduce_partials(const Range& range, int64_t splits) const {
    stream_.on_ranges(range.size(), 4096, [&](int64_t begin, int64_t end) {
      float* __restrict__ sums = program_.gradients.data + range.begin;
      std::copy(program_.workspace.data + begin, program_.workspace.data + end, sums + begin);
      for (int64_t split = 1; split < splits; ++split) {
        const float* terms = program_.workspace.data + split * partial_size(range);
        for (int64_t index = begin; index < end; ++index) sums[index] += terms[index];
      }
    });
  }

  const Stream& stream_;
  const Program& program_;
  std::vector<AlignedFloats> transposes_;
  std::vector<Matrix<float>> weights_;
};

}  // namespace

void run_program_on_cpu(const Stream& stream, const Program& program) {
  if (program.members == 1) return CpuRun(stream, program).run();
  if (program.members < stream.processors() && program.rows() > kTileRows) {
    for (int member = 0; member < program.members; ++member) CpuRun(stream, program.member(member)).run();
    return;
  }
  // Each thread takes whole members, and runs their parts one after another.
  wl_stream one_thread = stream.raw();
  one_thread.parallel_for = [](auto, int64_t count, auto body, void* context) {
    for (int64_t index = 0; index < count; ++index) body(context, index);
  };
  stream.on_threads(program.members, [&](int64_t member) {
    CpuRun(Stream(one_thread), program.member(static_cast<int>(member))).run();
  });
}

}  // namespace wl::nn
