// Checks a launch against the limits of an sm_90 card, and submits it.
#pragma once

#include <map>

#include "grid.h"
#include "state.h"

namespace emulator {

struct KernelLimits {
  size_t shared_bytes = 48 * 1024;
  size_t cluster_blocks = 8;
};

inline std::mutex limits_mutex;
inline auto& kernel_limits = *new std::map<const void*, KernelLimits>;

cudaError_t set_attribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  const std::lock_guard lock(limits_mutex);
  if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    if (static_cast<size_t>(value) > kMaxSharedBytes) return record(cudaErrorInvalidValue);
    kernel_limits[kernel].shared_bytes = value;
  }
  if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) {
    kernel_limits[kernel].cluster_blocks = value ? kMaxClusterBlocks : KernelLimits{}.cluster_blocks;
  }
  return cudaSuccess;
}

int max_cluster_blocks(const void* kernel) {
  const std::lock_guard lock(limits_mutex);
  return static_cast<int>(std::min<size_t>(kernel_limits[kernel].cluster_blocks, settings.cluster_blocks));
}

inline cudaError_t check_limits(const Launch& launch) {
  const size_t cluster_blocks = max_cluster_blocks(launch.kernel);
  const std::lock_guard lock(limits_mutex);
  const KernelLimits& limits = kernel_limits[launch.kernel];
  const dim3 grid = launch.grid, block = launch.block, cluster = launch.cluster;
  const bool grid_fits = volume(grid) > 0 && grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535;
  const bool block_fits = volume(block) > 0 && volume(block) <= 1024 && block.z <= 64;
  if (!grid_fits || !block_fits) return cudaErrorInvalidConfiguration;
  if (launch.shared_bytes > limits.shared_bytes) return cudaErrorInvalidValue;
  if (volume(cluster) == 0 || volume(cluster) > cluster_blocks) return cudaErrorInvalidClusterSize;
  if (grid.x % cluster.x || grid.y % cluster.y || grid.z % cluster.z) return cudaErrorInvalidClusterSize;
  return cudaSuccess;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, std::function<void()> thread) {
  Launch launch{kernel, std::move(thread),       config.gridDim, config.blockDim,
                {},     config.dynamicSmemBytes, false};
  for (unsigned i = 0; i < config.numAttrs; ++i) {
    const auto& [id, value] = config.attrs[i];
    if (id == cudaLaunchAttributeClusterDimension) {
      launch.cluster = dim3(value.clusterDim.x, value.clusterDim.y, value.clusterDim.z);
    } else if (id == cudaLaunchAttributeProgrammaticStreamSerialization) {
      launch.dependent = value.programmaticStreamSerializationAllowed != 0;
    }
  }
  if (const cudaError_t error = check_limits(launch)) return record(error);
  Context* owner = config.stream ? config.stream->context : &context;
  return submit(config.stream, [launch = std::move(launch), owner] {
    if (++owner->kernels_run == settings.crash_at) {
      owner->sticky_error = cudaErrorIllegalAddress;
    } else {
      run_grid(launch);
    }
  });
}

}  // namespace emulator
