#include "device.h"

#include <warpline/numeric.h>

#include <cstring>
#include <span>

namespace wl {
namespace {

constexpr uint64_t kLaunchesPerThrottle = 64;
constexpr size_t kMaxQueuedFrees = 16;

std::string describe_bytes(size_t bytes) {
  char text[64];
  std::snprintf(text, sizeof text, "%zu bytes (%.2f GiB)", bytes, bytes / double{1 << 30});
  return text;
}

void require_enough_streams(const Program& program) {
  require(streams_needed(program) <= kMaxStreams, "fork: at most 64 branches can run at the same time");
}

}  // namespace

Buffer::~Buffer() {
  device->release(*this);
}

Device& TensorHandle::owner() const {
  return *static_cast<Device*>(device);
}

bool TensorHandle::live() const {
  return !disposed && owner().find(storage);
}

const std::shared_ptr<Buffer>& TensorHandle::buffer() const {
  return static_cast<Storage*>(owner().find(storage))->buffer;
}

Region TensorHandle::region() const {
  const Footprint bytes = Footprint::of(tensor);
  return {tensor.data, static_cast<size_t>(bytes.rows), static_cast<size_t>(bytes.width),
          static_cast<size_t>(bytes.pitch)};
}

Device::Device(std::string name, bool cuda, std::unique_ptr<Backend> backend,
               std::function<void()> check_interrupt)
    : name_(std::move(name)), backend_(std::move(backend)), check_interrupt_(std::move(check_interrupt)) {
  is_cuda = cuda;
  id = name_.c_str();
  is_live = [](const wl_handle* handle) -> int32_t {
    return static_cast<const TensorHandle*>(handle)->live();
  };
  submit = [](wl_device* device, const wl_task* task, wl_error* error) {
    return catch_errors(error, [&] { static_cast<Device*>(device)->accept(*task); });
  };
}

void Device::close() {
  if (closed_.exchange(true)) return;
  recorder_ = {};
  queue_.close();
  objects_.clear();
  stopped_ = true;
  // A pinned tensor's ArrayBuffer holds its memory until V8 lets go.
  if (pinned_buffers_ == 0) backend_.reset();
}

DeviceObject* Device::find(ObjectId id) const {
  const auto found = objects_.find(id);
  return found == objects_.end() ? nullptr : found->second.get();
}

void Device::dispose(ObjectId id) {
  if (DeviceObject* object = find(id)) object->before_dispose();
  remove(id);
}

void Device::dispose() {
  for (const auto& [id, object] : objects_) object->before_dispose();
  close();
}

void Device::stop_thread() {
  if (closed_.exchange(true)) return;
  queue_.close();
  closed_ = false;
}

void Device::require_open() const {
  if (closed_) throw Error(WL_DISPOSED, "the device has been disposed");
}

void Device::require_direct(const char* call) const {
  require_open();
  if (recorder_.active()) {
    throw Error(WL_CAPTURE, std::string(call) + " cannot be called inside capture() or fork(), which only " +
                                "record device work. Call it before or after");
  }
}

std::shared_ptr<Buffer> Device::allocate(size_t bytes, Memory memory) {
  // A loop that allocates faster than the queue frees would otherwise fill the GPU.
  if (queued_frees_ > kMaxQueuedFrees && background_jobs_ == 0) drain();
  const size_t allocated = larger<size_t>(bytes, 1);
  void* data = backend_->allocate(allocated, memory);
  if (!data) {
    drain();  // frees may be waiting in the queue
    data = backend_->allocate(allocated, memory);
  }
  if (!data) {
    const MemoryInfo info = backend_->memory_info();
    throw Error(WL_OUT_OF_MEMORY, name_ + " is out of memory: " + describe_bytes(bytes) + " needed, " +
                                      describe_bytes(info.free) + " free of " + describe_bytes(info.total));
  }
  const std::shared_ptr<Buffer> buffer(new Buffer{shared_from_this(), data, bytes, memory});
  if (memory == Memory::pinned) {
    ++pinned_buffers_;
    std::memset(data, 0, bytes);
  } else {
    live_bytes_ += bytes;
    enqueue([this, buffer, allocated] { backend_->clear_new(buffer->data, allocated); });
  }
  return buffer;
}

// On whichever thread dropped the last reference.
void Device::release(const Buffer& buffer) {
  const bool pinned = buffer.memory == Memory::pinned;
  pinned ? --pinned_buffers_ : live_bytes_ -= buffer.bytes;
  ++queued_frees_;
  const auto free = [this, data = buffer.data, memory = buffer.memory] {
    backend_->release(data, memory);
    --queued_frees_;
  };
  // Freeing GPU memory waits for the GPU.
  is_cuda ? queue_.post(free) : free();
  if (pinned && closed_ && stopped_ && pinned_buffers_ == 0) backend_.reset();
}

void Device::write(const TensorHandle& target, const void* source) {
  const Region region = target.region();
  const std::shared_ptr<Buffer>& buffer = target.buffer();
  ++buffer->revision;
  if (region.bytes() == 0) return;
  if (queue_.idle() && !backend_->upload_would_wait(region.bytes())) return backend_->upload(region, source);
  const auto* bytes = static_cast<const char*>(source);
  post([this, buffer, region, copy = std::vector<char>(bytes, bytes + region.bytes())] {
    backend_->upload(region, copy.data());
  });
}

void Device::accept(const wl_task& submitted) {
  Task task{
      submitted.name, 0, std::shared_ptr<void>(submitted.closure, submitted.destroy), submitted.run, {}};
  require_open();
  if (Recorder::open_on_thread > 0 && !recorder_.active()) {
    // It would run once, now, and be missing from the graph.
    throw Error(WL_CAPTURE, std::string(submitted.name) + ": its tensors are on another device (" + name_ +
                                ") than the one whose capture() or fork() is open");
  }
  if (!recorder_.in_fork()) fault_decoder_.begin_group();
  task.fault_site = fault_decoder_.next_site(submitted.name);
  task.buffers.reserve(submitted.operand_count);
  for (const wl_operand& operand : std::span(submitted.operands, submitted.operand_count)) {
    const auto& tensor = *static_cast<const TensorHandle*>(operand.handle);
    Buffer* buffer = task.buffers.emplace_back(tensor.buffer()).get();
    if (recorder_.active()) {
      task.accesses.push_back({buffer, Footprint::of(tensor.tensor), operand.written != 0});
    } else if (operand.written) {
      ++buffer->revision;
    }
  }
  if (recorder_.active()) return recorder_.add({std::move(task)});
  enqueue([this, task = std::move(task)] { backend_->run(task); });
}

void Device::begin_fork() {
  if (!recorder_.in_fork()) fault_decoder_.begin_group();
  recorder_.begin_fork();
}

void Device::embed(const Program& program, bool with_forks) {
  require_open();
  if (!recorder_.active()) {
    throw Error(WL_CAPTURE,
                "embed() can only be called inside capture() or fork() of the graph's own device. Use "
                "launch() elsewhere");
  }
  const auto add = [this](Step step) {
    if (!recorder_.in_fork()) fault_decoder_.begin_group();
    for_each_task(step, [this](Task& task) { task.fault_site = fault_decoder_.next_site(task.name); });
    recorder_.add(std::move(step));
  };
  for (const Step& step : program) {
    with_forks ? add(step) : for_each_task(step, [&](const Task& task) { add({task}); });
  }
}

void Device::run(Recording recording) {
  require_enough_streams(recording.program);
  for (Buffer* buffer : recording.written) ++buffer->revision;
  enqueue([this, program = std::move(recording.program)] { backend_->run(program); });
}

std::shared_ptr<CompiledGraph> Device::compile(Recording recording) {
  require_enough_streams(recording.program);
  const auto graph = std::make_shared<CompiledGraph>();
  graph->recording = std::make_shared<Recording>(std::move(recording));
  graph->executable = backend_->compile({graph->recording, &graph->recording->program});
  return graph;
}

void Device::launch(const std::shared_ptr<CompiledGraph>& graph, uint64_t count) {
  if (count == 0) return;
  for (Buffer* buffer : graph->recording->written) ++buffer->revision;
  auto work = [this, graph, count, cancellations = graph->cancellations.load()] {
    for (uint64_t done = 0; done < count && !closed_ && graph->cancellations == cancellations;) {
      graph->executable->launch();
      ++graph->launches;
      if (++done % kLaunchesPerThrottle == 0) backend_->throttle();
    }
  };
  count == 1 ? enqueue(std::move(work)) : post_background(std::move(work));
}

void Device::run_queued(const Queue::Job& work) {
  try {
    work();
  } catch (...) {
    if (!queued_failure_) queued_failure_ = std::current_exception();
  }
}

void Device::post(Queue::Job work) {
  queue_.post([this, work = std::move(work)] { run_queued(work); });
}

void Device::post_background(Queue::Job work) {
  ++background_jobs_;
  queue_.post([this, work = std::move(work)] {
    run_queued(work);
    --background_jobs_;
  });
}

void Device::finish(void* target, const Region& source) {
  // Closing cancels launches, so what a read would find is not what was asked for.
  require_open();
  source.bytes() > 0 ? backend_->download(target, source) : backend_->wait();
  const uint64_t fault = backend_->take_fault();
  if (queued_failure_) std::rethrow_exception(std::exchange(queued_failure_, nullptr));
  if (fault != fault_key::kNone) throw Error(WL_FAULT, fault_decoder_.describe(fault));
}

}  // namespace wl
