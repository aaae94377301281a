// Turns launchers into JavaScript functions. A package's binding.cc is one line per operation:
//
//   WL_ADDON(addon) { addon.operation<scale>("scale"); }
//
// A launcher is `void scale(const wl::Stream&, const Arguments&)`. Its argument struct lists its members with
// WL_FIELDS, and may have:
//   void check() const               run at the call; must wl::require whatever memory safety depends on
//   static constexpr bool in_place   an output may be the very same view as an input
#pragma once

#include <memory>

#include "arguments.h"
#include "stream.h"

namespace wl {

// The core's loadAddon turns the status into an error class.
inline Napi::Error to_javascript(Napi::Env env, wl_status status, const std::string& message) {
  Napi::Error error = Napi::Error::New(env, message);
  error.Set("warplineStatus", Napi::Number::New(env, status));
  return error;
}

class Addon {
 public:
  Addon(Napi::Env env, Napi::Object exports) : env_(env), exports_(exports) {
    exports.Set("abi", WL_ABI);
    exports.Set("architectures", WL_ARCHITECTURES);
  }

  // `name` is what errors and faults call it: the public function or method. One launcher may have several.
  template <auto launcher>
  void operation(const char* name) {
    exports_.Set(name, Napi::Function::New<call<launcher>>(env_, name, const_cast<char*>(name)));
  }

  // A limit or layout that the TypeScript side must agree on.
  void constant(const char* name, double value) { exports_.Set(name, value); }

  Napi::Object exports() const { return exports_; }

 private:
  template <class Arguments>
  static Arguments arguments_of(void (*)(const Stream&, const Arguments&));

  template <auto launcher, class Arguments>
  static wl_status run(const void* closure, const wl_stream* stream, wl_error* error) {
    return catch_errors(error, [&] { launcher(Stream(*stream), *static_cast<const Arguments*>(closure)); });
  }

  template <auto launcher>
  static void call(const Napi::CallbackInfo& info) {
    using Arguments = decltype(arguments_of(launcher));
    const char* name = static_cast<const char*>(info.Data());
    auto arguments = std::make_unique<Arguments>();
    ArgumentReader reader;
    try {
      reader.read(info[0], "the arguments", *arguments);
      require(!reader.operands.empty(), "needs a tensor");
      reader.refuse_disposed();
      if constexpr (requires { arguments->check(); }) arguments->check();
      reader.refuse_overlaps(requires { requires Arguments::in_place; });
    } catch (const Error& error) {
      throw to_javascript(info.Env(), error.status, std::string(name) + ": " + error.what());
    }
    const auto destroy = [](void* closure) { delete static_cast<Arguments*>(closure); };
    wl_device* device = reader.operands[0].handle->device;
    refuse_missing_kernels(info.Env(), *device, name);
    submit(info.Env(), device,
           {name, arguments.release(), run<launcher, Arguments>, destroy, reader.operands.data(),
            reader.operands.size()});
  }

  static void refuse_missing_kernels(Napi::Env env, const wl_device& device, const std::string& name) {
    if (device.is_cuda && WL_ARCHITECTURES[0] == '\0') {
      throw to_javascript(
          env, WL_DEVICE_ERROR,
          name + ": its package was built without CUDA. Put nvcc on the PATH and build it again");
    }
  }

  static void submit(Napi::Env env, wl_device* device, const wl_task& task) {
    wl_error error;
    const wl_status status = device->submit(device, &task, &error);
    if (status != WL_OK) throw to_javascript(env, status, error.message);
  }

  Napi::Env env_;
  Napi::Object exports_;
};

}  // namespace wl

#define WL_ADDON(addon)                                                 \
  static void define_addon(wl::Addon& addon);                           \
  static Napi::Object load_addon(Napi::Env env, Napi::Object exports) { \
    wl::Addon loading(env, exports);                                    \
    define_addon(loading);                                              \
    return exports;                                                     \
  }                                                                     \
  NODE_API_MODULE(addon, load_addon)                                    \
  static void define_addon(wl::Addon& addon)
