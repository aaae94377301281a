#include <warpline/parallel.h>

#include "labels.h"

namespace trainer {

void compute_labels(const wl::Stream& stream, const ComputeLabels& arguments) {
  wl::parallel_for(stream, arguments.sigmas.size, arguments, 4096);
}

}  // namespace trainer
