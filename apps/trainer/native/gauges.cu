#include <warpline/parallel.h>

#include "gauges.h"

namespace trainer {

void gauge_health(const wl::Stream& stream, const GaugeHealth& arguments) {
  wl::parallel_reduce(stream, arguments.gaps.size, arguments);
}

void record_gauges(const wl::Stream& stream, const RecordGauges& arguments) {
  wl::parallel_for(stream, arguments.gauges.size, arguments);
}

}  // namespace trainer
