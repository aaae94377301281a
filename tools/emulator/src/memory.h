// Device and pinned memory. A read or write past an allocation's last 16 bytes faults at once; a write into
// the padding around it is reported when it is freed.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "guarded_pages.h"
#include "state.h"

namespace emulator {

class Heap {
 public:
  cudaError_t allocate(void** pointer, size_t bytes) {
    if (const cudaError_t error = check_blocking_call()) return error;
    *pointer = nullptr;
    if (bytes == 0) return cudaSuccess;
    const std::lock_guard lock(mutex_);
    if (bytes > settings.memory_bytes - used_) return record(cudaErrorMemoryAllocation);
    auto pages = std::make_unique<GuardedPages>(bytes, allocations_.size() < kMaxGuarded);
    if (!*pages) return record(cudaErrorMemoryAllocation);
    std::memset(pages->begin(), kPadding, pages->end() - pages->begin());
    *pointer = std::memset(pages->end() - (bytes + 15) / 16 * 16, kPoison, bytes);
    allocations_[*pointer] = {std::move(pages), bytes};
    used_ += bytes;
    return cudaSuccess;
  }

  cudaError_t release(void* pointer) {
    if (const cudaError_t error = check_blocking_call()) return error;
    if (!pointer) return cudaSuccess;
    const std::lock_guard lock(mutex_);
    const auto found = allocations_.find(pointer);
    if (found == allocations_.end()) fail("free of %p, which is not allocated", pointer);
    const auto& [pages, bytes] = found->second;
    char* data = static_cast<char*>(pointer);
    if (!intact(pages->begin(), data)) fail("something wrote before an allocation of %zu bytes", bytes);
    if (!intact(data + bytes, pages->end())) fail("something wrote past an allocation of %zu bytes", bytes);
    used_ -= bytes;
    allocations_.erase(found);
    return cudaSuccess;
  }

  size_t used() const { return used_; }

 private:
  static constexpr size_t kMaxGuarded = 8192;
  static constexpr char kPadding = '\xfe';

  struct Allocation {
    std::unique_ptr<GuardedPages> pages;
    size_t bytes;
  };

  static bool intact(const char* from, const char* to) { return std::count(from, to, kPadding) == to - from; }

  std::mutex mutex_;
  std::map<void*, Allocation> allocations_;
  std::atomic<size_t> used_ = 0;
};

// Never destroyed: a kernel may be running at exit.
inline Heap& device_heap = *new Heap;
inline Heap& pinned_heap = *new Heap;

}  // namespace emulator

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return emulator::device_heap.allocate(pointer, bytes);
}

cudaError_t cudaFree(void* pointer) {
  return emulator::device_heap.release(pointer);
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return emulator::pinned_heap.allocate(pointer, bytes);
}

cudaError_t cudaFreeHost(void* pointer) {
  return emulator::pinned_heap.release(pointer);
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned) {
  *device = host;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = emulator::settings.memory_bytes;
  *free = *total - emulator::device_heap.used();
  return emulator::record(emulator::context.sticky_error);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind, cudaStream_t stream) {
  if (width > to_pitch || width > from_pitch) return emulator::record(cudaErrorInvalidValue);
  return emulator::submit(stream, [=] {
    for (size_t row = 0; row < height && width > 0; ++row) {
      std::memcpy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch,
                  width);
    }
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return emulator::submit(stream,
                          [=] { std::fill_n(static_cast<char*>(to), bytes, static_cast<char>(value)); });
}
