// Element-wise work, written once for both back ends: every coordinate takes a random step.
#pragma once

#include <warpline/philox.h>
#include <warpline/stream.h>

struct Wander {
  wl::Matrix<float> positions;
  wl::Scalar<float> step_size;
  wl::RandomState counter;
  WL_FIELDS(positions, step_size, counter)

  WL_HD void operator()(int64_t index, const wl::Faults& faults) const {
    const float step = step_size.value();
    if (!wl::is_finite(step)) return faults.raise(wl::Fault::not_finite);
    positions.data[positions.offset(index)] += counter.draws().uniform(index) < 0.5f ? -step : step;
  }

  // The count of calls is on the device, so each launch of a graph takes new steps.
  WL_HD void finish() const {
    if (wl::is_finite(step_size.value())) counter.advance();
  }
};

void wander(const wl::Stream& stream, const Wander& arguments);
