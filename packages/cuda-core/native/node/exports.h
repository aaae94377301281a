// What the core's hand-written bindings share. Only the core's own TypeScript calls them.
#pragma once

#include "handles.h"

namespace wl {

using Call = const Napi::CallbackInfo&;

// One per JavaScript thread.
struct Environment {
  std::vector<std::weak_ptr<Device>> devices;
  Napi::ThreadSafeFunction completions;
  int64_t pending_promises = 0;
};

template <auto function>
void define(Napi::Object exports, const char* name) {
  const auto guarded = [](Call call) -> Napi::Value {
    try {
      if constexpr (std::is_void_v<decltype(function(call))>) {
        function(call);
        return call.Env().Undefined();
      } else {
        return Napi::Value::From(call.Env(), function(call));
      }
    } catch (const Error& error) {
      throw to_javascript(call.Env(), error.status, error.what());
    } catch (const std::bad_alloc&) {
      throw to_javascript(call.Env(), WL_OUT_OF_MEMORY, "the host is out of memory");
    }
  };
  exports.Set(name, Napi::Function::New(exports.Env(), guarded, name));
}

inline int64_t integer_of(Napi::Value value) {
  return value.As<Napi::Number>().Int64Value();
}

// Runs `work` on the device's thread, in stream order, then `deliver` on this one, and settles the promise.
Napi::Promise promise_of(Napi::Env env, Device& device, std::function<void()> work,
                         std::function<void(Napi::Env, bool succeeded)> deliver);

void export_devices(Napi::Object exports);
void export_tensors(Napi::Object exports);
void export_graphs(Napi::Object exports);
void export_files(Napi::Object exports);

}  // namespace wl
