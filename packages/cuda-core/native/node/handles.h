// How JavaScript refers to devices and to the objects that they own.
//
// Node runs finalizers only between turns of the event loop. So that a synchronous loop does not grow,
// nothing here waits for one: dispose() deletes an object together with its finalizer, and a handle itself
// needs none.
#pragma once

#include <warpline/binding.h>

#include "../runtime/device.h"

namespace wl {

template <class T>
Napi::Value make_handle(Napi::Env env, T* data, const napi_type_tag& tag) {
  const auto external = Napi::External<T>::New(env, data);
  external.TypeTag(&tag);
  return external;
}

template <class T>
T* data_of(Napi::Value handle, const napi_type_tag& tag) {
  require(handle.IsExternal() && handle.As<Napi::External<T>>().CheckTypeTag(&tag), "not a Warpline handle");
  return handle.As<Napi::External<T>>().Data();
}

struct DeviceHandle {
  static constexpr napi_type_tag kTag = {kTensorTag.lower, 1};
  std::shared_ptr<Device> device;

  ~DeviceHandle() { device->close(); }
};

inline Device& device_of(Napi::Value handle) {
  return *data_of<DeviceHandle>(handle, DeviceHandle::kTag)->device;
}

// A member of a device's object, which removes that object once its handle has been garbage-collected.
class Finalizer {
 public:
  Finalizer() = default;
  Finalizer(const Finalizer&) = delete;

  ~Finalizer() {
    if (reference_) napi_delete_reference(env_, reference_);
  }

  void attach(Napi::Value handle, DeviceObject& object) {
    env_ = handle.Env();
    const auto finalize = [](auto, void* data, void*) {
      const auto* collected = static_cast<DeviceObject*>(data);
      collected->device->remove(collected->id);
    };
    NAPI_THROW_IF_FAILED_VOID(env_,
                              napi_add_finalizer(env_, handle, &object, finalize, nullptr, &reference_));
  }

 private:
  napi_env env_ = nullptr;
  napi_ref reference_ = nullptr;
};

// The handle of a graph or an event holds its id in place of a pointer, and so stays safe after a dispose().
template <class T>
Napi::Value add_object(Napi::Env env, Device& device, std::unique_ptr<T> owned) {
  T& object = device.add(std::move(owned));
  const Napi::Value handle = make_handle(env, reinterpret_cast<char*>(object.id), T::kTag);
  object.finalizer.attach(handle, object);
  return handle;
}

template <class T>
ObjectId id_of(Napi::Value handle) {
  return reinterpret_cast<ObjectId>(data_of<char>(handle, T::kTag));
}

template <class T>
T& live_object(const Device& device, Napi::Value handle) {
  DeviceObject* object = device.find(id_of<T>(handle));
  if (!object) throw Error(WL_DISPOSED, std::string("the ") + T::kName + " has been disposed");
  return static_cast<T&>(*object);
}

inline TensorHandle& tensor_of(Napi::Value handle) {
  return *data_of<TensorHandle>(handle, kTensorTag);
}

}  // namespace wl
