// Activations. Each one's slope follows from its output, so a backward pass needs no other copy.
#pragma once

#include <warpline/numeric.h>

#include <array>
#include <cmath>

namespace wl::nn {

enum class Activation : uint8_t { none, relu, leaky_relu, tanh, sigmoid };

constexpr auto names_of(Activation) {
  return std::array{"none", "relu", "leakyRelu", "tanh", "sigmoid"};
}

inline constexpr float kLeak = 0.01f;

// NaN stays NaN, so that a diverged network is seen.
WL_HD void activate(Activation activation, float* values, int64_t count) {
  if (activation == Activation::none) return;
  if (activation == Activation::relu) {
    for (int64_t i = 0; i < count; ++i) values[i] = values[i] < 0 ? 0 : values[i];
  } else if (activation == Activation::leaky_relu) {
    for (int64_t i = 0; i < count; ++i) values[i] = values[i] < 0 ? kLeak * values[i] : values[i];
  } else if (activation == Activation::tanh) {
    for (int64_t i = 0; i < count; ++i) values[i] = tanhf(values[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) values[i] = 1 / (1 + expf(-values[i]));
  }
}

// Turns gradients of an activation's outputs into gradients of its inputs.
WL_HD void apply_slope(Activation activation, const float* outputs, float* gradients, int64_t count) {
  if (activation == Activation::relu) {
    for (int64_t i = 0; i < count; ++i) gradients[i] = outputs[i] > 0 ? gradients[i] : 0;
  } else if (activation == Activation::leaky_relu) {
    for (int64_t i = 0; i < count; ++i) gradients[i] *= outputs[i] > 0 ? 1 : kLeak;
  } else if (activation == Activation::tanh) {
    for (int64_t i = 0; i < count; ++i) gradients[i] *= 1 - outputs[i] * outputs[i];
  } else if (activation == Activation::sigmoid) {
    for (int64_t i = 0; i < count; ++i) gradients[i] *= outputs[i] * (1 - outputs[i]);
  }
}

}  // namespace wl::nn
