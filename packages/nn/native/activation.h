// Activation functions. Most derivatives are computed from the function's output, so the backward pass does
// not need the pre-activation values. Those of GELU and SiLU are computed from the function's input.
#pragma once

#include <array>

#include "activation_math.h"

namespace wl::nn {

enum class Activation : uint8_t { none, relu, leaky_relu, tanh, sigmoid, gelu, silu, approximate_tanh };

constexpr auto names_of(Activation) {
  return std::array{"none", "relu", "leakyRelu", "tanh", "sigmoid", "gelu", "silu", "approximateTanh"};
}

// Each function propagates NaN, so that a diverged network is noticed. backward() turns the gradient of the
// output into the gradient of the input.
struct Relu {
  WL_HD float operator()(float x) const { return x < 0 ? 0 : x; }
  WL_HD float backward(float output, float gradient) const { return output > 0 ? gradient : 0; }
};

struct LeakyRelu {
  static constexpr float kLeak = 0.01f;

  WL_HD float operator()(float x) const { return x < 0 ? kLeak * x : x; }
  WL_HD float backward(float output, float gradient) const {
    return output > 0 ? gradient : kLeak * gradient;
  }
};

struct Tanh {
  WL_HD float operator()(float x) const { return math::tanh(x); }
  WL_HD float backward(float output, float gradient) const { return gradient * (1 - output * output); }
};

struct Sigmoid {
  WL_HD float operator()(float x) const { return math::sigmoid(x); }
  WL_HD float backward(float output, float gradient) const { return gradient * output * (1 - output); }
};

struct Gelu {
  WL_HD float operator()(float x) const { return x * math::normal_cdf(x); }
  WL_HD float backward(float input, float gradient) const {
    return gradient * (math::normal_cdf(input) + input * 0.39894228f * math::exp(-0.5f * input * input));
  }
};

struct Silu {
  WL_HD float operator()(float x) const { return x * Sigmoid{}(x); }
  WL_HD float backward(float input, float gradient) const {
    const float sigmoid = Sigmoid{}(input);
    return gradient * sigmoid * (1 + input * (1 - sigmoid));
  }
};

// For layers whose products are rounded anyway: one instruction, with a relative error below 2^-11.
struct ApproximateTanh : Tanh {
#if __CUDA_ARCH__ >= 800
  WL_DEVICE float operator()(float x) const {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
};

// Calls work(function) unless the activation is `none`. This keeps the dispatch outside the caller's loop.
template <class Work>
WL_HD void with_activation(Activation activation, const Work& work) {
  if (activation == Activation::none) return;
  if (activation == Activation::relu) return work(Relu{});
  if (activation == Activation::approximate_tanh) return work(ApproximateTanh{});
  if (activation == Activation::leaky_relu) return work(LeakyRelu{});
  if (activation == Activation::tanh) return work(Tanh{});
  if (activation == Activation::sigmoid) return work(Sigmoid{});
  if (activation == Activation::gelu) return work(Gelu{});
  work(Silu{});
}

}  // namespace wl::nn
