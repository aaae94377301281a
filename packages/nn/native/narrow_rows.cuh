// One warp's rows in the narrow kernel, and the products that take them from layer to layer.
#pragma once

#include "narrow_plan.cuh"
#include "tf32.cuh"

namespace wl::nn {

// Writes two neighbouring elements, as far as they lie within the matrix.
WL_DEVICE void store_pair(const MlpMatrix& matrix, float* address, int col, const Vec2& pair) {
  if (col < matrix.cols && matrix.aligned) store_vec2(address, pair);
  if (col < matrix.cols && !matrix.aligned) address[0] = pair.first;
  if (col + 1 < matrix.cols && !matrix.aligned) address[1] = pair.second;
}

// The rows of a hidden layer lie as mma instructions leave their sums. That is also how the next product
// takes them, since an instruction may add its eight terms in any order. Each sum adds its terms in the order
// that every other kernel does. A `transposed` product belongs to a backward pass.
template <int width>
class NarrowRows {
 public:
  WL_DEVICE explicit NarrowRows(int warp)
      : row_(warp * kNarrowWarpRows + group_id()), col_(2 * thread_in_group()) {}

  // Multiplies `depth` columns of a tile by a layer's weights.
  template <bool transposed>
  WL_DEVICE void multiply_tile(const SharedTile& tile, int depth, const NarrowLayer& layer) {
    const Weights<transposed> weights(transposed ? layer.shared_weights : hidden_weights(layer));
    const float* inputs = tile.at(row_, col_);
    const auto add = [&](int step) {
      const Vec2 upper = load_vec2(inputs + 8 * step), lower = load_vec2(inputs + 8 * (step + tile.stride));
      const uint32_t a[4] = {tf32(upper.first), tf32(lower.first), tf32(upper.second), tf32(lower.second)};
      WL_UNROLL
      for (int n = 0; n < kTiles; ++n) weights.add(sums_[n], a, step, n);
    };
    clear_sums();
    add(0);
    WL_NO_UNROLL
    for (int step = 1; 8 * step < depth; ++step) add(step);
  }

  // Multiplies the rows by the weights between two hidden layers.
  template <bool transposed>
  WL_DEVICE void multiply(const NarrowLayer& layer) {
    const Weights<transposed> weights(hidden_weights(layer));
    clear_sums();
    WL_UNROLL
    for (int i = 0; i < kTiles * kTiles; ++i)
      weights.add(sums_[i % kTiles], rounded_[i / kTiles], i / kTiles, i % kTiles);
  }

  // Multiplies the rows by a layer's weights, and stores the result from row `top` on. The matrix has `rows`.
  template <bool transposed>
  WL_DEVICE void multiply_into(const NarrowLayer& layer, const MlpMatrix& matrix, int top, int rows) const {
    const Weights<transposed> weights(transposed ? hidden_weights(layer) : layer.shared_weights);
    WL_NO_UNROLL
    for (int n = 0; 8 * n < matrix.cols; ++n) {
      float sums[4] = {};
      WL_UNROLL
      for (int step = 0; step < kTiles; ++step) weights.add(sums, rounded_[step], step, n);
      if constexpr (!transposed) {
        add_bias(layer, n, sums);
        with_activation(layer.activation, [&](auto function) {
          WL_UNROLL
          for (float& sum : sums) sum = function(sum);
        });
      }
      WL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int row = top + row_ + 8 * half, col = col_ + 8 * n;
        if (row < rows) store_pair(matrix, matrix.at(row, col), col, {sums[2 * half], sums[2 * half + 1]});
      }
    }
  }

  // Turns the last product into a hidden layer's output.
  WL_DEVICE void activate(const NarrowLayer& layer) {
    WL_UNROLL
    for (int n = 0; n < kTiles; ++n) add_bias(layer, n, sums_[n]);
    finish(layer, [](auto function, float sum, int, int) { return function(sum); });
  }

