// The CPU as a device: work is done by the time a call returns, and a graph is its list of tasks.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>

#include "backend.h"
#include "thread_pool.h"

namespace wl {
namespace {

constexpr size_t kAlignment = 64, kHugePage = 2 << 20, kBytesBetweenChecks = 64 << 20;

void* allocate_aligned(size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, bytes >= kHugePage ? kHugePage : kAlignment, bytes) != 0) return nullptr;
  // Random rows of a large buffer would otherwise miss the TLB on every draw.
  if (bytes >= kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

size_t reported_bytes(const char* path, const char* label, size_t fallback) {
  std::ifstream report(path);
  for (std::string word; report >> word;) {
    if (size_t kilobytes; word == label && report >> kilobytes) return kilobytes << 10;
  }
  return fallback;
}

// What is left under a limit such as `ulimit -d`, whose present use /proc/self/status gives under `label`.
MemoryInfo under_rlimit(int resource, const char* label) {
  rlimit limit;
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {SIZE_MAX, SIZE_MAX};
  const size_t used = reported_bytes("/proc/self/status", label, 0);
  return {limit.rlim_cur - smaller<size_t>(limit.rlim_cur, used), limit.rlim_cur};
}

class CpuEvent final : public Event {
 public:
  void record() override { time_ = std::chrono::steady_clock::now(); }
  bool reached() override { return true; }
  double microseconds_since(Event& start) override {
    return std::chrono::duration<double, std::micro>(time_ - static_cast<CpuEvent&>(start).time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

class CpuGraph final : public Executable {
 public:
  CpuGraph(Backend& backend, std::shared_ptr<const Program> program)
      : backend_(backend), program_(std::move(program)) {}
  void launch() override { backend_.run(*program_); }

 private:
  Backend& backend_;
  std::shared_ptr<const Program> program_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, bool reverse_forks, size_t memory_limit)
      : pool_(threads), reverse_forks_(reverse_forks), memory_limit_(memory_limit) {
    if (!scratch_) throw std::bad_alloc();
    stream_.processors = threads;
    stream_.scratch = scratch_.get();
    stream_.counters = counters_;
    stream_.faults = {&earliest_fault_, &fault_raised_, 0};
    stream_.pool = &pool_;
    stream_.parallel_for = [](void* pool, int64_t count, ThreadPool::Body body, void* context) {
      static_cast<ThreadPool*>(pool)->run(count, body, context);
    };
  }

  void* allocate(size_t bytes, Memory memory) override {
    // Linux overcommits: malloc would succeed, and the process would be killed when it touched the memory.
    if (bytes > unchecked_bytes_) {
      const size_t free = memory_info().free;
      if (bytes > free) return nullptr;
      unchecked_bytes_ = bytes + smaller(kBytesBetweenChecks, free - bytes);
    }
    unchecked_bytes_ -= bytes;
    // Node keeps a small block for each pinned tensor until the event loop turns. Such blocks would settle
    // beside aligned ones, which glibc could then never reuse.
    void* data = memory == Memory::pinned ? std::malloc(bytes) : allocate_aligned(bytes);
    if (data && memory == Memory::device) untouched_bytes_ += bytes;
    return data;
  }

  MemoryInfo memory_info() override {
    const size_t total = smaller<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), memory_limit_);
    const size_t resident = reported_bytes("/proc/self/status", "VmRSS:", 0);
    const size_t available = reported_bytes("/proc/meminfo", "MemAvailable:", total);
    const size_t free = smaller(available, total - smaller(total, resident));
    MemoryInfo info{free - smaller<size_t>(free, untouched_bytes_), total};
    for (const MemoryInfo limit :
         {under_rlimit(RLIMIT_DATA, "VmData:"), under_rlimit(RLIMIT_AS, "VmSize:")}) {
      info = {smaller(info.free, limit.free), smaller(info.total, limit.total)};
    }
    return info;
  }

  std::unique_ptr<Executable> compile(std::shared_ptr<const Program> program) override {
    return std::make_unique<CpuGraph>(*this, std::move(program));
  }

  std::unique_ptr<Event> create_event() override { return std::make_unique<CpuEvent>(); }
  void release(void* data, Memory) noexcept override { std::free(data); }
  void clear_new(void* data, size_t bytes) override {
    std::memset(data, 0, bytes);
    untouched_bytes_ -= bytes;
  }

  // memmove: the host's array may be a pinned tensor's own.
  void upload(const Region& target, const void* source) override {
    for (size_t row = 0; row < target.rows; ++row) {
      std::memmove(static_cast<char*>(target.data) + row * target.pitch,
                   static_cast<const char*>(source) + row * target.width, target.width);
    }
  }

  void download(void* target, const Region& source) override {
    for (size_t row = 0; row < source.rows; ++row) {
      std::memmove(static_cast<char*>(target) + row * source.width,
                   static_cast<const char*>(source.data) + row * source.pitch, source.width);
    }
  }

  bool upload_would_wait(size_t) override { return false; }
  void run(const Task& task) override { task.run(stream_); }

  void run(const Program& program) override {
    for (const Step& step : program) {
      if (step.task.launcher) run(step.task);
      const size_t count = step.branches.size();
      for (size_t branch = 0; branch < count; ++branch) {
        run(step.branches[reverse_forks_ ? count - 1 - branch : branch]);
      }
    }
  }

  void throttle() override {}
  void wait() override {}
  uint64_t take_fault() override { return std::exchange(earliest_fault_, fault_key::kNone); }

 private:
  ThreadPool pool_;
  const bool reverse_forks_;
  const size_t memory_limit_;
  size_t unchecked_bytes_ = 0;
  std::atomic<size_t> untouched_bytes_ = 0;  // allocated, and so far unknown to Linux
  std::unique_ptr<void, void (*)(void*)> scratch_{allocate_aligned(WL_SCRATCH_BYTES), std::free};
  uint32_t counters_[WL_COUNTERS] = {};
  uint64_t earliest_fault_ = fault_key::kNone;
  uint32_t fault_raised_ = 0;
  wl_stream stream_ = {};
};

}  // namespace

std::unique_ptr<Backend> open_cpu(int threads, bool reverse_forks, size_t memory_limit) {
  return std::make_unique<CpuBackend>(threads, reverse_forks, memory_limit);
}

}  // namespace wl
