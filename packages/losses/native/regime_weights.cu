#include <warpline/parallel.h>

#include "regime_weights.h"

namespace wl::losses {

void regime_weights(const Stream& stream, const RegimeWeights& arguments) {
  parallel_for(stream, arguments.output.size, arguments);
}

}  // namespace wl::losses
