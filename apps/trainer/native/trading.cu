#include <warpline/parallel.h>

#include "trading.h"

namespace trainer {

void observe(const wl::Stream& stream, const Observe& arguments) {
  wl::parallel_for(stream, arguments.states.size(), arguments);
}

void observe_all(const wl::Stream& stream, const ObserveAll& arguments) {
  wl::parallel_for(stream, arguments.states.size(), arguments);
}

void settle(const wl::Stream& stream, const Settle& arguments) {
  wl::parallel_for(stream, arguments.next_states.size(), arguments);
}

}  // namespace trainer
