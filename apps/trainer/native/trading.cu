#include <warpline/parallel.h>

#include "trading.h"

namespace trainer {

void observe(const wl::Stream& stream, const Observe& arguments) {
  wl::parallel_for(stream, arguments.states.size(), arguments);
}

void observe_all(const wl::Stream& stream, const ObserveAll& arguments) {
  wl::parallel_for(stream, arguments.states.size(), arguments);
}

void environment_step(const wl::Stream& stream, const EnvironmentStep& arguments) {
  wl::parallel_for(stream, arguments.next_states.size(), arguments);
}

}  // namespace trainer
