// Dropout (Srivastava and others, 2014). The backward pass is the same operation on the gradient, with the
// same draws.
#pragma once

#include <warpline/philox.h>
#include <warpline/stream.h>

#include "members.h"

namespace wl::nn {

// One call's masks depend on a member's key, the layer's position, the number of the call and the element's
// index in row-major order. Each draw serves four elements.
struct Dropout {
  MemberMatrix<const float> input;
  MemberMatrix<float> output;
  Span<const uint64_t> keys;  // one per member
  uint32_t layer;
  double rate;
  // The forward pass takes its number from `calls`, which it advances, and leaves it in `saved_call`. The
  // backward pass has no `calls`, and repeats the saved one.
  Optional<Span<uint64_t>> calls;
  Span<uint64_t> saved_call;
  WL_FIELDS(input, output, keys, layer, rate, calls, saved_call)

  void check() const {
    input.check(keys.size, input.layout.rows, input.layout.cols);
    output.check(keys.size, input.layout.rows, input.layout.cols);
    require(input.layout.cols <= 1 << 24, "a layer has at most 2^24 outputs");
    require(rate >= 0 && rate < 1, "rate must be at least 0 and below 1");
    require(saved_call.size == 1 && (!calls || calls.size == 1), "a call count must have one element");
  }

  WL_HD uint64_t call() const { return calls ? calls[0] : saved_call[0]; }
  WL_HD void advance(uint64_t call) const {
    saved_call[0] = call;
    calls[0] = call + 1;
  }
  WL_HD Draws draws(int64_t member, uint64_t call) const {
    return {keys[member] + layer * 0x9e3779b97f4a7c15u, call};
  }
};

// Keeps an element if its 32 random bits reach the threshold.
struct DropoutMask {
  uint32_t threshold;
  float scale;

  static DropoutMask of(double rate) {
    return {static_cast<uint32_t>(rate * 0x1p32), static_cast<float>(1 / (1 - rate))};
  }

  // A product, so that a dropped NaN is still noticed.
  WL_HD float apply(float value, uint32_t bits) const { return value * (bits >= threshold ? scale : 0); }
};

void dropout(const Stream& stream, const Dropout& arguments);
void dropout_on_cpu(const Stream& stream, const Dropout& arguments);

}  // namespace wl::nn
