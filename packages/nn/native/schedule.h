// A learning-rate or epsilon schedule, which is evaluated on the device from a step counter.
#pragma once

#include <warpline/ramp.h>

#include <cmath>

#include "members.h"

namespace wl::nn {

WL_HD float half_turn_cosine(float fraction) {
#ifdef WL_DEVICE_PASS
  // cosf would bring in a long path for large angles, with a stack frame.
  return cospif(fraction);
#else
  return cosf(3.14159265f * fraction);
#endif
}

struct Schedule {
  MemberScalar from, to;
  uint32_t steps, warmup;  // if steps is 0, the value stays at `from`
  bool cosine;
  WL_FIELDS(from, to, steps, warmup, cosine)

  void check(int64_t members) const {
    from.check(members);
    to.check(members);
  }

  // The value after `done` steps.
  WL_HD float at(uint64_t done, int64_t member = 0) const {
    const float start = from.of(member);
    if (done < warmup) return start * static_cast<float>(done + 1) / static_cast<float>(warmup);
    if (steps == 0) return start;
    return Ramp<float>{start, to.of(member), steps}.at(done - warmup, [this](float progress) {
      return cosine ? 0.5f - 0.5f * half_turn_cosine(progress) : progress;
    });
  }
};

}  // namespace wl::nn
