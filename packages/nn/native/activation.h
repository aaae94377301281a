// Activation functions. Each derivative is computed from the function's output, so the backward pass does not
// need the pre-activation values.
#pragma once

#include <warpline/numeric.h>

#include <array>
#include <cmath>

namespace wl::nn {

enum class Activation : uint8_t { none, relu, leaky_relu, tanh, sigmoid };

constexpr auto names_of(Activation) {
  return std::array{"none", "relu", "leakyRelu", "tanh", "sigmoid"};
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
  WL_HD float operator()(float x) const { return tanhf(x); }
  WL_HD float backward(float output, float gradient) const { return gradient * (1 - output * output); }
};

struct Sigmoid {
  WL_HD float operator()(float x) const {
#ifdef WL_DEVICE_PASS
    return __fdividef(1, 1 + expf(-x));
#else
    return 1 / (1 + expf(-x));
#endif
  }
  WL_HD float backward(float output, float gradient) const {
    return gradient * output * (1 - output);
  }
};

// Calls work(function) unless the activation is `none`. This keeps the dispatch outside the caller's loop.
template <class Work>
WL_HD void with_activation(Activation activation, const Work& work) {
  if (activation == Activation::none) return;
  if (activation == Activation::relu) return work(Relu{});
  if (activation == Activation::leaky_relu) return work(LeakyRelu{});
  if (activation == Activation::tanh) return work(Tanh{});
  work(Sigmoid{});
}

}  // namespace wl::nn
