// Where a launcher puts its work.
#pragma once

#include <type_traits>

#include "error.h"
#include "faults.h"

namespace wl {

class Stream {
 public:
  explicit Stream(const wl_stream& raw) : raw_(raw) {}

  const wl_stream& raw() const { return raw_; }
  bool is_cuda() const { return raw_.is_cuda; }
  // Multiprocessors or CPU threads. On the CPU, results must not depend on it.
  int processors() const { return raw_.processors; }
  Faults faults() const { return {raw_.faults}; }
  uint32_t* counters() const { return raw_.counters; }

  // This stream's own memory, shared by the kernels of one task. Cap grids so that their partial results fit.
  template <class T>
  T* scratch(int64_t count) const {
    require(count <= scratch_capacity<T>(), "needs more scratch memory than a stream has");
    return static_cast<T*>(raw_.scratch);
  }

  template <class T>
  static constexpr int64_t scratch_capacity() {
    return WL_SCRATCH_BYTES / sizeof(T);
  }

  // CPU only: calls body(0) to body(count - 1) on the device's threads, in any order. The body must not
  // throw.
  template <class Body>
  void on_threads(int64_t count, const Body& body) const {
    if (count == 1) return body(int64_t{0});
    const auto call = [](void* context, int64_t index) { (*static_cast<const Body*>(context))(index); };
    raw_.parallel_for(raw_.pool, count, call, const_cast<Body*>(&body));
  }

  // CPU only: calls body(begin, end) on ranges of `grain` items, which are the same for any thread count.
  template <class Body>
  void on_ranges(int64_t count, int64_t grain, const Body& body) const {
    on_threads(ceil_div(count, grain),
               [&](int64_t range) { body(range * grain, smaller(count, (range + 1) * grain)); });
  }

 private:
  const wl_stream& raw_;
};

}  // namespace wl
