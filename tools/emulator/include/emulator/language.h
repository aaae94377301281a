// CUDA's keywords, vector types and built-in variables.
#pragma once

#define __host__
#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) static_cast<void>(0)

// Blocks that are alive together, those of a cluster, each run on a host thread of their own.
#define __shared__ thread_local

#define WL_EMULATOR_VECTORS(name, T)                           \
  struct alignas(2 * sizeof(T)) name##2 {                      \
    T x, y;                                                    \
  };                                                           \
  struct name##3 {                                             \
    T x, y, z;                                                 \
  };                                                           \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { \
    T x, y, z, w;                                              \
  };                                                           \
  constexpr name##2 make_##name##2(T x, T y) {                 \
    return {x, y};                                             \
  }                                                            \
  constexpr name##3 make_##name##3(T x, T y, T z) {            \
    return {x, y, z};                                          \
  }                                                            \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) {       \
    return {x, y, z, w};                                       \
  }

WL_EMULATOR_VECTORS(char, signed char)
WL_EMULATOR_VECTORS(uchar, unsigned char)
WL_EMULATOR_VECTORS(short, short)
WL_EMULATOR_VECTORS(ushort, unsigned short)
WL_EMULATOR_VECTORS(int, int)
WL_EMULATOR_VECTORS(uint, unsigned)
WL_EMULATOR_VECTORS(longlong, long long)
WL_EMULATOR_VECTORS(ulonglong, unsigned long long)
WL_EMULATOR_VECTORS(float, float)
WL_EMULATOR_VECTORS(double, double)
#undef WL_EMULATOR_VECTORS

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 size) : x(size.x), y(size.y), z(size.z) {}
};

// Plain globals, set at every switch: an addon runs one GPU thread at a time.
#pragma GCC visibility push(hidden)
extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
#pragma GCC visibility pop

inline constexpr int warpSize = 32;
