// CUDA's handles, each with one owner.
#pragma once

#include <memory>
#include <mutex>
#include <warpline/launch.cuh>

namespace wl {

// Freeing memory ruins a capture that is under way on any thread, so the two exclude each other.
inline std::mutex capture_mutex;

inline cudaError_t free_device_memory(void* data) {
  const std::lock_guard lock(capture_mutex);
  return cudaFree(data);
}

inline cudaError_t free_pinned_memory(void* data) {
  const std::lock_guard lock(capture_mutex);
  return cudaFreeHost(data);
}

template <auto destroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle handle) const {
    destroy(handle);
  }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;
using OwnedExecutable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
using DeviceMemory = Owned<void*, free_device_memory>;
using PinnedMemory = Owned<void*, free_pinned_memory>;

inline OwnedStream create_cuda_stream() {
  cudaStream_t stream;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return OwnedStream(stream);
}

inline OwnedEvent create_cuda_event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event;
  check_cuda(cudaEventCreateWithFlags(&event, flags));
  return OwnedEvent(event);
}

inline DeviceMemory allocate_device_memory(size_t bytes) {
  void* data;
  check_cuda(cudaMalloc(&data, bytes));
  return DeviceMemory(data);
}

inline PinnedMemory allocate_pinned_memory(size_t bytes) {
  void* data;
  check_cuda(cudaHostAlloc(&data, bytes, cudaHostAllocMapped));
  return PinnedMemory(data);
}

// Whether the work behind a stream or event query is done.
inline bool is_done(cudaError_t answer) {
  if (answer == cudaErrorNotReady) return false;
  check_cuda(answer);
  return true;
}

}  // namespace wl
