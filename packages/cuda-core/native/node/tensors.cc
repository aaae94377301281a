// Allocating, viewing, writing and reading tensors.
#include "exports.h"

namespace wl {
namespace {

// A pinned tensor's ArrayBuffer has its own reference to the memory, so that it is safe to keep the array
// alone.
struct Mapping {
  std::shared_ptr<Buffer> buffer;
};

class TensorStorage final : public Storage {
 public:
  Finalizer finalizer;

  TensorStorage(Napi::Env env, std::shared_ptr<Buffer> held) : env_(env) {
    buffer = std::move(held);
    report_to_v8(buffer->bytes);
  }

  ~TensorStorage() override { report_to_v8(-static_cast<int64_t>(buffer->bytes)); }

  Napi::ArrayBuffer map() {
    using Owner = std::shared_ptr<Mapping>;
    auto* owner = new Owner(new Mapping{buffer});
    mapping_ = *owner;
    const auto release = [](Napi::Env, void*, Owner* held) { delete held; };
    const auto memory = Napi::ArrayBuffer::New(env_, buffer->data, buffer->bytes, release, owner);
    mapped_ = Napi::Weak(memory);
    return memory;
  }

  // Empties the array, after which its reference can go at once. If the user has transferred the ArrayBuffer,
  // the memory is reachable through another one, and stays until that is collected.
  void before_dispose() override {
    if (mapped_.IsEmpty()) return;
    Napi::ArrayBuffer memory = mapped_.Value();
    if (memory.IsEmpty() || memory.IsDetached()) return;
    memory.Detach();
    if (const auto mapping = mapping_.lock()) mapping->buffer.reset();
  }

 private:
  // V8 collects forgotten tensors sooner if it knows what they hold.
  void report_to_v8(int64_t change) {
    int64_t total;
    napi_adjust_external_memory(env_, change, &total);
  }

