#include <warpline/parallel.h>

#include "target_update.h"

namespace wl::nn {
namespace {

constexpr int kCopiesPerLaunch = 8;

// Index i copies element i of every tensor that has one.
struct CopyState {
  List<StateCopy, kCopiesPerLaunch> copies;
  const bool* is_due;

  WL_HD void operator()(int64_t index) const {
    if (!*is_due) return;
    for (const auto& [source, target] : copies) {
      if (index >= source.size()) continue;
      const int bytes = dtype_bytes(source.dtype);
      memcpy(target.data + target.offset(index) * bytes, source.data + source.offset(index) * bytes, bytes);
    }
  }
};

struct UpdateAndCount : TargetUpdate {
  bool* moved_target;

  WL_HD void finish() const {
    steps[0] = next_count(steps[0]);
    *moved_target = target.rate_at(steps[0]) > 0;
  }
};

}  // namespace

void copy_layer_state(const Stream& stream, const std::vector<StateCopy>& copies, const bool* is_due) {
  for (size_t next = 0; next < copies.size();) {
    CopyState work{{}, is_due};
    int64_t longest = 0;
    for (; next < copies.size() && work.copies.size < kCopiesPerLaunch; ++next) {
      work.copies.items[work.copies.size++] = copies[next];
      longest = larger(longest, copies[next].source.size());
    }
    parallel_for(stream, longest, work);
  }
}

void update_target(const Stream& stream, const TargetStep& step) {
  bool* moved_target = stream.scratch<bool>(1);
  parallel_for(stream, step.update.live.size, UpdateAndCount{step.update, moved_target});
  copy_layer_state(stream, step.layer_state, moved_target);
}

}  // namespace wl::nn
