#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl::nn {

// Adds one backward pass's gradients to those of earlier ones.
struct Accumulate {
  Span<const float> terms;
  Span<float> sums;
  WL_FIELDS(terms, sums)

  void check() const { require(terms.size == sums.size, "there must be one term per sum"); }
  WL_HD void operator()(int64_t index) const { sums[index] += terms[index]; }
};

void accumulate(const Stream& stream, const Accumulate& arguments);

}  // namespace wl::nn
