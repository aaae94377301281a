// A GPU as a device.
#include "backend.h"

#ifdef WL_CUDA_SOURCE
#include <array>
#include <cstring>
#include <optional>

#include "cuda_handles.cuh"
#include "large_transfers.cuh"

namespace wl {
namespace {

constexpr size_t kStagingBytes = 1 << 20;
// The driver copies this much into its command buffer, without waiting for the stream.
constexpr size_t kImmediateUploadBytes = 64 << 10;

struct StreamWithEvents {
  OwnedStream stream = create_cuda_stream();
  OwnedEvent forked = create_cuda_event(), joined = create_cuda_event();
};

// One branch's resources. Captures have streams of their own, so that they need not wait for the queue.
struct BranchResources {
  StreamWithEvents direct, captured;
  DeviceMemory scratch = allocate_device_memory(WL_SCRATCH_BYTES);
  DeviceMemory counters = allocate_device_memory(WL_COUNTERS * sizeof(uint32_t));
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(int ordinal, bool portable) : ordinal_(ordinal) {
    activate();
    const int capability =
        attribute(cudaDevAttrComputeCapabilityMajor) * 10 + attribute(cudaDevAttrComputeCapabilityMinor);
    common_.is_cuda = 1;
    common_.capability = portable ? smaller(capability, 89) : capability;
    common_.processors = attribute(cudaDevAttrMultiProcessorCount);
    common_.max_shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    reserve_branches(1);
    staging_ = allocate_pinned_memory(kStagingBytes);
    earliest_fault_ = allocate_device_memory(sizeof(uint64_t));
    fault_raised_ = allocate_pinned_memory(sizeof(uint32_t));
    common_.faults = {static_cast<uint64_t*>(earliest_fault_.get()),
                      static_cast<uint32_t*>(fault_raised_.get())};
    clear_fault();
    for (OwnedEvent& event : throttle_events_) event = create_cuda_event();
  }

  ~CudaBackend() override { cudaSetDevice(ordinal_); }

  void activate() const { check_cuda(cudaSetDevice(ordinal_)); }
  cudaStream_t stream() const { return branches_[0]->direct.stream.get(); }

  void* allocate(size_t bytes, Memory memory) override {
    activate();
    try {
      return memory == Memory::pinned ? allocate_pinned_memory(bytes).release()
                                      : allocate_device_memory(bytes).release();
    } catch (const Error& error) {
      if (error.status == WL_OUT_OF_MEMORY) return nullptr;
      throw;
    }
  }

  MemoryInfo memory_info() override {
    activate();
    MemoryInfo info;
    check_cuda(cudaMemGetInfo(&info.free, &info.total));
    return info;
  }

  std::unique_ptr<Executable> compile(std::shared_ptr<const Program> program) override;
  std::unique_ptr<Event> create_event() override;

  void release(void* data, Memory memory) noexcept override {
    cudaSetDevice(ordinal_);
    cudaStreamSynchronize(stream());
    memory == Memory::pinned ? free_pinned_memory(data) : free_device_memory(data);
  }

  void clear_new(void* data, size_t bytes) override {
    activate();
    check_cuda(cudaMemsetAsync(data, 0, bytes, stream()));
  }

  void upload(const Region& target, const void* source) override {
    activate();
    if (LargeTransfers* large = large_transfers_for(target)) {
      return large->upload(static_cast<char*>(target.data), static_cast<const char*>(source), target.width,
                           stream());
    }
    copy(target.data, target.pitch, source, target.width, target);
  }

  void download(void* target, const Region& source) override {
    activate();
    if (LargeTransfers* large = large_transfers_for(source)) {
      large->download(static_cast<char*>(target), static_cast<const char*>(source.data), source.width,
                      stream());
      return wait();
    }
    const bool staged = source.bytes() <= kStagingBytes;
    copy(staged ? staging_.get() : target, source.width, source.data, source.pitch, source);
    wait();
    if (staged) std::memcpy(target, staging_.get(), source.bytes());
  }

  bool upload_would_wait(size_t bytes) override {
    return bytes > kImmediateUploadBytes && !is_done(cudaStreamQuery(stream()));
  }

  void run(const Task& task) override {
    activate();
    task.run(stream_of(*branches_[0], &BranchResources::direct));
  }

  void run(const Program& program) override {
    activate();
    reserve_branches(streams_needed(program));
    enqueue(program, 0, &BranchResources::direct);
  }

  void throttle() override {
    std::swap(throttle_events_[0], throttle_events_[1]);
    check_cuda(cudaEventRecord(throttle_events_[0].get(), stream()));
    check_cuda(cudaEventSynchronize(throttle_events_[1].get()));
  }

  void wait() override { check_cuda(cudaStreamSynchronize(stream())); }

  uint64_t take_fault() override {
    uint64_t key = fault_key::kNone;
    if (*static_cast<volatile uint32_t*>(common_.faults.raised) == 0) return key;
    download(&key, {earliest_fault_.get(), 1, sizeof key, sizeof key});
    clear_fault();
    return key;
  }

 private:
  int attribute(cudaDeviceAttr which) const {
    int value;
    check_cuda(cudaDeviceGetAttribute(&value, which, ordinal_));
    return value;
  }

  void clear_fault() {
    *common_.faults.raised = 0;
    check_cuda(cudaMemsetAsync(earliest_fault_.get(), 0xff, sizeof(uint64_t), stream()));
  }

