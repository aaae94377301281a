// The weight gradients of several dense layers in one launch. A block computes one tile of one gradient, and
// its warps share the batch's rows, which they read straight from global memory. A small batch therefore
// needs no split-K partials.
#pragma once

#include <warpline/divisor.h>

#include <warpline/launch.cuh>

#include "mlp_plan.cuh"
#include "split_k.cuh"
#include "tf32.cuh"

namespace wl::nn {

inline constexpr int kMaxGradientLayers = 8, kGradientWarps = 8;

struct LayerGradient {
  MlpMatrix input, output_gradient;
  GlobalTile destination;
  float* bias_destination;
  Divisor tiles_per_row;
};

struct WeightGradients {
  int rows, rows_per_split;
  int64_t partial_size, member_stride;       // of the destinations
  Divisor tiles;                             // per split
  unsigned first_tiles[kMaxGradientLayers];  // of each layer; all ones past the last
  LayerGradient layers[kMaxGradientLayers];
};

// One warp's sums for a tile of 8 × `floats` inputs and as many outputs. A lane loads `floats` neighbouring
// columns of both matrices.
template <int floats>
class GradientTile {
 public:
  static constexpr int kSize = 8 * floats, kRowVectors = floats / 2, kVectors = floats * kRowVectors;
  // The rows that a block takes at once: each warp has four mma steps' loads in flight.
  static constexpr int kSteps = 4, kStepRows = 8 * kGradientWarps;

  // One lane's view of a matrix.
  class Columns {
   public:
    // Lanes past the last column repeat the first, and their sums are discarded.
    WL_DEVICE Columns(const MlpMatrix& matrix, int row, int left)
        : count_(matrix.cols - left - floats * group_id()),
          next_(matrix.at(row, count_ > 0 ? left + floats * group_id() : 0)),
          stride_(matrix.stride),
          aligned_(matrix.aligned) {}

    WL_DEVICE uint32_t checksum() const {
      return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(next_) >> 32);
    }

    // Loads two rows for each step, with zeros from `rows` on, and moves on.
    WL_DEVICE void load(float (&values)[2 * kSteps][floats], int rows) {
      struct __align__(4 * floats) Vector {
        float at[floats];
      };
      // Addresses hoisted out of the loop would not fit in registers.
      compute_now(stride_);
      const int64_t stride = stride_;
      const auto row_of = [](int i) { return i / 2 * kStepRows + i % 2 * 4; };
      WL_UNROLL
      for (int i = 0; i < 2 * kSteps; ++i) {
        const float* row = next_ + stride * row_of(i);
        Vector vector{};
        if (row_of(i) < rows && aligned_) vector = *reinterpret_cast<const Vector*>(row);
        WL_UNROLL
        for (int j = 0; j < floats; ++j) values[i][j] = vector.at[j];
      }
      WL_UNROLL
      for (int j = 0; j < floats; ++j) {
        if (aligned_ || j >= count_) break;
        WL_UNROLL
        for (int i = 0; i < 2 * kSteps; ++i) {
          if (row_of(i) < rows) values[i][j] = next_[stride * row_of(i) + j];
        }
      }
      next_ += stride * (kSteps * kStepRows);
    }

   private:
    int count_;
    const float* next_;
    int stride_;
    bool aligned_;
  };

  WL_DEVICE void add(const float (&inputs)[2 * kSteps][floats],
                     const float (&gradients)[2 * kSteps][floats]) {
    WL_UNROLL
    for (int row = 0; row < 2 * kSteps; row += 2) {
      WL_UNROLL
      for (int i = 0; i < floats; i += 2) {
        const uint32_t a[4] = {tf32(inputs[row][i]), tf32(inputs[row][i + 1]), tf32(inputs[row + 1][i]),
                               tf32(inputs[row + 1][i + 1])};
        WL_UNROLL
        for (int j = 0; j < floats; ++j) {
          const uint32_t b[2] = {tf32(gradients[row][j]), tf32(gradients[row + 1][j])};
          ptx::mma_tf32(sums_[i / 2][j], a, b);
        }
      }
      WL_UNROLL
      for (int j = 0; j < floats; ++j) column_sums_[j] += gradients[row][j] + gradients[row + 1][j];
    }
  }

