// How a kernel reports a bad value that only the device can see.
#pragma once

#include "abi.h"
#include "config.h"

namespace wl {

enum class Fault : uint32_t {
  index_out_of_range,
  not_finite,
  negative,
  nothing_to_draw,
  label_out_of_range,
  gradient_not_finite,
  value_out_of_range,
  target_is_nan,
  storage_overflow,
  td_error_not_finite,
  integer_overflow,
  loop_limit,
  function_threw,
};

// A fault's key, from the high bits down: its group (a call, or a whole fork), the task's position in the
// group, the operation's name, the element and the cause. The first group to fault keeps the record, and
// within it the smallest key wins, so timing never chooses.
namespace fault_key {
inline constexpr uint64_t kNone = ~uint64_t{0};
inline constexpr int kGroupShift = 50, kPositionShift = 42, kNameShift = 32, kElementShift = 4;
inline constexpr uint64_t kGroups = (1 << 14) - 1, kPositions = 1 << 8, kNames = 1 << 10, kCauses = 1 << 4;
inline constexpr int64_t kNoElement = (1 << 28) - 1;
}  // namespace fault_key

struct Faults : wl_faults {
  // The caller must then skip the bad element: a fault changes no state.
  WL_HD void raise(Fault cause, int64_t element = fault_key::kNoElement) const {
    const uint64_t shown = smaller<uint64_t>(element, fault_key::kNoElement);
    const uint64_t key = site | shown << fault_key::kElementShift | static_cast<uint64_t>(cause);
    uint64_t seen = fault_key::kNone;
    while (!replace(seen, key)) {
      if (seen <= key || seen >> fault_key::kGroupShift != key >> fault_key::kGroupShift) return;
    }
    *static_cast<volatile uint32_t*>(raised) = 1;
  }

 private:
  WL_HD bool replace(uint64_t& seen, uint64_t key) const {
#ifdef WL_DEVICE_PASS
    const uint64_t expected = seen;
    seen = atomicCAS(reinterpret_cast<unsigned long long*>(earliest), expected, key);
    return seen == expected;
#else
    return __atomic_compare_exchange_n(earliest, &seen, key, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
#endif
  }
};

}  // namespace wl
