// The emulator's version of the core's header of the same name, which says what each function does.
#pragma once

#include <cuda_runtime.h>
#include <warpline/numeric.h>

namespace wl::ptx {

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(emulator::dynamic_shared());
}

inline void sync_grid_dependency() {
  emulator::note_dependency_wait();
}

inline void schedule_next_kernel() {}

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

inline uint32_t pack_bf16(float low, float high) {
  return to_bf16(low).bits | uint32_t{to_bf16(high).bits} << 16;
}

inline void mma_bf16(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2],
                     emulator::SourceLocation location = {}) {
  emulator::Fragments mine{c, a, b};
  emulator::warp_barrier(~0u, emulator::resolve_mma_bf16, &mine, location);
}

template <bool transposed = false>
void load_matrices(uint32_t (&words)[4], const void* shared_row, emulator::SourceLocation location = {}) {
  emulator::MatrixLoad mine{words, static_cast<const uint16_t*>(shared_row), transposed};
  emulator::warp_barrier(~0u, emulator::resolve_matrix_load, &mine, location);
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

inline void yield_to_cluster(emulator::SourceLocation location = {}) {
  cluster_sync(location);
}

inline unsigned cluster_rank() {
  return emulator::cluster_rank();
}

template <class T>
T* in_cluster_block(T* shared, unsigned rank) {
  return static_cast<T*>(emulator::cluster_map(shared, rank));
}

}  // namespace wl::ptx
