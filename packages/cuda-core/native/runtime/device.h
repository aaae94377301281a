// A back end behind a queue. Methods are for the JavaScript thread, unless they say otherwise.
#pragma once

#include <exception>
#include <unordered_map>

#include "backend.h"
#include "fault_decoder.h"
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

// Never reused on a device.
using ObjectId = uintptr_t;

// A tensor's storage, a graph or an event. Its device owns it until it is removed or the device is closed.
struct DeviceObject {
  Device* device = nullptr;
  ObjectId id = 0;

  virtual ~DeviceObject() = default;
  // Called just before a dispose() deletes the object, but not when the garbage collector does.
  virtual void before_dispose() {}
};

// The memory that a tensor shares with its views.
struct Storage : DeviceObject {
  std::shared_ptr<Buffer> buffer;
};

// A tensor or a view. It lives in memory that JavaScript frees, so it must need no destructor.
struct TensorHandle : wl_handle {
  ObjectId storage;
  bool disposed = false;

  Device& owner() const;
  bool live() const;
  // Only for a live tensor.
  const std::shared_ptr<Buffer>& buffer() const;
  Region region() const;
};
static_assert(std::is_trivially_destructible_v<TensorHandle>);

// Members are destroyed last to first: the executable must go before the memory that it uses.
struct CompiledGraph {
  std::shared_ptr<Recording> recording;
  std::unique_ptr<Executable> executable;
  std::atomic<uint64_t> cancellations = 0, launches = 0;
};

class Device : public wl_device, public std::enable_shared_from_this<Device> {
 public:
  // `check_interrupt` is called during a blocking wait, and throws if the JavaScript thread must stop.
  Device(std::string name, bool cuda, std::unique_ptr<Backend> backend,
         std::function<void()> check_interrupt);

  // Cancels launches, waits for the rest, and deletes every object.
  void close();
  // Cancels launches and waits for the rest. Later work runs within its call, as exit handlers need.
  void stop_thread();
  void require_open() const;
  // Host data, waits and allocation happen once, at the call, and so cannot be part of a graph.
  void require_direct(const char* call) const;

  Backend& backend() { return *backend_; }
  Recorder& recorder() { return recorder_; }
  size_t live_bytes() const { return live_bytes_; }

  template <class Object>
  Object& add(std::unique_ptr<Object> owned) {
    Object& object = *owned;
    object.device = this;
    object.id = ++last_id_;
    objects_.emplace(object.id, std::move(owned));
    return object;
  }

  // Null once the object has been removed.
  DeviceObject* find(ObjectId id) const;
  void remove(ObjectId id) { objects_.erase(id); }
  // As remove() and close(), but at the user's request.
  void dispose(ObjectId id);
  void dispose();

  std::shared_ptr<Buffer> allocate(size_t bytes, Memory memory);
  void write(const TensorHandle& target, const void* source);
  void begin_fork();
  // Adds a copy of a graph's work to what is being recorded.
  void embed(const Program& program, bool with_forks);
  void run(Recording recording);
  std::shared_ptr<CompiledGraph> compile(Recording recording);
  void launch(const std::shared_ptr<CompiledGraph>& graph, uint64_t count);

  // Runs work in stream order: at once if the queue is idle. A queued failure is kept for the next wait.
  template <class Work>
  void enqueue(Work work) {
    if (queue_.idle()) return work();
    post(std::move(work));
  }

  // Queues work that may take any length of time, and so must never run on the JavaScript thread.
  void post_background(Queue::Job work);
  void drain() { queue_.drain(check_interrupt_); }

  // In stream order: waits for the device, copies `source` if there is one, and throws what has gone wrong.
  void finish(void* target = nullptr, const Region& source = {});

 private:
  friend Buffer;

  void post(Queue::Job work);
  void run_queued(const Queue::Job& work);
  void accept(const wl_task& submitted);
  void release(const Buffer& buffer);

  const std::string name_;
  std::unique_ptr<Backend> backend_;
  const std::function<void()> check_interrupt_;
  Recorder recorder_;
  FaultDecoder fault_decoder_;
  std::unordered_map<ObjectId, std::unique_ptr<DeviceObject>> objects_;
  ObjectId last_id_ = 0;
  std::atomic<size_t> live_bytes_ = 0, pinned_buffers_ = 0, queued_frees_ = 0, background_jobs_ = 0;
  std::atomic<bool> closed_ = false;
  bool stopped_ = false;
  std::exception_ptr queued_failure_;
  Queue queue_;
};

}  // namespace wl