  // Turns the last product into the gradient of a hidden layer's sums.
  WL_DEVICE void differentiate(const NarrowLayer& layer) {
    const float* outputs = output_of(layer);
    finish(layer, [&](auto function, float sum, int n, int i) {
      const Vec2 pair = load_vec2(outputs + offset_of(n, i / 2));
      return function.backward((i % 2 ? pair.second : pair.first) * (1 / kTf32Scale), sum);
    });
  }

  // The stored values are scaled as tf32() does.
  WL_DEVICE void store(const NarrowLayer& layer) const {
    float* outputs = output_of(layer);
    WL_UNROLL
    for (int i = 0; i < 2 * kTiles; ++i) {
      const auto& values = rounded_[i / 2];
      store_vec2(outputs + offset_of(i / 2, i % 2),
                 {__uint_as_float(values[i % 2]), __uint_as_float(values[i % 2 + 2])});
    }
  }

 private:
  static constexpr int kTiles = width / 8;

  // A lane's view of a layer's weights, which have been rounded.
  template <bool transposed>
  class Weights {
   public:
    WL_DEVICE explicit Weights(const PairedTile& tile)
        : tile_(tile),
          first_(ptx::dynamic_shared<float>() + (transposed
                                                     ? tile.offset_of(group_id(), 2 * thread_in_group())
                                                     : tile.offset_of(2 * thread_in_group(), group_id()))) {}

    // Adds the eight terms of `step` to the eight columns of tile `n`.
    WL_DEVICE void add(float (&sums)[4], const uint32_t (&a)[4], int step, int n) const {
      const float* at =
          first_ + 4 * (transposed ? n : step) * tile_.pair_stride + 8 * (transposed ? step : n);
      const Vec2 pair = transposed ? load_vec2(at) : Vec2{at[0], at[tile_.stride]};
      ptx::mma_tf32(sums, a, {__float_as_uint(pair.first), __float_as_uint(pair.second)});
    }

   private:
    PairedTile tile_;
    const float* first_;
  };

  // These strides are known at compile time.
  WL_DEVICE static PairedTile hidden_weights(const NarrowLayer& layer) {
    return narrow_weights(layer.shared_weights.offset, width);
  }
  WL_DEVICE float* output_of(const NarrowLayer& layer) const {
    return narrow_rows(layer.shared_output, width).at(row_, col_);
  }
  WL_DEVICE static int offset_of(int n, int half) { return 8 * (n + half * narrow_rows(0, width).stride); }

  WL_DEVICE void clear_sums() {
    WL_UNROLL
    for (int i = 0; i < 4 * kTiles; ++i) sums_[i / 4][i % 4] = 0;
  }

  WL_DEVICE void add_bias(const NarrowLayer& layer, int n, float (&sums)[4]) const {
    const Vec2 bias = load_vec2(ptx::dynamic_shared<float>() + layer.shared_bias + col_ + 8 * n);
    WL_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] += i % 2 ? bias.second : bias.first;
  }

  template <class Value>
  WL_DEVICE void finish(const NarrowLayer& layer, const Value& value_of) {
    // An infinite input makes the padding NaN, which the next product would spread.
    if (layer.outputs < width) {
      WL_UNROLL
      for (int i = 0; i < 4 * kTiles; ++i) {
        if (i / 4 * 8 + i % 2 >= layer.outputs - col_) sums_[i / 4][i % 4] = 0;
      }
    }
    const auto round = [&](auto function) {
      WL_UNROLL
      for (int i = 0; i < 4 * kTiles; ++i)
        rounded_[i / 4][i % 2 * 2 + i % 4 / 2] = tf32(value_of(function, sums_[i / 4][i % 4], i / 4, i % 4));
    };
    layer.activation == Activation::relu ? round(Relu{}) : round(ApproximateTanh{});
  }

  const int row_, col_;
  float sums_[kTiles][4];
  uint32_t rounded_[kTiles][4];
};

}  // namespace wl::nn
