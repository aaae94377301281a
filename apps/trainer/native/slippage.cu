#include <warpline/parallel.h>

#include "slippage.h"

namespace trainer {

void measure_slippage(const wl::Stream& stream, const MeasureSlippage& arguments) {
  wl::parallel_for(stream, arguments.chunk.count(), arguments, 4096);
}

}  // namespace trainer
