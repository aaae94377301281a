#include <warpline/parallel.h>

#include "accumulate.h"

void wl::nn::accumulate(const Stream& stream, const Accumulate& arguments) {
  parallel_for(stream, arguments.sums.size, arguments);
}
