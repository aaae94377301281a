#include "device.h"

#include <warpline/numeric.h>

#include <cstring>

namespace wl {
namespace {

constexpr uint64_t kLaunchesBetweenPaces = 64;

std::string describe_bytes(size_t bytes) {
  char text[64];
  std::snprintf(text, sizeof text, "%zu bytes (%.2f GiB)", bytes, bytes / double{1 << 30});
  return text;
}

void require_narrow(const Program& program) {
  require(width_of(program) <= kMostStreams, "fork: at most 64 branches can run side by side");
}

}  // namespace

Buffer::~Buffer() {
  device->release(*this);
}

Child::Child(std::shared_ptr<Device> owner) : device(std::move(owner)) {
  device->children_.insert(this);
}

Child::~Child() {
  device->children_.erase(this);
}

Region TensorHandle::region() const {
  const size_t size = dtype_bytes(tensor.dtype), rows = tensor.rows, width = tensor.cols * size;
  if (tensor.stride == tensor.cols) return {tensor.data, 1, rows * width, rows * width};
  return {tensor.data, rows, width, tensor.stride * size};
}

Device::Device(std::string name, bool cuda, std::unique_ptr<Backend> backend)
    : name_(std::move(name)), backend_(std::move(backend)) {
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
  for (Child* child : children_) child->dispose();
  stopped_ = true;
  // A pinned tensor's ArrayBuffer holds its memory until V8 lets go.
  if (pinned_buffers_ == 0) backend_.reset();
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
  const auto free = [this, data = buffer.data, memory = buffer.memory] { backend_->release(data, memory); };
  // Freeing GPU memory waits for the GPU.
  is_cuda ? queue_.post(free) : free();
  if (pinned && closed_ && stopped_ && pinned_buffers_ == 0) backend_.reset();
}

void Device::write(const TensorHandle& target, const void* source) {
  const Region region = target.region();
  const std::shared_ptr<Buffer>& buffer = target.storage->buffer;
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
  if (!recorder_.in_fork()) fault_names_.begin_group();
  task.fault_site = fault_names_.next_site(submitted.name);
  task.buffers.reserve(submitted.operand_count);
  for (size_t index = 0; index < submitted.operand_count; ++index) {
    const wl_operand& operand = submitted.operands[index];
    const auto& buffer =
        task.buffers.emplace_back(static_cast<const TensorHandle*>(operand.handle)->storage->buffer);
    if (!operand.written) continue;
    recorder_.active() ? recorder_.note_written(buffer.get()) : void(++buffer->revision);
  }
  if (recorder_.active()) return recorder_.add(std::move(task));
  enqueue([this, task = std::move(task)] { backend_->run(task); });
}

void Device::begin_fork() {
  if (!recorder_.in_fork()) fault_names_.begin_group();
  recorder_.begin_fork();
}

void Device::run(Recording recording) {
  require_narrow(recording.program);
  for (Buffer* buffer : recording.written) ++buffer->revision;
  enqueue([this, program = std::move(recording.program)] { backend_->run(program); });
}

std::shared_ptr<CompiledGraph> Device::compile(Recording recording) {
  require_narrow(recording.program);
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
      if (++done % kLaunchesBetweenPaces == 0) backend_->keep_pace();
    }
  };
  count == 1 ? enqueue(std::move(work)) : post(std::move(work));
}

void Device::post(Queue::Job work) {
  queue_.post([this, work = std::move(work)] {
    try {
      work();
    } catch (...) {
      if (!queued_failure_) queued_failure_ = std::current_exception();
    }
  });
}

void Device::finish(void* target, const Region& source) {
  // Closing cancels launches, so what a read would find is not what was asked for.
  require_open();
  source.bytes() > 0 ? backend_->download(target, source) : backend_->wait();
  const uint64_t fault = backend_->take_fault();
  if (queued_failure_) std::rethrow_exception(std::exchange(queued_failure_, nullptr));
  if (fault != fault_key::kNone) throw Error(WL_FAULT, fault_names_.describe(fault));
}

}  // namespace wl