  napi_env env_;
  Napi::Reference<Napi::ArrayBuffer> mapped_;
  std::weak_ptr<Mapping> mapping_;
};

TensorHandle& live_tensor(Napi::Value value, const char* call) {
  TensorHandle& handle = tensor_of(value);
  if (!handle.live()) throw Error(WL_DISPOSED, std::string(call) + ": the tensor has been disposed");
  return handle;
}

TensorHandle& tensor_for_transfer(Napi::Value value, const char* call) {
  TensorHandle& handle = live_tensor(value, call);
  handle.owner().require_direct(call);
  return handle;
}

TensorStorage& storage_of(const TensorHandle& handle) {
  return static_cast<TensorStorage&>(*handle.owner().find(handle.storage));
}

// The call's second to fifth arguments are the dtype, rows, cols and stride.
wl_tensor layout_of(Call call) {
  wl_tensor tensor{nullptr, integer_of(call[2]), integer_of(call[3]), integer_of(call[4]),
                   static_cast<wl_dtype>(integer_of(call[1]))};
  if (tensor.rows <= 1 || tensor.cols == 0) tensor.stride = tensor.cols;
  return tensor;
}

size_t extent_of(const wl_tensor& tensor) {
  return tensor.rows == 0 ? 0 : ((tensor.rows - 1) * tensor.stride + tensor.cols) * dtype_bytes(tensor.dtype);
}

// The handle is built in the ArrayBuffer that is the call's last argument, which the caller keeps alive.
Napi::Value wrap_tensor(Call call, const Storage& storage, size_t offset) {
  wl_tensor tensor = layout_of(call);
  const Buffer& buffer = *storage.buffer;
  if (extent_of(tensor) == 0) offset = 0;
  require(offset <= buffer.bytes && extent_of(tensor) <= buffer.bytes - offset,
          "the view exceeds its tensor");
  tensor.data = static_cast<char*>(buffer.data) + offset;
  auto memory = call[call.Length() - 1].As<Napi::ArrayBuffer>();
  require(memory.ByteLength() == sizeof(TensorHandle), "no room for a handle");
  return make_handle(call.Env(), new (memory.Data()) TensorHandle{{tensor, storage.device}, storage.id},
                     kTensorTag);
}

Napi::Value allocate(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct("Allocation");
  auto buffer =
      device.allocate(extent_of(layout_of(call)), call[5].ToBoolean() ? Memory::pinned : Memory::device);
  TensorStorage& storage = device.add(std::make_unique<TensorStorage>(call.Env(), std::move(buffer)));
  const Napi::Value handle = wrap_tensor(call, storage, 0);
  storage.finalizer.attach(handle, storage);
  return handle;
}

Napi::Value view(Call call) {
  return wrap_tensor(call, storage_of(live_tensor(call[0], "view")), integer_of(call[5]));
}

void dispose_tensor(Call call) {
  TensorHandle& handle = tensor_of(call[0]);
  handle.disposed = true;
  if (call[1].ToBoolean()) handle.owner().dispose(handle.storage);
}

bool is_live(Call call) {
  return tensor_of(call[0]).live();
}

double revision(Call call) {
  return live_tensor(call[0], "revision").buffer()->revision;
}

Napi::Value map_pinned(Call call) {
  return storage_of(live_tensor(call[0], "pinned()")).map();
}

void* bytes_of(Napi::Value array, size_t expected) {
  void* data = nullptr;
  require(array.IsTypedArray() && array.As<Napi::TypedArray>().ByteLength() == expected,
          "the array no longer has the tensor's size");
  napi_get_typedarray_info(array.Env(), array, nullptr, nullptr, &data, nullptr, nullptr);
  return data;
}

void write(Call call) {
  const TensorHandle& handle = tensor_for_transfer(call[0], "write()");
  handle.owner().write(handle, bytes_of(call[1], handle.region().bytes()));
}

void read_sync(Call call) {
  const TensorHandle& handle = tensor_for_transfer(call[0], "readSync()");
  Device& device = handle.owner();
  device.drain();
  device.finish(bytes_of(call[1], handle.region().bytes()), handle.region());
}

// The device's thread never touches the array: JavaScript may transfer it meanwhile.
Napi::Value read(Call call) {
  const TensorHandle& handle = tensor_for_transfer(call[0], "read()");
  const Region region = handle.region();
  const std::shared_ptr<char[]> staged(new char[region.bytes()]);
  // A raw reference, because copies of the result function are destroyed on the device's thread.
  napi_ref array;
  napi_create_reference(call.Env(), call[1], 1, &array);
  const auto fetch = [buffer = handle.buffer(), region, staged] {
    buffer->device->finish(staged.get(), region);
  };
  const auto deliver = [array, staged, bytes = region.bytes()](Napi::Env env, bool succeeded) {
    napi_value target;
    napi_get_reference_value(env, array, &target);
    napi_delete_reference(env, array);
    if (succeeded && bytes > 0) std::memcpy(bytes_of({env, target}, bytes), staged.get(), bytes);
  };
  return promise_of(call.Env(), handle.owner(), fetch, deliver);
}

// JavaScript has no 16-bit float arrays to round with.
Napi::Value narrow(Call call) {
  const auto values = call[1].As<Napi::Float64Array>();
  auto bits = Napi::Uint16Array::New(call.Env(), values.ElementLength());
  const bool brain = integer_of(call[0]) == WL_BF16;
  for (size_t index = 0; index < values.ElementLength(); ++index) {
    bits[index] = brain ? convert<bf16>(values[index]).bits : convert<f16>(values[index]).bits;
  }
  return bits;
}

}  // namespace

void export_tensors(Napi::Object exports) {
  exports.Set("tensorHandleBytes", sizeof(TensorHandle));
  define<allocate>(exports, "allocate");
  define<view>(exports, "view");
  define<dispose_tensor>(exports, "disposeTensor");
  define<is_live>(exports, "isLive");
  define<revision>(exports, "revision");
  define<map_pinned>(exports, "mapPinned");
  define<write>(exports, "write");
  define<read_sync>(exports, "readSync");
  define<read>(exports, "read");
  define<narrow>(exports, "narrow");
}

}  // namespace wl
