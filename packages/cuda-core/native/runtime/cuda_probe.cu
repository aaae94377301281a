// Finds the driver and the GPUs. A build without CUDA still asks the driver, to tell that a GPU goes unused.
#include "backend.h"

#ifdef WL_CUDA_SOURCE
#include <warpline/launch.cuh>

wl::CudaProbe wl::probe_cuda() {
  CudaProbe probe;
  cudaDriverGetVersion(&probe.driver_version);
  probe.runtime_version = CUDART_VERSION;
  try {
    int count = 0;
    const cudaError_t answer = cudaGetDeviceCount(&count);
    if (probe.driver_version == 0 || answer == cudaErrorNoDevice) return probe;
    check_cuda(answer);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      cudaDeviceProp card;
      check_cuda(cudaGetDeviceProperties(&card, ordinal));
      probe.gpus.push_back(
          {card.name, card.major * 10 + card.minor, card.multiProcessorCount, card.totalGlobalMem});
    }
  } catch (const Error& error) {
    probe.problem = error.what();
  }
  return probe;
}
#else
#include <dlfcn.h>

wl::CudaProbe wl::probe_cuda() {
  CudaProbe probe;
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY)) {
    const auto get_version = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"));
    const auto initialise = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
    constexpr int kNoDevice = 100;
    if (get_version && initialise && get_version(&probe.driver_version) == 0 && initialise(0) != kNoDevice) {
      probe.problem = "@warpline/cuda-core was built without CUDA";
    }
  }
  return probe;
}
#endif
