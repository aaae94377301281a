#include <warpline/parallel.h>

#include "moments.h"

namespace trainer {

void measure_moments(const wl::Stream& stream, const MeasureMoments& arguments) {
  wl::parallel_for(stream, arguments.means.size(), arguments, 64);
}

}  // namespace trainer
