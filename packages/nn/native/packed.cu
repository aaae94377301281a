// Runs a program of dense steps on packed copies. One launch packs its weights and sources, each product
// packs its own result, and all weight gradients share a launch at the end.
#include "program.h"

#ifdef WL_CUDA_SOURCE
#include <algorithm>
#include <span>

#include "pack.cuh"
#include "packed_matmul.cuh"
#include "split_k.cuh"

namespace wl::nn {
namespace {

template <class T>
class PackedLauncher {
 public:
  PackedLauncher(const Stream& stream, const Program& program) : stream_(stream), program_(program) {}

  void run() const {
    pack();
    std::vector<int> gradients;
    // Each product starts with the rows that were written last, which are still in the cache.
    bool is_reversed = false;
    for (int index = 0; index < program_.step_count(); ++index) {
      const StepKind kind = program_.steps[index].kind;
      if (is_weight_gradient(kind)) gradients.push_back(index);
      if (!reads_weights(kind)) continue;
      PackedProducts products{};
      add(products, row_product(index), 1);
      is_reversed = !is_reversed;
      products.is_reversed = is_reversed;
      kind == StepKind::dense ? multiply<false>(products) : multiply<true>(products);
    }
    constexpr size_t kCapacity = PackedProducts::kCapacity;
    for (size_t first = 0; first < gradients.size(); first += kCapacity) {
      run_weight_gradients({gradients.data() + first, smaller(kCapacity, gradients.size() - first)});
    }
  }

 private:
  static bool reads_weights(StepKind kind) {
    return kind == StepKind::dense || kind == StepKind::dense_input_gradient;
  }

  // Gradients are packed transposed.
  bool is_gradient(int matrix) const {
    return std::ranges::any_of(program_.steps, [&](const Step& step) {
      if (is_weight_gradient(step.kind)) return step.output == matrix;
      return step.kind == StepKind::dense_input_gradient && (step.input == matrix || step.output == matrix);
    });
  }

  PlainMatrix plain(int index) const {
    return {program_.matrix(index).data, program_.matrix(index).stride, program_.member_stride(index)};
  }

  PlainMatrix plain_weights(int64_t offset, int64_t stride) const {
    if (offset == kAbsent) return {};
    return {const_cast<float*>(program_.weights.data) + offset, stride, program_.weight_stride};
  }

  PackedMatrix packed(int index) const {
    if (index == kAbsent || !program_.matrix_copies[index].exists()) return {};
    const Span<uint8_t>& memory = program_.matrix_copies[index].memory;
    const Matrix<float> matrix = program_.matrix(index);
    const int64_t length = is_gradient(index) ? matrix.rows : matrix.cols,
                  members = program_.member_stride(index);
    if (!memory.data) return PackedMatrix::of(reinterpret_cast<uint8_t*>(matrix.data), length, members * 4);
    return PackedMatrix::of(memory.data, length,
                            members ? packed_bytes(program_, matrix.rows, matrix.cols) : 0);
  }

  SignMatrix signs(int index) const {
    return {reinterpret_cast<uint32_t*>(program_.matrix_copies[index].signs.data),
            sign_bytes(program_.rows(), program_.matrix(index).cols) / 4};
  }

  // Each line holds the weights of one column of the step's output.
  PackedMatrix packed_weights(int index) const {
    const Step& step = program_.steps[index];
    const auto [rows, cols] = program_.weight_extent(step);
    return PackedMatrix::of(program_.weight_copies[index].data, program_.matrix(step.input).cols,
                            packed_bytes(program_, rows, cols));
  }

  void pack() const {
    PackLauncher<T> launcher(stream_, program_.members);
    for (int index = 0; index < program_.step_count(); ++index) {
      const Step& step = program_.steps[index];
      if (!reads_weights(step.kind)) continue;
      const auto [rows, cols] = program_.weight_extent(step);
      launcher.add(plain_weights(step.weights, cols), packed_weights(index), rows, cols,
                   step.kind == StepKind::dense);
    }
    for (int index = 0; index < program_.matrix_count() && !program_.is_result(index); ++index) {
      if (!packed(index) || program_.matrix_copies[index].is_ready) continue;
      launcher.add(plain(index), packed(index), program_.rows(), program_.matrix(index).cols,
                   is_gradient(index));
    }
    launcher.flush();
  }

  static PackedProduct product_of(const PackedMatrix& a, const PackedMatrix& b, int64_t rows, int64_t cols,
                                  int64_t depth) {
    const int64_t down = ceil_div(rows, kPackedTile), across = ceil_div(cols, kPackedTile);
    require(down * across <= INT32_MAX && depth / kBlockSize<T> < INT32_MAX, "too large for one launch");
    PackedProduct product{a, b};
    product.rows = rows;
    product.cols = static_cast<int>(cols);
    product.slices = static_cast<int>(ceil_div(depth, kBlockSize<T>));
    product.tiles_down = static_cast<int>(down);
    product.tiles = Divisor::of(down * across);
    product.tiles_across = Divisor::of(across);
    return product;
  }

