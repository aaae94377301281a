// The narrow kernel, which executes a NarrowPlan. Most instructions run only once per warp, so their number
// decides its speed, and the hidden width is a template parameter.
#pragma once

#include <warpline/launch.cuh>

#include "narrow_gradients.cuh"

namespace wl::nn {

template <int width>
class NarrowBlock {
 public:
  // The shuffle tells nvcc that the warp index is uniform.
  WL_DEVICE explicit NarrowBlock(const NarrowPlan& plan)
      : plan_(plan), warp_(__shfl_sync(kAllLanes, warp_index(), 0)), rows_(warp_) {}

  WL_DEVICE void forward() {
    start_source(plan_.input, first_row());
    load_weights();
    for (int top = first_row();;) {
      const int next = top + row_step();
      multiply_input();
      __syncwarp();
      if (next < plan_.rows) start_source(plan_.input, next);
      run_hidden_layers<false>();
      rows_.template multiply_into<false>(plan_.last, plan_.output, top, plan_.rows);
      if ((top = next) >= plan_.rows) return;
      await_sources();
    }
  }

  // Rows past the end of the batch load as zeros, so they add nothing to the gradients.
  WL_DEVICE void backward() {
    start_sources(first_row());
    load_weights();
    for (int top = first_row();;) {
      if (plan_.last.activation != Activation::none) differentiate_output(top);
      multiply_input();
      run_hidden_layers<true>();
      propagate(top != first_row());
      if (plan_.input_gradient.data)
        rows_.template multiply_into<true>(plan_.layers[0], plan_.input_gradient, top, plan_.rows);
      if ((top += row_step()) >= plan_.rows) return;
      __syncthreads();
      start_sources(top);
      await_sources();
    }
  }

 private:
  WL_DEVICE int first_row() const { return blockIdx.x * kNarrowRows; }
  WL_DEVICE int row_step() const { return gridDim.x * kNarrowRows; }

  WL_DEVICE void multiply_input() {
    rows_.template multiply_tile<false>(plan_.input.tile, plan_.input.matrix.cols, plan_.layers[0]);
  }

  template <bool stores>
  WL_DEVICE void run_hidden_layers() {
    WL_NO_UNROLL
    for (int index = 0;;) {
      rows_.activate(plan_.layers[index]);
      if (stores) rows_.store(plan_.layers[index]);
      if (++index == plan_.hidden_layers) return;
      rows_.template multiply<false>(plan_.layers[index]);
    }
  }

  // Ends with the gradient of the first layer's sums in rows_.
  WL_DEVICE void propagate(bool adds) {
    const NarrowLayer* layer = plan_.layers + plan_.hidden_layers - 1;
    __syncthreads();
    add_gradient<LayerPlace::last>(plan_.last, layer->shared_output, plan_.output_gradient.tile, adds);
    rows_.template multiply_tile<true>(plan_.output_gradient.tile, plan_.last.outputs, plan_.last);
    WL_NO_UNROLL
    for (int index = plan_.hidden_layers - 1;; --index) {
      layer = plan_.layers + index;
      rows_.differentiate(*layer);
      // Other warps may still be reading the layer's output.
      __syncthreads();
      rows_.store(*layer);
      __syncthreads();
      if (index == 0) break;
      add_gradient<LayerPlace::middle>(*layer, plan_.layers[index - 1].shared_output,
                                       narrow_rows(layer->shared_output, width), adds);
      rows_.template multiply<true>(*layer);
    }
    add_gradient<LayerPlace::first>(plan_.layers[0], plan_.layers[0].shared_output, plan_.input.tile, adds);
  }

  template <LayerPlace place>
  WL_DEVICE void add_gradient(const NarrowLayer& layer, int hidden, const SharedTile& other,
                              bool adds) const {
    if (layer.gradient.data)
      NarrowGradient<width, place>::run(layer, hidden, other, warp_, blockIdx.x * plan_.partial_size, adds);
  }

  WL_DEVICE void differentiate_output(int top) const {
    const int row = warp_ * kNarrowWarpRows + lane_index() / 2;
    WL_NO_UNROLL
    for (int col = lane_index() % 2; col < plan_.last.outputs && top + row < plan_.rows; col += 2) {
      float& gradient = *plan_.output_gradient.tile.at(row, col);
      with_activation(plan_.last.activation, [&](auto function) {
        gradient = function.backward(*plan_.output.at(top + row, col), gradient);
      });
    }
    __syncwarp();
  }

