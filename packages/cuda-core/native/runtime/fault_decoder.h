// Gives tasks their part of a fault key, and turns a key back into words.
#pragma once

#include <warpline/faults.h>

#include <algorithm>
#include <mutex>
#include <string>
#include <vector>

namespace wl {

class FaultDecoder {
 public:
  void begin_group() {
    group_ = (group_ + 1) % fault_key::kGroups;
    position_ = 0;
  }

  uint64_t next_site(const char* name) {
    using namespace fault_key;
    const std::lock_guard lock(mutex_);
    const uint64_t id = std::find(names_.begin(), names_.end(), name) - names_.begin();
    if (id == names_.size()) names_.push_back(name);
    return group_ << kGroupShift | smaller(position_++, kPositions - 1) << kPositionShift |
           smaller(id, kNames - 1) << kNameShift;
  }

  std::string describe(uint64_t key) {
    using namespace fault_key;
    const std::lock_guard lock(mutex_);
    const uint64_t id = (key >> kNameShift) % kNames;
    const int64_t element = (key >> kElementShift) & kNoElement;
    const auto cause = static_cast<Fault>(key % kCauses);
    return std::string(id < kNames - 1 ? names_.at(id) : "an operation") + ": " + describe(cause) +
           (element == kNoElement ? "" : " (" + unit_of(cause) + " " + std::to_string(element) + ")");
  }

 private:
  // What the number in a fault counts.
  static std::string unit_of(Fault cause) {
    if (cause == Fault::td_error_not_finite) return "slot";
    return cause == Fault::storage_overflow ? "row" : "element";
  }

  static const char* describe(Fault cause) {
    switch (cause) {
      case Fault::index_out_of_range:
        return "an index is out of range";
      case Fault::not_finite:
        return "a value is NaN or infinite";
      case Fault::negative:
        return "a value is negative";
      case Fault::nothing_to_draw:
        return "there is nothing to draw from";
      case Fault::label_out_of_range:
        return "a label is out of range";
      case Fault::gradient_not_finite:
        return "a gradient is NaN or infinite, so no weight was changed";
      case Fault::target_is_nan:
        return "a target is NaN, and maskNaN is not set";
      case Fault::storage_overflow:
        return "a value is too large for its field's 16-bit storage, and was clamped";
      case Fault::td_error_not_finite:
        return "a TD error is NaN or infinite";
      case Fault::integer_overflow:
        return "an integer is too large for 64 bits or for its tensor, or is NaN. "
               "To compute with floats instead, divide an operand by 1";
      case Fault::loop_limit:
        return "the loops of one row ran past their limit";
      case Fault::function_threw:
        return "the function threw an error, or used a value that was undefined";
      case Fault::value_out_of_range:
        break;
    }
    return "a value is out of range";
  }

  std::mutex mutex_;
  std::vector<const char*> names_;
  uint64_t group_ = 0, position_ = 0;
};

}  // namespace wl