  PackedProduct row_product(int index) const {
    const Step& step = program_.steps[index];
    PackedProduct product = product_of(packed(step.input), packed_weights(index), program_.rows(),
                                       program_.matrix(step.output).cols, program_.matrix(step.input).cols);
    product.addends[0] = plain_weights(step.bias, 0);
    product.addends[1] = plain(step.addend);
    const bool has_activation_step =
        index + 1 < program_.step_count() && program_.steps[index + 1].kind == StepKind::pointwise;
    const Step& last = program_.steps[index + has_activation_step];
    product.packed_output = packed(last.output);
    if (!program_.matrix_copies[last.output].replaces) product.output = plain(last.output);
    if (step.kind == StepKind::dense) {
      if (has_activation_step) product.saved_output = plain(step.output);
      product.signs = signs(last.output);
      product.activation = last.activation;
    } else if (step.saved_output != kAbsent) {
      product.saved_output = plain(step.saved_output);
      product.packed_saved_output = packed(step.saved_output);
      product.signs = signs(step.saved_output);
      product.activation = step.backward_activation;
    }
    return product;
  }

  static void add(PackedProducts& products, PackedProduct product, int64_t splits) {
    product.slices_per_split = static_cast<int>(ceil_div(product.slices, splits));
    product.first_task = products.tasks;
    require(products.tasks + product.tiles.value * splits <= INT32_MAX, "too large for one launch");
    products.tasks += static_cast<unsigned>(product.tiles.value * splits);
    products.items[products.count++] = product;
  }

  // The number of splits with which the busiest multiprocessor has the least work.
  int64_t best_splits(int64_t tiles, int64_t partial_floats) const {
    // Writing and adding up a tile's partial costs about as much as this many slices.
    constexpr int kSlicesPerPartial = 14;
    const int64_t slices = ceil_div(program_.rows(), kBlockSize<T>);
    const auto cost = [&](int64_t splits) {
      // A block that has a multiprocessor to itself cannot keep it busy.
      const double blocks =
          larger<double>(1.15, ceil_div(tiles * splits * program_.members, stream_.processors()));
      return blocks * (ceil_div(slices, splits) + kSlicesPerPartial);
    };
    int64_t best = 1;
    for (int64_t splits = 2; splits <= program_.splits_that_fit(slices, partial_floats); ++splits) {
      if (cost(splits) < cost(best)) best = splits;
    }
    return ceil_div(slices, ceil_div(slices, best));
  }

  void run_weight_gradients(std::span<const int> indices) const {
    const auto unsplit = [&](const Step& step) {
      const auto [rows, cols] = program_.weight_extent(step);
      return product_of(packed(step.input), packed(step.output), rows, cols, program_.rows());
    };
    const Range range = program_.gradient_range(indices.front(), indices.back() + 1);
    int64_t tiles = 0;
    for (const int index : indices) tiles += unsplit(program_.steps[index]).tiles.value;
    const int64_t splits = best_splits(tiles, partial_size(range));
    const auto partial_at = [&](int64_t offset, int64_t stride) -> PlainMatrix {
      if (offset == kAbsent) return {};
      return {program_.first_partial(range, splits) + (offset - range.begin), stride,
              program_.partial_member_stride(splits)};
    };
    PackedProducts products{};
    for (const int index : indices) {
      const Step& step = program_.steps[index];
      PackedProduct product = unsplit(step);
      product.partial_size = partial_size(range);
      product.output = partial_at(step.weights, product.cols);
      product.bias_gradient = partial_at(step.bias, product.partial_size);
      add(products, product, splits);
    }
    multiply<true>(products);
    reduce_partials(stream_, program_, range, splits);
  }

  template <bool backward>
  void multiply(PackedProducts& products) const {
    products.may_use_wgmma = usable_capability(stream_) >= 90;
    // With members, the grid's second axis would leave blocks with unequal shares.
    const int64_t blocks = program_.members > 1
                               ? products.tasks
                               : smaller<int64_t>(products.tasks, kPackedResident * stream_.processors());
    launch<packed_matmul_kernel<PackedTile<T, backward>>, kPackedWarps * kWarp, kPackedResident>(
        stream_, {blocks, program_.members, kPackedSharedBytes}, PreviousKernel{}, products);
  }

  const Stream& stream_;
  const Program& program_;
};

}  // namespace

void run_packed(const Stream& stream, const Program& program) {
  if (program.precision == Precision::bf16) return PackedLauncher<bf16>(stream, program).run();
  PackedLauncher<float>(stream, program).run();
}

}  // namespace wl::nn
#endif
