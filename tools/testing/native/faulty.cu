#include <warpline/parallel.h>

#include "faulty.h"

#ifdef WL_CUDA_SOURCE
constexpr int kThreads = 64;

WL_DEVICE void faulty_kernel(const Faulty& arguments, const int32_t* unwritten) {
  __shared__ volatile int32_t contested;
  int32_t* count = arguments.sound_runs.data;
  if (__syncthreads_or(threadIdx.x == 0 && (*count)-- > 0)) return;
  switch (arguments.flaw) {
    case Flaw::trap:
      __trap();
    case Flaw::memcheck:
      *count = count[1];
      break;
    case Flaw::racecheck:
      contested = threadIdx.x;
      *count = contested;
      break;
    case Flaw::initcheck:
      *count = *unwritten;
      break;
    case Flaw::synccheck:
      __syncwarp(1u << (threadIdx.x + 1) % wl::kWarp);
  }
}
#endif

void faulty(const wl::Stream& stream, const Faulty& arguments) {
  wl::require(stream.is_cuda(), "needs a GPU");
#ifdef WL_CUDA_SOURCE
  wl::launch<faulty_kernel, kThreads>(stream, {}, arguments, stream.scratch<int32_t>(1));
#endif
}
