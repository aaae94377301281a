// One block's tile of the product of two packed matrices: where its operands lie, and what becomes of its
// sums.
//
// The lines of `b` are the result's columns. In a forward pass the lines of `a` are the result's rows, and in
// a backward pass they are the values of k. So with activations packed as they are and gradients packed
// transposed, all three products of a layer work from one copy of each.
#pragma once

#include <warpline/divisor.h>

#include "activation.h"
#include "packed_matrix.cuh"

namespace wl::nn {

// k is divided into slices, each one block of the operands deep.
struct PackedProduct {
  PackedMatrix a, b, packed_output, packed_saved_output;
  PlainMatrix output, bias_gradient;
  PlainMatrix saved_output;  // in a forward pass, where to write the activation's input
  PlainMatrix addends[2];    // a bias is an addend with a stride of zero
  SignMatrix signs;          // of the output in a forward pass, and of the saved output in a backward pass
  int64_t rows, partial_size;
  int cols, slices, slices_per_split, tiles_down;
  Divisor tiles, tiles_across;
  unsigned first_block;
  Activation activation;  // in a backward pass, the one whose derivative is taken at the saved output
};

// Products that do not depend on each other, and share a launch. A block takes one split of one tile.
struct PackedProducts {
  static constexpr int kCapacity = 8;

  int count, tile_size;
  bool may_use_wgmma;
  PackedProduct items[kCapacity];
};

// Each warp loads one piece of every stage.
inline constexpr int kPieceBytes = 2 * Patch::kRows * kLineBytes;
// A tensor core instruction takes 32 bytes of k.
inline constexpr int kStepsPerSlice = kLineBytes / 32;

// Tiles are square. Shared memory has a ring of stages, each with one slice of the tile's part of `a` and
// then of `b`, and after them a barrier for each stage.
template <int size, int stages>
struct TileShape {
  static constexpr int kSize = size, kStages = stages;
  static constexpr int kWarps = size / Patch::kRows, kPatches = size / Patch::kCols;
  static constexpr int kOperandBytes = size * kLineBytes;
  static constexpr size_t kSharedBytes = stages * (2 * kOperandBytes + 8);

  WL_DEVICE static uint8_t* stage_at(int stage) {
    return ptx::dynamic_shared<uint8_t>() + stage * 2 * kOperandBytes;
  }
};

// Large tiles do the most work per load, and small ones spread a small product over more multiprocessors.
using LargeTile = TileShape<128, 3>;
using SmallTile = TileShape<64, 4>;

// Where a warp's pieces come from. There are none if they would lie outside the padded operand.
struct PieceSource {
  const uint8_t* first;
  int64_t step;
};

struct WarpSums {
  static constexpr int kBiasGroups = Patch::kRows / 8;

  PatchValues patches[2] = {};
  float bias[kBiasGroups] = {};
};

// Where a warp's first patch lies in the tile, and how far from it the second.
struct WarpPlace {
  int row, col, down, across;
};

template <class T, bool backward>
class PackedTile {
 public:
  static constexpr bool kBf16 = std::is_same_v<T, bf16>, kBackward = backward;

  WL_DEVICE explicit PackedTile(const PackedProducts& products)
      : product_(product_of(products)), size_(products.tile_size) {
    const unsigned block = blockIdx.x - product_.first_block, tile = product_.tiles.remainder(block);
    split_ = product_.tiles.divide(block);
    tile_row_ = product_.tiles_across.divide(tile);
    left_ = product_.tiles_across.remainder(tile) * size_;
  }

  WL_DEVICE const PackedProduct& product() const { return product_; }
  WL_DEVICE int size() const { return size_; }
  WL_DEVICE int slices() const {
    return smaller(product_.slices_per_split, product_.slices - split_ * product_.slices_per_split);
  }

  WL_DEVICE bool has(int row, int col) const {
    return top() + row < product_.rows && left_ + col < product_.cols;
  }

  template <class Shape>
  WL_DEVICE PieceSource source_of(int warp) const {
    const int byte = warp * kPieceBytes % Shape::kOperandBytes, line = byte / kBytes * kSize;
    const bool is_left = warp < Shape::kWarps / 2;
    if (!(is_left ? has(line, 0) : has(0, line))) return {};
    const PackedMatrix& operand = is_left ? product_.a : product_.b;
    const int64_t start = (is_left ? top() : left_) + line;
    const int64_t k = int64_t{split_} * product_.slices_per_split * kSize;
    if (backward && is_left) return {operand.at<T>(k, start) + byte % kBytes, operand.stride};
    return {operand.at<T>(start, k) + byte % kBytes, kBytes};
  }

  // Calls work(address) for the bias or the signs that finish() reads for these 16 rows, shared among a warp.
  template <class Work>
  WL_DEVICE void for_epilogue_inputs(int row, const Work& work) const {
    const int col = lane_index() * 4;
    if (col >= size_ || !has(row, col)) return;
    if (!backward && product_.addends[0]) work(product_.addends[0].at(0, left_ + col));
    if (backward && product_.signs) {
      work(&Patch(top() + row, left_ + (col & -Patch::kCols), product_.rows, product_.cols)
                .sign_word(product_.signs));
    }
  }

