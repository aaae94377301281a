// The plan of one launch of the narrow kernel, which takes many rows through dense layers whose hidden widths
// are small. A block keeps all the weights in shared memory, and each warp takes its own rows through every
// layer in registers.
//
// Storing and loading such hidden activations takes longer than computing them. So a backward pass begins by
// computing them again, and keeps them in shared memory for the weight gradients.
#pragma once

#include "mlp_plan.cuh"

namespace wl::nn {

inline constexpr int kMaxNarrowWidth = 64, kMaxNarrowLayers = 6;
inline constexpr int kNarrowWarps = 8, kNarrowWarpRows = 16;
inline constexpr int kNarrowThreads = kNarrowWarps * kWarp, kNarrowRows = kNarrowWarps * kNarrowWarpRows;

// Both layouts take a multiple of eight columns, and avoid bank conflicts in every product that reads them.
WL_HD constexpr PairedTile narrow_weights(int offset, int cols) {
  const int stride = (cols + 15) / 32 * 32 + 16;
  return {offset, stride, (stride + cols) / 16 * 16 + 8};
}

WL_HD constexpr SharedTile narrow_rows(int offset, int cols) {
  return {offset, cols | 8};
}

// In shared memory, all hidden widths are padded to 32 or all to 64, and the others to multiples of eight.
struct NarrowLayer {
  MlpMatrix weights;
  const float* bias;
  MlpMatrix gradient;  // the first split-K partial, if the weights' gradient is wanted
  float* bias_gradient;
  PairedTile shared_weights;
  int shared_bias;
  int shared_output;  // in a backward pass; the output's gradient later takes its place
  int inputs, outputs;
  Activation activation;
};

struct NarrowPlan {
  int rows, hidden_layers;
  int weight_floats;  // shared memory starts with the weights of all layers
  int64_t partial_size;
  MlpSource input, output_gradient;
  MlpMatrix output, input_gradient;
  NarrowLayer last, layers[kMaxNarrowLayers - 1];
};

}  // namespace wl::nn
