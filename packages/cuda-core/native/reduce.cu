#include <warpline/parallel.h>

#include "elementwise.h"
#include "reduce.h"

namespace wl {
namespace {

// Integers fold in 128 bits and floats in f64, so no sum of a tensor that fits in memory overflows.
template <class Value>
struct Fold : Reduce {
  static constexpr bool kExact = !std::is_same_v<Value, double>;

  WL_HD Value identity() const {
    if (reduction != Reduction::max) return 0;
    if constexpr (kExact) {
      return INT64_MIN;
    } else {
      return -kInfinity;
    }
  }

  WL_HD Value operator()(int64_t index) const {
    const int64_t offset = source.offset(index);
    if constexpr (kExact) {
      if (source.dtype == WL_U64) return load_as<uint64_t>(source.data, WL_U64, offset);
      return load_as<int64_t>(source.data, source.dtype, offset);
    } else {
      return load_as<double>(source.data, source.dtype, offset);
    }
  }

  WL_HD Value combine(Value a, Value b) const {
    if (reduction != Reduction::max) return a + b;
    if constexpr (kExact) {
      return larger(a, b);
    } else {
      return greater_of(a, b);
    }
  }

  WL_HD void finish(Value value) const {
    if constexpr (kExact) {
      if (reduction != Reduction::mean && value >= INT64_MIN && value <= UINT64_MAX) {
        return value < 0 ? store(static_cast<int64_t>(value)) : store(static_cast<uint64_t>(value));
      }
    }
    store(static_cast<double>(value) / static_cast<double>(reduction == Reduction::mean ? source.size() : 1));
  }

  template <class T>
  WL_HD void store(T value) const {
    store_as(result.data, result.dtype, 0, value);
  }
};

}  // namespace

void reduce(const Stream& stream, const Reduce& arguments) {
  const wl_dtype dtype = arguments.source.dtype;
  if (dtype == WL_F32 || dtype == WL_F64 || dtype == WL_BF16 || dtype == WL_F16) {
    parallel_reduce(stream, arguments.source.size(), Fold<double>{arguments});
  } else {
    parallel_reduce(stream, arguments.source.size(), Fold<__int128>{arguments});
  }
}

}  // namespace wl