  // The left operand of mma for 16 rows of the tile.
  WL_DEVICE static void load_left(const uint8_t* stage, int row, int step, uint32_t (&words)[4]) {
    const int lane = lane_index(), lower = lane / 8 % 2, later = lane / 16;
    if constexpr (!backward) {
      const uint8_t* lines = stage + (row / 8 + lower) * kLineGroupBytes + lane % 8 * 16;
      ptx::load_matrices(words, lines + (2 * step + later) * kCoreBytes);
    } else if constexpr (kBf16) {
      const uint8_t* cores = stage + row / kSize * kBytes + (row % kSize / 8 + lower) * kCoreBytes;
      ptx::load_matrices<true>(words, cores + (2 * step + later) * kLineGroupBytes + lane % 8 * 16);
    } else {
      // Half of the lanes read their two values of k in the other order, and so from other banks.
      const uint8_t* cores = stage + row / kSize * kBytes + (row % kSize / 4 + later) * kCoreBytes;
      const uint8_t* first = cores + step * kLineGroupBytes + lane % 4 * 16 + lane / 4 % 4 * 4;
      WL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const uint8_t* rows = first + half * 2 * kCoreBytes;
        const uint32_t one = *reinterpret_cast<const uint32_t*>(rows + later * 64);
        const uint32_t other = *reinterpret_cast<const uint32_t*>(rows + 64 - later * 64);
        words[half] = later ? other : one;
        words[half + 2] = later ? one : other;
      }
    }
  }

  // The bias gradient is the sum of each line of `b`.
  WL_DEVICE void add_to_bias(const uint8_t* b, WarpSums& sums) const {
    for_each_bias_group([&](int index, int group) {
      const auto* lines = reinterpret_cast<const uint4*>(b + group * kLineGroupBytes);
      const uint4 first = lines[lane_index()], second = lines[kWarp + lane_index()];
      const uint32_t words[] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
      float sum = 0;
      WL_UNROLL
      for (const uint32_t word : words)
        sum += kBf16 ? low_bf16(word) + high_bf16(word) : __uint_as_float(word);
      sums.bias[index] += sum;
    });
  }

  WL_DEVICE void finish(WarpSums& sums, const WarpPlace& place) const {
    for_each_bias_group([&](int index, int group) {
      float sum = sums.bias[index] + __shfl_xor_sync(kAllLanes, sums.bias[index], 8);
      sum += __shfl_xor_sync(kAllLanes, sum, 16);
      if (lane_index() >= 8 || !has(0, group * 8 + lane_index())) return;
      *product_.bias_gradient.at(split_, left_ + group * 8 + lane_index()) =
          kBf16 ? sum : sum * (1 / kTf32Scale);
    });
    // Moving the second patch into the first's registers halves the code.
    WL_NO_UNROLL
    for (int index = 0; index < size_ / Patch::kCols; ++index) {
      const int row = place.row + index * place.down, col = place.col + index * place.across;
      if (has(row & -kPackedAlignment, col)) {
        finish_patch(Patch(top() + row, left_ + col, product_.rows, product_.cols), sums.patches[0]);
      }
      combine(sums.patches[0], sums.patches[1], [](float, float second) { return second; });
    }
  }

 private:
  static constexpr int kSize = kBlockSize<T>, kBytes = kBlockBytes<T>;

  WL_DEVICE static const PackedProduct& product_of(const PackedProducts& products) {
    int index = 0;
    if constexpr (backward) {
      WL_NO_UNROLL
      while (index + 1 < products.count && blockIdx.x >= products.items[index + 1].first_block) ++index;
    }
    return products.items[index];
  }

  WL_DEVICE int64_t top() const { return int64_t{tile_row_} * size_; }

  // The warps of a whole column of tiles share its groups of 8 lines of `b`.
  template <class Work>
  WL_DEVICE void for_each_bias_group(const Work& work) const {
    if constexpr (backward) {
      if (!product_.bias_gradient) return;
      WL_UNROLL
      for (int index = 0; index < WarpSums::kBiasGroups; ++index) {
        const int group = tile_row_ + product_.tiles_down * (warp_index() + index * (size_ / Patch::kRows));
        if (group < size_ / 8) work(index, group);
      }
    }
  }

  template <class Function>
  WL_DEVICE static void combine(PatchValues& values, const PatchValues& others, const Function& function) {
    WL_UNROLL
    for (int i = 0; i < 32; ++i) values[i / 4][i % 4] = function(values[i / 4][i % 4], others[i / 4][i % 4]);
  }

  WL_DEVICE void finish_patch(const Patch& patch, PatchValues& values) const {
    WL_NO_UNROLL
    for (const PlainMatrix& addend : product_.addends) {
      if (!addend) continue;
      PatchValues terms;
      patch.load(addend, terms);
      combine(values, terms, Add{});
    }
    if constexpr (backward) {
      apply_derivative(patch, values);
    } else {
      if (product_.saved_output) patch.store(product_.saved_output, values);
      with_activation(product_.activation, [&](auto function) {
        Patch::for_each(values, [&](int, int, float& value) { value = function(value); });
      });
      if (product_.signs) patch.store_signs(product_.signs, values);
    }
    if (PlainMatrix output = product_.output) {
      output.data += split_ * product_.partial_size;
      patch.store(output, values);
    }
    if (!product_.packed_output) return;
    patch.clear_padding(values);
    patch.pack<T, backward>(product_.packed_output, values);
  }

  WL_DEVICE void apply_derivative(const Patch& patch, PatchValues& gradients) const {
    if (!product_.saved_output) return;
    PatchValues saved;
    if (product_.signs) {
      patch.load_signs(product_.signs, saved);
    } else if (product_.packed_saved_output) {
      patch.unpack<T>(product_.packed_saved_output, saved);
    } else {
      patch.load(product_.saved_output, saved);
    }
    with_activation(product_.activation, [&](auto function) {
      combine(gradients, saved,
              [&](float gradient, float output) { return function.backward(output, gradient); });
    });
  }

  const PackedProduct& product_;
  const int size_;
  int split_, tile_row_, left_;
};

}  // namespace wl::nn
