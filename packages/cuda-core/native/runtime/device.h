// A back end behind a queue. Methods are for the JavaScript thread, unless they say otherwise.
#pragma once

#include <exception>
#include <unordered_set>

#include "backend.h"
#include "fault_names.h"
#include "queue.h"
#include "recorder.h"

namespace wl {

class Device;

// Memory, freed when the last tensor, task or graph lets go of it.
struct Buffer {
  std::shared_ptr<Device> device;
  void* data;
  size_t bytes;
  Memory memory;
  uint64_t revision = 0;

  ~Buffer();
};

// JavaScript's reference to a resource. dispose() drops it, and so does closing the device.
class Child {
 public:
  explicit Child(std::shared_ptr<Device> owner);
  Child(const Child&) = delete;
  virtual ~Child();
  virtual void dispose() = 0;

  const std::shared_ptr<Device> device;
};

// Shared by a tensor and its views.
struct Storage : Child {
  using Child::Child;
  std::shared_ptr<Buffer> buffer;

  void dispose() override { buffer.reset(); }
};

struct TensorHandle : wl_handle {
  std::shared_ptr<Storage> storage;
  bool disposed = false;

  bool live() const { return !disposed && storage->buffer; }
  Region region() const;
};

// Members are destroyed last to first: the executable must go before the memory that it uses.
struct CompiledGraph {
  std::shared_ptr<Recording> recording;
  std::unique_ptr<Executable> executable;
  std::atomic<uint64_t> cancellations = 0, launches = 0;
};

class Device : public wl_device, public std::enable_shared_from_this<Device> {
 public:
  Device(std::string name, bool cuda, std::unique_ptr<Backend> backend);

  // Cancels launches, waits for the rest, and disposes of every child.
  void close();
  // Cancels launches and waits for the rest. Later work runs within its call, as exit handlers need.
  void stop_thread();
  void require_open() const;
  // Host data, waits and allocation happen once, at the call, and so cannot be part of a graph.
  void require_direct(const char* call) const;

  Backend& backend() { return *backend_; }
  Recorder& recorder() { return recorder_; }
  size_t live_bytes() const { return live_bytes_; }

  std::shared_ptr<Buffer> allocate(size_t bytes, Memory memory);
  void write(const TensorHandle& target, const void* source);
  void begin_fork();
  void run(Recording recording);
  std::shared_ptr<CompiledGraph> compile(Recording recording);
  void launch(const std::shared_ptr<CompiledGraph>& graph, uint64_t count);

  // Runs work in stream order: at once if the queue is idle. A queued failure is kept for the next wait.
  template <class Work>
  void enqueue(Work work) {
    if (queue_.idle()) return work();
    post(std::move(work));
  }

  void post(Queue::Job work);
  void drain() { queue_.drain(); }

  // In stream order: waits for the device, copies `source` if there is one, and throws what has gone wrong.
  void finish(void* target = nullptr, const Region& source = {});

 private:
  friend Buffer;
  friend Child;

  void accept(const wl_task& submitted);
  void release(const Buffer& buffer);

  const std::string name_;
  std::unique_ptr<Backend> backend_;
  Recorder recorder_;
  FaultNames fault_names_;
  std::unordered_set<Child*> children_;
  std::atomic<size_t> live_bytes_ = 0, pinned_buffers_ = 0;
  std::atomic<bool> closed_ = false;
  bool stopped_ = false;
  std::exception_ptr queued_failure_;
  Queue queue_;
};

}  // namespace wl
