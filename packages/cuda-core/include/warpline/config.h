// Which compiler and pass is reading this file. WL_CUDA, set by the build, says that the addon has kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__CUDACC__) || defined(WL_EMULATED)
#define WL_CUDA_SOURCE 1
#include <cuda_runtime.h>
#endif

#ifdef __CUDA_ARCH__
#define WL_DEVICE_PASS 1
#endif

#ifdef __CUDACC__
#define WL_HD __host__ __device__ __forceinline__
#define WL_DEVICE __device__ __forceinline__
#define WL_UNROLL _Pragma("unroll")
// A small launch runs most instructions once and waits for each to be fetched, so short code is quick code.
#define WL_NO_UNROLL _Pragma("unroll 1")
#else
#define WL_HD inline
#define WL_DEVICE inline
#define WL_UNROLL
#define WL_NO_UNROLL
#endif

// For hot loops on the CPU: one copy per instruction set, chosen at load time.
// The sanitizers start after the loader has chosen, and cannot instrument that choice.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
#define WL_VECTORIZED __attribute__((target_clones("default", "arch=x86-64-v3", "arch=x86-64-v4"), flatten))
#else
#define WL_VECTORIZED
#endif

// Lists the members that the binding fills from a JavaScript object: row_count is read from rowCount.
#define WL_FIELDS(...)                                     \
  static constexpr const char* field_names = #__VA_ARGS__; \
  template <class Visitor>                                 \
  void visit_fields(Visitor&& visitor) {                   \
    visitor(__VA_ARGS__);                                  \
  }

namespace wl {

template <class T>
WL_HD constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
WL_HD constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

WL_HD constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

WL_HD bool is_aligned(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

}  // namespace wl
