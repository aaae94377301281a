#include <warpline/parallel.h>

#include "target_update.h"

void wl::nn::update_target(const Stream& stream, const TargetUpdate& update) {
  parallel_for(stream, update.live.size, update);
}
