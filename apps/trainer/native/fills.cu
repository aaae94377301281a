#include <warpline/parallel.h>

#include "fills.h"

namespace trainer {

void compute_fills(const wl::Stream& stream, const ComputeFills& arguments) {
  wl::parallel_for(stream, arguments.times.size, LocateFill{arguments});
  wl::parallel_for(stream, arguments.times.size, PriceFill{arguments});
}

}  // namespace trainer
