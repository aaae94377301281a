// What differs between a GPU and the CPU. Failures throw wl::Error.
#pragma once

#include <string>

#include "program.h"

namespace wl {

enum class Memory { device, pinned };

// Rows of `width` bytes, `pitch` bytes apart.
struct Region {
  void* data;
  size_t rows, width, pitch;

  size_t bytes() const { return rows * width; }
};

struct MemoryInfo {
  size_t free, total;
};

struct Executable {
  virtual ~Executable() = default;
  virtual void launch() = 0;
};

// A point in a stream.
struct Event {
  virtual ~Event() = default;
  virtual void record() = 0;
  virtual bool reached() = 0;
  virtual double microseconds_since(Event& start) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // These may be called beside the device's queue.
  virtual void* allocate(size_t bytes, Memory memory) = 0;  // null if there is no room
  virtual MemoryInfo memory_info() = 0;
  virtual std::unique_ptr<Executable> compile(std::shared_ptr<const Program> program) = 0;
  virtual std::unique_ptr<Event> create_event() = 0;

  // These are called in stream order, by one thread at a time.
  virtual void release(void* data, Memory memory) noexcept = 0;
  virtual void clear_new(void* data, size_t bytes) = 0;
  virtual void upload(const Region& target, const void* source) = 0;
  virtual void download(void* target, const Region& source) = 0;
  virtual bool upload_would_wait(size_t bytes) = 0;
  virtual void run(const Task& task) = 0;
  virtual void run(const Program& program) = 0;
  // Keeps a long run of launches only a little ahead of the device, so that cancelling it takes effect.
  virtual void throttle() = 0;
  virtual void wait() = 0;
  // After a wait: the key of the earliest fault, which is then forgotten.
  virtual uint64_t take_fault() = 0;
};

struct Gpu {
  std::string name;
  int capability, processors;
  size_t memory_bytes;
};

struct CudaProbe {
  int driver_version = 0, runtime_version = 0;
  std::string problem;
  std::vector<Gpu> gpus;
};

CudaProbe probe_cuda();
std::unique_ptr<Backend> open_cuda(int ordinal, bool portable);
std::unique_ptr<Backend> open_cpu(int threads, bool reverse_forks, size_t memory_limit);

}  // namespace wl
