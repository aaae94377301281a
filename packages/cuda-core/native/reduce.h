// Sum, mean and max of a whole tensor.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

#include <array>

namespace wl {

enum class Reduction { sum, mean, max };

constexpr auto names_of(Reduction) {
  return std::array{"sum", "mean", "max"};
}

struct Reduce {
  AnyInput source;
  AnyOutput result;
  Reduction reduction;
  WL_FIELDS(source, result, reduction)

  void check() const {
    require(result.size() == 1, "result must have one element");
    require(source.size() > 0 || reduction == Reduction::sum, "source must not be empty");
  }
};

void reduce(const Stream& stream, const Reduce& arguments);

}  // namespace wl