  // A lane's sums cover `floats` inputs and twice as many outputs, as kVectors vectors.
  WL_DEVICE Vec4 vector(int index) const {
    const int input = index / kRowVectors, first = index % kRowVectors * 4;
    Vec4 vector;
    WL_UNROLL
    for (int j = 0; j < 4; ++j)
      vector.at[j] = sums_[input / 2][(first + j) % floats][input % 2 * 2 + (first + j) / floats];
    return vector;
  }
  WL_DEVICE static int row_of(int vector, int lane) { return lane / 4 * floats + vector / kRowVectors; }
  WL_DEVICE static int col_of(int vector, int lane) {
    return lane % 4 * 2 * floats + vector % kRowVectors * 4;
  }

  // Writes the warp's kSize sums of the output gradient's columns.
  WL_DEVICE void write_column_sums(float* sums) const {
    WL_UNROLL
    for (int j = 0; j < floats; ++j) {
      const float sum = warp_reduce<4>(column_sums_[j]);
      if (thread_in_group() == 0) sums[floats * group_id() + j] = sum;
    }
  }

 private:
  float sums_[floats / 2][floats][4] = {}, column_sums_[floats] = {};
};

template <int floats>
WL_DEVICE void weight_gradients_kernel(const PreviousKernel& previous, const WeightGradients& job) {
  using Tile = GradientTile<floats>;
  __shared__ Vec4 warp_sums[kGradientWarps][Tile::kVectors][kWarp + 4];
  __shared__ float warp_column_sums[kGradientWarps][Tile::kSize];
  const int warp = warp_index(), split = job.tiles.divide(blockIdx.x);
  const unsigned tile = blockIdx.x - split * job.tiles.value;
  int index = 0;
  WL_UNROLL
  for (int later = 1; later < kMaxGradientLayers; ++later) index += tile >= job.first_tiles[later];
  const LayerGradient layer = job.layers[index];
  const int top = layer.tiles_per_row.divide(tile - job.first_tiles[index]) * Tile::kSize;
  const int left = layer.tiles_per_row.remainder(tile - job.first_tiles[index]) * Tile::kSize;
  const int begin = split * job.rows_per_split, rows = smaller(job.rows_per_split, job.rows - begin);
  const int row = 8 * warp + thread_in_group();
  typename Tile::Columns inputs(layer.input, begin + row, top);
  typename Tile::Columns gradients(layer.output_gradient, begin + row, left);
  const int64_t offset = blockIdx.y * job.member_stride + split * job.partial_size;
  previous.wait(inputs.checksum() + gradients.checksum());

  Tile sums;
  WL_NO_UNROLL
  for (int done = 0; done < rows; done += Tile::kSteps * Tile::kStepRows) {
    float input_values[2 * Tile::kSteps][floats], gradient_values[2 * Tile::kSteps][floats];
    inputs.load(input_values, rows - done - row);
    gradients.load(gradient_values, rows - done - row);
    sums.add(input_values, gradient_values);
  }
  WL_UNROLL
  for (int vector = 0; vector < Tile::kVectors; ++vector)
    warp_sums[warp][vector][lane_index()] = sums.vector(vector);
  const bool has_bias = layer.bias_destination && top == 0;
  if (has_bias) sums.write_column_sums(warp_column_sums[warp]);
  __syncthreads();

  if (warp < Tile::kVectors) {
    // Neighbouring threads take the vectors that are neighbours in the gradient.
    const int vector = warp / Tile::kRowVectors * Tile::kRowVectors + lane_index() % Tile::kRowVectors;
    const int lane = (warp % Tile::kRowVectors * kWarp + lane_index()) / Tile::kRowVectors;
    ThreadFragment total{{warp_sums[0][vector][lane]},
                         top + Tile::row_of(vector, lane),
                         1,
                         1,
                         left + Tile::col_of(vector, lane)};
    WL_UNROLL
    for (int other = 1; other < kGradientWarps; ++other) total.sums[0] += warp_sums[other][vector][lane];
    layer.destination.moved(offset).store(total, layer.input.cols);
  }
  const int col = lane_index();
  if (has_bias && warp == kGradientWarps - 1 && col < smaller(Tile::kSize, layer.destination.cols - left)) {
    float total = 0;
    WL_UNROLL
    for (int other = 0; other < kGradientWarps; ++other) total += warp_column_sums[other][col];
    layer.bias_destination[offset + left + col] = total;
  }
}

