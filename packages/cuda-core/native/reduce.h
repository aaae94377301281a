// Sum, mean, min, max and variance, of a whole tensor or along an axis.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

#include <array>

namespace wl {

enum class Reduction { sum, mean, min, max, variance };

constexpr auto names_of(Reduction) {
  return std::array{"sum", "mean", "min", "max", "variance"};
}

// The source is read as [outer, length, inner], and the result as [outer, inner]. The `length` elements that
// give one result are its slice.
struct Reduce {
  AnyInput source;
  AnyOutput result;
  Optional<AnyOutput> mean;
  Reduction reduction;
  int64_t length, inner;
  double correction;
  WL_FIELDS(source, result, mean, reduction, length, inner, correction)

  void check() const {
    require(!mean || mean.size() == result.size(), "mean must have the shape of result");
    require(length >= 0 && __int128{length} * result.size() == source.size(), "result does not fit source");
    if (result.size() == 0) return;
    require(length > 0 || reduction == Reduction::sum, "source must not be empty");
    require(reduction != Reduction::variance || length > correction,
            "needs more elements than the correction. For the variance of one element, pass correction: 0");
    const bool keeps_rows = length == 0 || (inner == 1 ? length : inner) % source.cols == 0;
    require(inner > 0 && result.size() % inner == 0 && keeps_rows, "the axis does not fit source");
  }
};

void reduce(const Stream& stream, const Reduce& arguments);
void reduce_on_cpu(const Stream& stream, const Reduce& arguments);

}  // namespace wl