  // Null for a region that the driver copies as quickly.
  LargeTransfers* large_transfers_for(const Region& region) {
    if (region.rows != 1 || region.width < LargeTransfers::kMinBytes) return nullptr;
    if (!large_transfers_) large_transfers_.emplace();
    return &*large_transfers_;
  }

  void copy(void* target, size_t target_pitch, const void* source, size_t source_pitch, const Region& shape) {
    check_cuda(shape.rows == 1 ? cudaMemcpyAsync(target, source, shape.width, cudaMemcpyDefault, stream())
                               : cudaMemcpy2DAsync(target, target_pitch, source, source_pitch, shape.width,
                                                   shape.rows, cudaMemcpyDefault, stream()));
  }

  void reserve_branches(int count) {
    const std::lock_guard lock(branches_mutex_);
    for (int index = 0; index < count; ++index) {
      if (branches_[index]) continue;
      branches_[index] = std::make_unique<BranchResources>();
      clear_new(branches_[index]->counters.get(), WL_COUNTERS * sizeof(uint32_t));
    }
  }

  wl_stream stream_of(const BranchResources& branch, StreamWithEvents BranchResources::*mode) const {
    wl_stream stream = common_;
    stream.cuda_stream = (branch.*mode).stream.get();
    stream.scratch = branch.scratch.get();
    stream.counters = static_cast<uint32_t*>(branch.counters.get());
    return stream;
  }

  // A fork's first branch keeps the resources at `slot`. Each later one takes those after the branches before
  // it.
  void enqueue(const Program& program, int slot, StreamWithEvents BranchResources::*mode) {
    const StreamWithEvents& own = (*branches_[slot]).*mode;
    for (const Step& step : program) {
      if (step.task.launcher) step.task.run(stream_of(*branches_[slot], mode));
      if (step.branches.empty()) continue;
      std::vector<int> starts = {slot};
      check_cuda(cudaEventRecord(own.forked.get(), own.stream.get()));
      for (size_t branch = 1; branch < step.branches.size(); ++branch) {
        starts.push_back(starts.back() + streams_needed(step.branches[branch - 1]));
        check_cuda(
            cudaStreamWaitEvent(((*branches_[starts.back()]).*mode).stream.get(), own.forked.get(), 0));
      }
      for (size_t branch = 0; branch < starts.size(); ++branch) {
        enqueue(step.branches[branch], starts[branch], mode);
      }
      for (size_t branch = 1; branch < starts.size(); ++branch) {
        const StreamWithEvents& side = (*branches_[starts[branch]]).*mode;
        check_cuda(cudaEventRecord(side.joined.get(), side.stream.get()));
        check_cuda(cudaStreamWaitEvent(own.stream.get(), side.joined.get(), 0));
      }
    }
  }

  OwnedGraph capture(const Program& program) {
    const cudaStream_t origin = branches_[0]->captured.stream.get();
    const std::lock_guard lock(capture_mutex);
    cudaGraph_t graph = nullptr;
    check_cuda(cudaStreamBeginCapture(origin, cudaStreamCaptureModeThreadLocal));
    try {
      enqueue(program, 0, &BranchResources::captured);
    } catch (...) {
      if (cudaStreamEndCapture(origin, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    check_cuda(cudaStreamEndCapture(origin, &graph));
    return OwnedGraph(graph);
  }

  const int ordinal_;
  wl_stream common_ = {};
  std::mutex branches_mutex_;
  std::array<std::unique_ptr<BranchResources>, kMaxStreams> branches_;
  PinnedMemory staging_, fault_raised_;
  std::optional<LargeTransfers> large_transfers_;
  DeviceMemory earliest_fault_;
  OwnedEvent throttle_events_[2];
};

class CudaGraph final : public Executable {
 public:
  CudaGraph(CudaBackend& backend, cudaGraph_t graph) : backend_(backend) {
    cudaGraphExec_t executable;
    check_cuda(cudaGraphInstantiate(&executable, graph, 0));
    executable_.reset(executable);
  }

  void launch() override {
    backend_.activate();
    check_cuda(cudaGraphLaunch(executable_.get(), backend_.stream()));
  }

 private:
  CudaBackend& backend_;
  OwnedExecutable executable_;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(CudaBackend& backend) : backend_(backend) {}

  void record() override { check_cuda(cudaEventRecord(event_.get(), backend_.stream())); }
  bool reached() override { return is_done(cudaEventQuery(event_.get())); }
  double microseconds_since(Event& start) override {
    float milliseconds;
    check_cuda(
        cudaEventElapsedTime(&milliseconds, static_cast<CudaEvent&>(start).event_.get(), event_.get()));
    return milliseconds * 1000.0;
  }

 private:
  CudaBackend& backend_;
  OwnedEvent event_ = create_cuda_event(cudaEventDefault);
};

std::unique_ptr<Executable> CudaBackend::compile(std::shared_ptr<const Program> program) {
  activate();
  reserve_branches(streams_needed(*program));
  return std::make_unique<CudaGraph>(*this, capture(*program).get());
}

std::unique_ptr<Event> CudaBackend::create_event() {
  activate();
  return std::make_unique<CudaEvent>(*this);
}

}  // namespace

std::unique_ptr<Backend> open_cuda(int ordinal, bool portable) {
  return std::make_unique<CudaBackend>(ordinal, portable);
}

}  // namespace wl
#else
std::unique_ptr<wl::Backend> wl::open_cuda(int, bool) {
  throw Error(WL_DEVICE_ERROR, "@warpline/cuda-core was built without CUDA");
}
#endif
