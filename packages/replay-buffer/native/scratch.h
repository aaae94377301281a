// Temporary memory for the operations that take several kernels.
#pragma once

#include <warpline/stream.h>

namespace replay {

// A place for the result of a parallel_reduce, which later kernels of the same operation read. It is at the
// end of the stream's scratch memory, because the reduction uses the start.
template <class T>
T* reduction_result(const wl::Stream& stream) {
  constexpr int64_t kCapacity = wl::Stream::scratch_capacity<T>();
  return stream.scratch<T>(kCapacity) + kCapacity - 1;
}

}  // namespace replay
