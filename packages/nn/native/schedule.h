// A number that changes with a count kept on the device.
#pragma once

#include <warpline/views.h>

#include <cmath>

namespace wl::nn {

struct Schedule {
  Scalar<float> from;
  float to;
  uint32_t steps, warmup;  // no steps: it stays at `from`
  bool cosine;
  WL_FIELDS(from, to, steps, warmup, cosine)

  // Its value when `done` steps have been taken.
  WL_HD float at(uint64_t done) const {
    const float start = from.value();
    if (done < warmup) return start * static_cast<float>(done + 1) / static_cast<float>(warmup);
    if (steps == 0) return start;
    if (done - warmup >= steps) return to;
    const float progress = static_cast<float>(done - warmup) / static_cast<float>(steps);
    return start + (to - start) * (cosine ? 0.5f - 0.5f * cosf(3.14159265f * progress) : progress);
  }
};

}  // namespace wl::nn
