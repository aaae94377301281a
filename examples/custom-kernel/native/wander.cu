#include <warpline/parallel.h>

#include "wander.h"

void wander(const wl::Stream& stream, const Wander& arguments) {
  wl::parallel_for(stream, arguments.positions.size(), arguments);
}
