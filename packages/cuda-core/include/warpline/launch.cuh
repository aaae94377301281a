// The one way to start a kernel.
#pragma once

#include <warpline/ptx.cuh>

#include "stream.h"

namespace wl {

inline void check_cuda(cudaError_t result) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  std::string message = std::string(cudaGetErrorString(result)) + " (" + cudaGetErrorName(result) + ")";
  if (result == cudaErrorNoKernelImageForDevice) {
    message += ". This package was not built for this GPU: run warpline-build in its folder on this machine";
  }
  throw Error(result == cudaErrorMemoryAllocation ? WL_OUT_OF_MEMORY : WL_DEVICE_ERROR, message);
}

// A newer card runs code built for an older one, and then lacks the newer instructions.
inline int usable_capability(const Stream& stream) {
#ifdef __CUDA_ARCH_LIST__
  int best = 0;
  for (const int built : {__CUDA_ARCH_LIST__}) {
    if (built / 10 <= stream.raw().capability) best = larger(best, built / 10);
  }
  // A portable device hides sm_90, and whatever it runs has all that sm_80 has.
  return best > 0 ? best : stream.raw().capability;
#else
  return stream.raw().capability;
#endif
}

inline bool has_clusters(const Stream& stream) {
  return usable_capability(stream) >= 90;
}

inline bool has_tensor_cores(const Stream& stream) {
  return usable_capability(stream) >= 80;
}

struct Grid {
  int64_t blocks = 1;
  int64_t blocks_y = 1;
  size_t shared_bytes = 0;
  unsigned cluster = 1;  // blocks per cluster, along x; above 1 only if cluster_fits
  int threads = 0;       // per block, if fewer than the kernel was compiled for
};

// Makes the compiler compute these integers and pointers to global memory here, before a wait, and not where
// they are first used.
template <class... Values>
WL_DEVICE void compute_now([[maybe_unused]] Values&... values) {
#ifdef WL_DEVICE_PASS
  const auto pin = []<class T>(T& value) {
    if constexpr (std::is_pointer_v<T>) {
      asm volatile("" : "+l"(value));
      __builtin_assume(__isGlobal(value));
    } else if constexpr (sizeof(T) == 8) {
      asm volatile("" : "+l"(value));
    } else {
      asm volatile("" : "+r"(value));
    }
  };
  (pin(values), ...);
#endif
}

// As the first argument of a kernel, this lets it start before the previous kernel has ended. Every thread
// must call wait() before it touches global memory. Work that needs only the arguments is free until then.
struct PreviousKernel {
  // The first read of each cache line of a kernel's arguments is slow, so `arguments` are read while waiting.
  template <class... Arguments>
  WL_DEVICE void wait([[maybe_unused]] const Arguments&... arguments) const {
#ifdef WL_DEVICE_PASS
    // The compiler would remove loads whose values are never used.
    if ((0u ^ ... ^ read_lines(arguments)) == 0x9e3779b9u) __nanosleep(0);
#endif
    ptx::sync_grid_dependency();
  }

 private:
  template <class T>
  static WL_DEVICE uint32_t read_lines(const T& argument) {
    constexpr int kWords = sizeof(T) / 4, kWordsPerLine = 16;
    const auto* words = reinterpret_cast<const uint32_t*>(&argument);
    uint32_t mixed = words[kWords - 1];
    WL_UNROLL
    for (int word = 0; word < kWords - 1; word += kWordsPerLine) mixed ^= words[word];
    return mixed;
  }
};

namespace detail {

// A kernel's arguments as one value: g++ 12 cannot take the address of a kernel with a const parameter pack.
template <class First, class... Rest>
struct Packed {
  First first;
  Packed<Rest...> rest;

  explicit Packed(const First& first, const Rest&... rest) : first(first), rest(rest...) {}

