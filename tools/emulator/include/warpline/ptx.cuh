// The emulator's version of the core's header of the same name, which says what each function does.
#pragma once

#include <cuda_runtime.h>
#include <warpline/config.h>

namespace wl::ptx {

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(emulator::dynamic_shared());
}

inline void sync_grid_dependency() {
  emulator::note_dependency_wait();
}

inline void prefetch_l2(const void*) {}

inline uint32_t to_tf32(float value) {
  const uint32_t half_unit = isfinite(value) ? 0x1000 : 0;
  return isnan(value) ? 0x7fffe000 : (__float_as_uint(value) + half_unit) & emulator::kTf32Bits;
}

inline void mma_tf32(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2],
                     emulator::SourceLocation location = {}) {
  emulator::Fragments mine{c, a, b};
  emulator::warp_barrier(~0u, emulator::resolve_mma_tf32, &mine, location);
}

template <int bytes>
void copy_async(void* shared, const void* global, bool valid = true) {
  static_assert(bytes == 4 || bytes == 16);
  emulator::async_copy(shared, global, bytes, valid ? bytes : 0);
}

inline void commit_copies() {
  emulator::async_commit();
}

template <int pending = 0>
void await_copies() {
  emulator::async_wait(pending);
}

inline void cluster_sync(emulator::SourceLocation location = {}) {
  emulator::cluster_arrive();
  emulator::cluster_wait(location);
}

inline unsigned cluster_rank() {
  return emulator::cluster_rank();
}

template <class T>
T* in_cluster_block(T* shared, unsigned rank) {
  return static_cast<T*>(emulator::cluster_map(shared, rank));
}

}  // namespace wl::ptx
