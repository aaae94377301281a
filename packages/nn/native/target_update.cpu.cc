#include "target_update.h"

namespace wl::nn {

WL_VECTORIZED void move_target(float* __restrict__ target, const float* live, int64_t count, float rate) {
  for (int64_t index = 0; index < count; ++index)
    target[index] = polyak_update(target[index], live[index], rate);
}

void update_target_on_cpu(const Stream& stream, const TargetUpdate& update, bool* moved_target) {
  update.steps[0] = next_count(update.steps[0]);
  const float rate = update.target.rate_at(update.steps[0]);
  *moved_target = rate > 0;
  if (rate == 0) return;
  stream.on_ranges(update.size(), 32768, [&](int64_t begin, int64_t end) {
    move_target(update.target.weights.data + begin, update.live.data + begin, end - begin, rate);
  });
}

}  // namespace wl::nn