  template <auto body, class... Earlier>
  WL_DEVICE void call(const Earlier&... earlier) const {
    rest.template call<body>(earlier..., first);
  }
};

template <class Last>
struct Packed<Last> {
  Last last;

  explicit Packed(const Last& last) : last(last) {}

  template <auto body, class... Earlier>
  WL_DEVICE void call(const Earlier&... earlier) const {
    body(earlier..., last);
  }
};

template <class Arguments>
inline constexpr bool waits_itself = false;
template <class... Rest>
inline constexpr bool waits_itself<Packed<PreviousKernel, Rest...>> = true;

template <auto body, int threads, int resident_blocks, class Arguments>
__global__ void __launch_bounds__(threads, resident_blocks)
    kernel(const __grid_constant__ Arguments arguments) {
  if constexpr (!waits_itself<Arguments>) ptx::sync_grid_dependency();
  arguments.template call<body>();
}

}  // namespace detail

// Runs the WL_DEVICE function `body` in every thread of the grid. On sm_90 a kernel is scheduled while the
// one before it still runs, which hides most of a launch. So its inputs are not constant for its whole life,
// and must not be read through __restrict__ or __ldg. An empty grid does nothing. resident_blocks, if given,
// caps registers so that this many blocks fit on a multiprocessor.
template <auto body, int threads, int resident_blocks = 0, class... Arguments>
void launch(const Stream& stream, const Grid& grid, const Arguments&... arguments) {
  using Packed = detail::Packed<Arguments...>;
  static_assert(sizeof(Packed) <= 4096, "kernel arguments are limited to 4 kB");
  if (grid.blocks == 0 || grid.blocks_y == 0) return;
  require(grid.blocks <= INT32_MAX && grid.blocks_y <= 65535, "too large for one launch");
  const auto entry = detail::kernel<body, threads, resident_blocks, Packed>;
  if (grid.shared_bytes > 32 << 10) {
    // Always the same value, since threads share the attribute.
    cudaFuncAttributes known;
    check_cuda(cudaFuncGetAttributes(&known, entry));
    const int max_bytes = stream.raw().max_shared_bytes - static_cast<int>(known.sharedSizeBytes);
    check_cuda(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, max_bytes));
  }
  if (grid.cluster > 8) {
    check_cuda(cudaFuncSetAttribute(entry, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  }

  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.blocks_y));
  config.blockDim = dim3(grid.threads > 0 ? grid.threads : threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(stream.raw().cuda_stream);
  config.attrs = attributes;
  if (usable_capability(stream) >= 90) {
    cudaLaunchAttribute& overlap = attributes[config.numAttrs++];
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster > 1) {
    cudaLaunchAttribute& cluster = attributes[config.numAttrs++];
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim.x = grid.cluster;
    cluster.val.clusterDim.y = cluster.val.clusterDim.z = 1;
  }
  check_cuda(cudaLaunchKernelEx(&config, entry, Packed(arguments...)));
}

namespace detail {

template <class Entry>
bool entry_fits_cluster(Entry entry, int threads, const Stream& stream, const Grid& grid) {
  if (!has_clusters(stream)) return false;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.blocks_y));
  config.blockDim = dim3(grid.threads > 0 ? grid.threads : threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(stream.raw().cuda_stream);
  int largest = 0;
  check_cuda(cudaOccupancyMaxPotentialClusterSize(&largest, entry, &config));
  return static_cast<int>(grid.cluster) <= largest;
}

}  // namespace detail

// Whether the device can run `body` in clusters of grid.cluster blocks, up to the portable size of 8. Small
// GPUs and MIG slices support clusters, but have too few multiprocessors for large ones. `Arguments` are the
// types of the arguments that will be passed to `launch`.
template <auto body, int threads, class... Arguments>
bool cluster_fits(const Stream& stream, const Grid& grid) {
  return detail::entry_fits_cluster(detail::kernel<body, threads, 0, detail::Packed<Arguments...>>, threads,
                                    stream, grid);
}

}  // namespace wl