// Launches the next weight gradients of a program, as many as one launch takes.
class WeightGradientLauncher {
 public:
  WeightGradientLauncher(const Stream& stream, const Program& program, int first)
      : stream_(stream), program_(program), last_(first) {
    for (; last_ < program.step_count() && count_ < kMaxGradientLayers; ++last_) {
      if (is_weight_gradient(program.steps[last_].kind)) steps_[count_++] = &program.steps[last_];
    }
    range_ = program.gradient_range(first, last_);
  }

  // Returns the index of the step after them.
  int run() const {
    if (count_ == 0) return last_;
    // Small tiles spread the work over more multiprocessors, but read the matrices twice as often.
    const int64_t small_blocks =
        tiles(GradientTile<2>::kSize) * program_.members * ceil_div(program_.rows(), kMinSplitRows);
    2 * small_blocks <= 3 * stream_.processors() ? run_with<2>() : run_with<4>();
    return last_;
  }

 private:
  // Splitting costs another launch, which pays only for more rows than this.
  static constexpr int kMinSplitRows = 256, kMaxUnsplitRows = 1024;

  int64_t tiles(const Step& step, int size) const {
    const Extent extent = program_.weight_extent(step);
    return ceil_div(extent.rows, size) * ceil_div(extent.cols, size);
  }

  int64_t tiles(int size) const {
    int64_t total = 0;
    for (int layer = 0; layer < count_; ++layer) total += tiles(*steps_[layer], size);
    return total;
  }

  template <int floats>
  void run_with() const {
    constexpr int kSize = GradientTile<floats>::kSize;
    const int64_t rows = program_.rows(), tile_count = tiles(kSize), size = partial_size(range_);
    const int64_t wanted =
        rows <= kMaxUnsplitRows ? 1 : 2 * stream_.processors() / (tile_count * program_.members);
    const int64_t split_rows =
        ceil_div(rows, program_.splits_that_fit(wanted, size) * kMinSplitRows) * kMinSplitRows;
    const int64_t splits = ceil_div(rows, split_rows);
    WeightGradients job{static_cast<int>(rows), static_cast<int>(split_rows), size,
                        program_.partial_member_stride(splits), Divisor::of(tile_count)};
    std::fill_n(job.first_tiles, kMaxGradientLayers, ~0u);
    float* const partial = program_.first_partial(range_, splits);
    unsigned first_tile = 0;
    for (int layer = 0; layer < count_; ++layer) {
      const Step& step = *steps_[layer];
      const int64_t outputs = program_.weight_extent(step).cols;
      job.first_tiles[layer] = first_tile;
      first_tile += tiles(step, kSize);
      job.layers[layer] = {MlpMatrix::of(program_, step.input), MlpMatrix::of(program_, step.output),
                           GlobalTile::of(partial + (step.weights - range_.begin), outputs, outputs),
                           step.bias == kAbsent ? nullptr : partial + (step.bias - range_.begin),
                           Divisor::of(ceil_div(outputs, kSize))};
    }
    launch<weight_gradients_kernel<floats>, kGradientWarps * kWarp, 2>(
        stream_, {tile_count * splits, program_.members}, PreviousKernel{}, job);
    reduce_partials(stream_, program_, range_, splits);
  }

  const Stream& stream_;
  const Program& program_;
  int last_;
  Range range_;
  const Step* steps_[kMaxGradientLayers];
  int count_ = 0;
};

}  // namespace wl::nn
