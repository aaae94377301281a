// A value that is annealed over a number of steps, such as a learning rate or prioritized replay's beta.
#pragma once

#include "config.h"

namespace wl {

// Moves from `from` to `to` in `steps` steps, and then stays at `to`.
template <class Real>
struct Ramp {
  Real from, to;
  uint64_t steps;
  WL_FIELDS(from, to, steps)

  // The value after `done` steps. `curve` maps the progress, from 0 to 1, to the fraction of the way covered.
  template <class Curve>
  WL_HD Real at(uint64_t done, const Curve& curve) const {
    if (done >= steps) return to;
    return from + (to - from) * curve(static_cast<Real>(done) / static_cast<Real>(steps));
  }

  // The same, along a straight line.
  WL_HD Real at(uint64_t done) const {
    return at(done, [](Real progress) { return progress; });
  }
};

}  // namespace wl
