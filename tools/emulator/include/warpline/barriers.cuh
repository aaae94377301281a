// The emulator's version of the core's header of the same name, which says what each function does.
#pragma once

#include <warpline/collectives.cuh>

#include "ptx.cuh"

namespace wl::ptx {

struct Mbarrier {
  void expect(uint32_t bytes) { missing_bytes = bytes; }

  void send(float* shared, float first, float second, unsigned rank) {
    *reinterpret_cast<float2*>(in_cluster_block(shared, rank)) = {first, second};
    in_cluster_block(this, rank)->missing_bytes -= sizeof(float2);
  }

  // An emulated thread cannot spin, so it waits until the whole cluster has got this far.
  void wait(emulator::SourceLocation location = {}) {
    cluster_sync(location);
    if (missing_bytes == 0) return;
    emulator::fail("the mbarrier at %s:%d expected %lld more bytes", location.file, location.line,
                   missing_bytes);
  }

  long long missing_bytes;
};

inline void publish_mbarriers(emulator::SourceLocation location = {}) {
  cluster_sync(location);
}

// Here every thread that has not ended must take part.
inline void sync_threads(int threads, emulator::SourceLocation location = {}) {
  const int arrived = __syncthreads_count(1);
  if (arrived != threads)
    emulator::fail("the barrier at %s:%d expected %d threads, not %d", location.file, location.line, threads,
                   arrived);
}

}  // namespace wl::ptx
