// Copies between pageable host memory and a GPU. The driver passes such a copy through pinned memory with one
// thread, which is far slower than the bus. Here several threads fill or empty one pinned buffer while the
// GPU works on the other.
#pragma once

#include <algorithm>
#include <cstring>

#include "cuda_handles.cuh"
#include "thread_pool.h"

namespace wl {

class LargeTransfers {
 public:
  static constexpr size_t kBufferBytes = 4 << 20, kMinBytes = 2 * kBufferBytes;

  // Returns once all of `source` has been read.
  void upload(char* target, const char* source, size_t bytes, cudaStream_t stream) {
    for (size_t offset = 0; offset < bytes; offset += kBufferBytes) {
      const Buffer& buffer = buffer_at(offset);
      const size_t length = smaller(kBufferBytes, bytes - offset);
      buffer.wait();
      copy_on_host(buffer.data(), source + offset, length);
      buffer.start_copy(target + offset, buffer.data(), length, stream);
    }
  }

  void download(char* target, const char* source, size_t bytes, cudaStream_t stream) {
    const auto start = [&](size_t offset) {
      const Buffer& buffer = buffer_at(offset);
      buffer.start_copy(buffer.data(), source + offset, smaller(kBufferBytes, bytes - offset), stream);
    };
    start(0);
    for (size_t offset = 0; offset < bytes; offset += kBufferBytes) {
      if (offset + kBufferBytes < bytes) start(offset + kBufferBytes);
      buffer_at(offset).wait();
      copy_on_host(target + offset, buffer_at(offset).data(), smaller(kBufferBytes, bytes - offset));
    }
  }

 private:
  static constexpr size_t kPieceBytes = 256 << 10;
  static constexpr unsigned kMaxThreads = 8;

  struct Buffer {
    PinnedMemory memory = allocate_pinned_memory(kBufferBytes);
    OwnedEvent copied = create_cuda_event();

    char* data() const { return static_cast<char*>(memory.get()); }
    void wait() const { check_cuda(cudaEventSynchronize(copied.get())); }
    void start_copy(void* target, const void* source, size_t bytes, cudaStream_t stream) const {
      check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream));
      check_cuda(cudaEventRecord(copied.get(), stream));
    }
  };

  const Buffer& buffer_at(size_t offset) const { return buffers_[offset / kBufferBytes % 2]; }

  void copy_on_host(char* target, const char* source, size_t bytes) {
    auto copy_piece = [&](size_t piece) {
      const size_t offset = piece * kPieceBytes;
      std::memcpy(target + offset, source + offset, smaller(kPieceBytes, bytes - offset));
    };
    const auto call = [](void* context, int64_t piece) {
      (*static_cast<decltype(copy_piece)*>(context))(piece);
    };
    threads_.run(ceil_div(bytes, kPieceBytes), call, &copy_piece);
  }

  Buffer buffers_[2];
  ThreadPool threads_{static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 1u, kMaxThreads))};
};

}  // namespace wl
