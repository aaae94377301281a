// Allocating, viewing, writing and reading tensors.
#include "exports.h"

namespace wl {
namespace {

// Tells V8 what a forgotten tensor holds, so that it collects sooner.
class ReportedStorage final : public Storage {
 public:
  ReportedStorage(Napi::Env env, std::shared_ptr<Buffer> held) : Storage(held->device), env_(env) {
    buffer = std::move(held);
    report(buffer->bytes);
  }

  ~ReportedStorage() override { dispose(); }

  void dispose() override {
    if (buffer) report(-static_cast<int64_t>(buffer->bytes));
    Storage::dispose();
  }

 private:
  void report(int64_t change) {
    int64_t total;
    napi_adjust_external_memory(env_, change, &total);
  }

  napi_env env_;
};

TensorHandle& any_tensor(Napi::Value value) {
  return unwrap<TensorHandle>(value, kTensorTag);
}

TensorHandle& live_tensor(Napi::Value value, const char* call) {
  TensorHandle& handle = any_tensor(value);
  if (!handle.live()) throw Error(WL_DISPOSED, std::string(call) + ": the tensor has been disposed");
  return handle;
}

TensorHandle& tensor_for_transfer(Napi::Value value, const char* call) {
  TensorHandle& handle = live_tensor(value, call);
  handle.storage->device->require_direct(call);
  return handle;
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

Napi::Value wrap_tensor(Napi::Env env, wl_tensor tensor, std::shared_ptr<Storage> storage, size_t offset) {
  const Buffer& buffer = *storage->buffer;
  if (extent_of(tensor) == 0) offset = 0;
  require(offset <= buffer.bytes && extent_of(tensor) <= buffer.bytes - offset,
          "the view exceeds its tensor");
  tensor.data = static_cast<char*>(buffer.data) + offset;
  const wl_handle shared{tensor, storage->device.get()};
  return wrap(env, std::make_unique<TensorHandle>(TensorHandle{shared, std::move(storage)}), kTensorTag);
}

Napi::Value allocate(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct("Allocation");
  const wl_tensor tensor = layout_of(call);
  auto buffer = device.allocate(extent_of(tensor), call[5].ToBoolean() ? Memory::pinned : Memory::device);
  return wrap_tensor(call.Env(), tensor, std::make_shared<ReportedStorage>(call.Env(), std::move(buffer)), 0);
}

Napi::Value view(Call call) {
  return wrap_tensor(call.Env(), layout_of(call), live_tensor(call[0], "view").storage, integer_of(call[5]));
}

void dispose(Call call) {
  TensorHandle& handle = any_tensor(call[0]);
  handle.disposed = true;
  if (call[1].ToBoolean()) handle.storage->dispose();
}

bool is_live(Call call) {
  return any_tensor(call[0]).live();
}

double revision(Call call) {
  return live_tensor(call[0], "revision").storage->buffer->revision;
}

// The ArrayBuffer has its own reference, so no way of keeping it can reach freed memory.
Napi::Value map_pinned(Call call) {
  using Reference = std::shared_ptr<Buffer>;
  const Reference& buffer = live_tensor(call[0], "pinned()").storage->buffer;
  const auto release = [](Napi::Env, void*, Reference* held) { delete held; };
  return Napi::ArrayBuffer::New(call.Env(), buffer->data, buffer->bytes, release, new Reference(buffer));
}

void detach(Call call) {
  auto memory = call[0].As<Napi::ArrayBuffer>();
  if (!memory.IsDetached()) memory.Detach();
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
  handle.storage->device->write(handle, bytes_of(call[1], handle.region().bytes()));
}

void read_sync(Call call) {
  const TensorHandle& handle = tensor_for_transfer(call[0], "readSync()");
  Device& device = *handle.storage->device;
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
  const auto fetch = [buffer = handle.storage->buffer, region, staged] {
    buffer->device->finish(staged.get(), region);
  };
  const auto deliver = [array, staged, bytes = region.bytes()](Napi::Env env, bool succeeded) {
    napi_value target;
    napi_get_reference_value(env, array, &target);
    napi_delete_reference(env, array);
    if (succeeded && bytes > 0) std::memcpy(bytes_of({env, target}, bytes), staged.get(), bytes);
  };
  return promise_of(call.Env(), *handle.storage->device, fetch, deliver);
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
  define<allocate>(exports, "allocate");
  define<view>(exports, "view");
  define<dispose>(exports, "disposeTensor");
  define<is_live>(exports, "isLive");
  define<revision>(exports, "revision");
  define<map_pinned>(exports, "mapPinned");
  define<detach>(exports, "detach");
  define<write>(exports, "write");
  define<read_sync>(exports, "readSync");
  define<read>(exports, "read");
  define<narrow>(exports, "narrow");
}

}  // namespace wl