  // Starts to copy `rows` rows from `top` on, in whole strips of columns. What lies past the matrix's last
  // column, or from row `end` on, becomes zero.
  template <int threads, int strip>
  WL_DEVICE static void start_strips(const MlpMatrix& matrix, int top, int rows, int cols, int end,
                                     const PairedTile& tile) {
    const auto start_by = [&]<int floats>() {
      constexpr int kLanes = strip / floats, kRowStep = threads / kLanes;
      const int first_row = threadIdx.x % threads / kLanes, first_col = threadIdx.x % kLanes * floats;
      WL_NO_UNROLL
      for (int left = 0; left < cols; left += strip) {
        const int col = left + first_col, valid_rows = col < matrix.cols ? end - top : 0;
        const float* source = matrix.at(top + first_row, col);
        float* destination = ptx::dynamic_shared<float>() + tile.offset_of(first_row, col);
        for (int done = 0; done < rows; done += kRowStep) {
          if (first_row + done < rows)
            ptx::copy_async<4 * floats>(destination, source, first_row + done < valid_rows);
          source += kRowStep * matrix.stride;
          destination += kRowStep / 2 * tile.pair_stride;
        }
      }
    };
    matrix.aligned ? start_by.template operator()<4>() : start_by.template operator()<1>();
  }

  // Each warp loads its own rows.
  WL_DEVICE void start_source(const MlpSource& source, int top) const {
    const int row = warp_ * kNarrowWarpRows, stride = source.tile.stride;
    start_strips<kWarp, 8>(source.matrix, top + row, kNarrowWarpRows, source.matrix.cols, plan_.rows,
                           {source.tile.offset + row * stride, stride, 2 * stride});
  }

  WL_DEVICE void start_sources(int top) const {
    start_source(plan_.input, top);
    start_source(plan_.output_gradient, top);
  }

  WL_DEVICE void await_sources() const {
    ptx::commit_copies();
    ptx::await_copies();
    __syncwarp();
  }

  template <int threads, int strip>
  WL_DEVICE static void start_layer(const NarrowLayer& layer, int rows, int cols) {
    static_assert(threads >= kMaxNarrowWidth);
    start_strips<threads, strip>(layer.weights, 0, rows, cols, layer.inputs, layer.shared_weights);
    if (const int col = threadIdx.x % threads; col < cols) {
      const float* bias =
          (layer.bias ? layer.bias : layer.weights.data) + blockIdx.y * layer.weights.member_stride;
      ptx::copy_async<4>(ptx::dynamic_shared<float>() + layer.shared_bias + col, bias + col,
                         layer.bias && col < layer.outputs);
    }
  }

  // Setting a copy up takes longer than starting it, so the layers are dealt out among the warps. The weights
  // are then rounded, so that no product has to.
  WL_DEVICE void load_weights() const {
    if (warp_ < kNarrowWarps / 2) {
      WL_NO_UNROLL
      for (int index = 1; index < plan_.hidden_layers; ++index)
        start_layer<kNarrowThreads / 2, width>(plan_.layers[index], width, width);
    } else if (warp_ < kNarrowWarps * 3 / 4) {
      start_layer<kNarrowThreads / 4, 32>(plan_.layers[0], padded_depth(plan_.layers[0].inputs), width);
    } else {
      start_layer<kNarrowThreads / 4, 8>(plan_.last, width, padded_depth(plan_.last.outputs));
    }
    await_sources();
    __syncthreads();
    constexpr Vec4 kScale{{kTf32Scale, kTf32Scale, kTf32Scale, kTf32Scale}};
    float* const weights = ptx::dynamic_shared<float>();
    for (int at = 4 * threadIdx.x; at < plan_.weight_floats; at += 4 * kNarrowThreads)
      store_vec4(weights + at, load_vec4(weights + at) * kScale);
    __syncthreads();
  }

  const NarrowPlan& plan_;
  const int warp_;
  NarrowRows<width> rows_;
};

template <int width, bool backward>
WL_DEVICE void narrow_kernel(const PreviousKernel& previous, const NarrowPlan& plan) {
  NarrowBlock<width> block(plan);
  previous.wait(plan);
  if constexpr (backward) {
    block.backward();
  } else {
    block.forward();
  }
}

}  // namespace wl::nn
