// The weight gradients of the narrow kernel, summed over a block's rows in shared memory.
#pragma once

#include "narrow_rows.cuh"

namespace wl::nn {

enum class LayerPlace { first, middle, last };

// One warp's tile of a layer's weight gradient. Its left operand is always a hidden layer's tile, so for the
// first layer it computes the transpose.
template <int width, LayerPlace place>
class NarrowGradient {
 public:
  // Adds to the block's partial, unless these are its first rows.
  WL_DEVICE static void run(const NarrowLayer& layer, int hidden, const SharedTile& other, int warp,
                            int64_t partial, bool adds) {
    constexpr int kTilesDown = width / kHeight;
    const int cols = kIsFirst ? layer.inputs : layer.outputs;
    WL_NO_UNROLL
    for (unsigned tile = warp; static_cast<int>(tile / kTilesDown * kLength) < cols; tile += kNarrowWarps) {
      NarrowGradient gradient(tile % kTilesDown * kHeight, tile / kTilesDown * kLength);
      if (adds) gradient.load(layer, partial);
      gradient.sum(narrow_rows(hidden, width), other);
      gradient.store(layer, partial);
      if (layer.bias_gradient && (kIsFirst ? gradient.left_ : gradient.top_) == 0)
        gradient.store_bias(layer, partial, adds);
    }
  }

 private:
  static constexpr bool kIsFirst = place == LayerPlace::first;
  // The mma instructions down and across. A middle layer has one tile for each warp.
  static constexpr int kMmas = place == LayerPlace::middle ? width / 32 : 1;
  static constexpr int kHeight = 16 * kMmas, kLength = 8 * kMmas, kBiases = kIsFirst ? 2 : kMmas;

  WL_DEVICE NarrowGradient(int top, int left) : top_(top), left_(left) {}

  WL_DEVICE void sum(const SharedTile& hidden, const SharedTile& other) {
    const float* lefts = hidden.at(thread_in_group(), top_ + 2 * group_id());
    const float* rights = other.at(thread_in_group(), left_ + group_id());
    WL_UNROLL
    for (int row = 0; row < kNarrowRows; row += 8) {
      uint32_t a[kMmas][4], b[kMmas][2];
      WL_UNROLL
      for (int i = 0; i < 2 * kMmas; ++i) {
        const int mma = i / 2, half = i % 2;
        const Vec2 left = load_vec2(lefts + (row + 4 * half) * hidden.stride + 16 * mma);
        const float right = rights[(row + 4 * half) * other.stride + 8 * mma];
        a[mma][2 * half] = __float_as_uint(left.first), a[mma][2 * half + 1] = __float_as_uint(left.second);
        // Only the hidden layers' tiles are scaled already.
        b[mma][half] = place == LayerPlace::middle ? __float_as_uint(right) : tf32(right);
        biases_[mma] += kIsFirst ? left.first : right;
        if constexpr (kIsFirst) biases_[1] += left.second;
      }
      WL_UNROLL
      for (int i = 0; i < kMmas * kMmas; ++i) ptx::mma_tf32(sums_[i], a[i / kMmas], b[i % kMmas]);
    }
  }

  // Calls work(address, column, first, second) for this lane's pairs of neighbouring sums.
  template <class Work>
  WL_DEVICE void for_each_pair(const NarrowLayer& layer, int64_t partial, const Work& work) {
    const int down = top_ + 2 * group_id(), across = left_ + 2 * thread_in_group();
    const int first_row = kIsFirst ? across : down, first_col = kIsFirst ? down : across;
    float* const first = layer.gradient.at(first_row, first_col) + partial;
    WL_UNROLL
    for (int i = 0; i < 2 * kMmas; ++i) {
      const int half = i % 2, row = i / 2 * 16 + half;
      if (first_row + row >= layer.inputs) return;
      WL_UNROLL
      for (int j = 0; j < kMmas; ++j) {
        auto& sums = sums_[i / 2 * kMmas + j];
        work(first + row * layer.outputs + 8 * j, first_col + 8 * j, sums[kIsFirst ? half : 2 * half],
             sums[kIsFirst ? half + 2 : 2 * half + 1]);
      }
    }
  }

  WL_DEVICE void load(const NarrowLayer& layer, int64_t partial) {
    for_each_pair(layer, partial, [&](const float* address, int col, float& first, float& second) {
      if (col < layer.outputs) first = address[0];
      if (col + 1 < layer.outputs) second = address[1];
    });
  }

  WL_DEVICE void store(const NarrowLayer& layer, int64_t partial) {
    for_each_pair(layer, partial, [&](float* address, int col, float first, float second) {
      store_pair(layer.gradient, address, col, {first, second});
    });
  }

  WL_DEVICE void store_bias(const NarrowLayer& layer, int64_t partial, bool adds) const {
    float* const gradients = layer.bias_gradient + blockIdx.y * layer.gradient.member_stride + partial;
    WL_UNROLL
    for (int i = 0; i < kBiases; ++i) {
      const float sum = warp_reduce<4>(biases_[i]) * (place == LayerPlace::last ? 1 : 1 / kTf32Scale);
      const int col = kIsFirst ? top_ + 2 * group_id() + i : left_ + 8 * i + group_id();
      if (thread_in_group() == 0 && col < layer.outputs) gradients[col] = adds ? gradients[col] + sum : sum;
    }
  }

  const int top_, left_;
  float sums_[kMmas * kMmas][4] = {}, biases_[kBiases] = {};
};

}  // namespace wl::nn
