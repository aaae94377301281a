// Opening, waiting for and closing devices.
#include "exports.h"

namespace wl {
namespace {

Environment& environment_of(Napi::Env env) {
  return *env.GetInstanceData<Environment>();
}

void close_devices(Environment* environment) {
  for (const auto& known : environment->devices) {
    if (const auto device = known.lock()) device->close();
  }
}

// Once a worker is being terminated, Node fails every call that could run JavaScript, such as this one.
void throw_if_terminating(Napi::Env env) {
  napi_value ignored;
  if (napi_coerce_to_bool(env, env.Undefined(), &ignored) != napi_ok) {
    throw Error(WL_DISPOSED, "the thread is being terminated");
  }
}

Napi::Value wrap_device(Napi::Env env, std::string name, bool cuda, std::unique_ptr<Backend> backend) {
  const auto device = std::make_shared<Device>(std::move(name), cuda, std::move(backend),
                                               [env] { throw_if_terminating(env); });
  auto& devices = environment_of(env).devices;
  std::erase_if(devices, [](const auto& known) { return known.expired(); });
  devices.push_back(device);
  const auto handle = Napi::External<DeviceHandle>::New(env, new DeviceHandle{device},
                                                        [](Napi::Env, DeviceHandle* data) { delete data; });
  handle.TypeTag(&DeviceHandle::kTag);
  return handle;
}

Napi::Value open_cpu_device(Call call) {
  return wrap_device(call.Env(), "cpu", false,
                     open_cpu(integer_of(call[0]), call[1].ToBoolean(), integer_of(call[2])));
}

Napi::Value open_cuda_device(Call call) {
  const int ordinal = integer_of(call[0]);
  return wrap_device(call.Env(), "cuda:" + std::to_string(ordinal), true,
                     open_cuda(ordinal, call[1].ToBoolean()));
}

Napi::Value probe(Call call) {
  const CudaProbe found = probe_cuda();
  auto gpus = Napi::Array::New(call.Env());
  for (const Gpu& gpu : found.gpus) {
    auto entry = Napi::Object::New(call.Env());
    entry["name"] = gpu.name;
    entry["capability"] = gpu.capability;
    entry["processors"] = gpu.processors;
    entry["memoryBytes"] = static_cast<double>(gpu.memory_bytes);
    gpus[gpus.Length()] = entry;
  }
  auto result = Napi::Object::New(call.Env());
  result["driverVersion"] = found.driver_version;
  result["runtimeVersion"] = found.runtime_version;
  result["problem"] = found.problem;
  result["gpus"] = gpus;
  return result;
}

void close_device(Call call) {
  device_of(call[0]).dispose();
}

void stop_threads(Call call) {
  for (const auto& known : environment_of(call.Env()).devices) {
    if (const auto device = known.lock()) device->stop_thread();
  }
}

double live_bytes(Call call) {
  return device_of(call[0]).live_bytes();
}

Napi::Value memory_info(Call call) {
  Device& device = device_of(call[0]);
  device.require_open();
  const MemoryInfo info = device.backend().memory_info();
  auto result = Napi::Object::New(call.Env());
  result["free"] = static_cast<double>(info.free);
  result["total"] = static_cast<double>(info.total);
  return result;
}

Napi::Value synchronize(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct("synchronize()");
  return promise_of(
      call.Env(), device, [&device] { device.finish(); }, [](Napi::Env, bool) {});
}

void synchronize_sync(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct("synchronizeSync()");
  device.drain();
  device.finish();
}

}  // namespace

Napi::Promise promise_of(Napi::Env env, Device& device, std::function<void()> work,
                         std::function<void(Napi::Env, bool)> deliver) {
  Environment& environment = environment_of(env);
  const auto deferred = Napi::Promise::Deferred::New(env);
  // Only a pending promise keeps the process alive.
  if (environment.pending_promises++ == 0) environment.completions.Ref(env);
  device.post_background([&environment, deferred, work = std::move(work), deliver = std::move(deliver)] {
    wl_error error = {};
    const wl_status status = catch_errors(&error, work);
    environment.completions.NonBlockingCall([=, &environment](Napi::Env env, Napi::Function) {
      if (--environment.pending_promises == 0) environment.completions.Unref(env);
      try {
        deliver(env, status == WL_OK);
        if (status != WL_OK) throw Error(status, error.message);
        deferred.Resolve(env.Undefined());
      } catch (const Error& failure) {
        deferred.Reject(to_javascript(env, failure.status, failure.what()).Value());
      }
    });
  });
  return deferred.Promise();
}

void export_devices(Napi::Object exports) {
  Napi::Env env = exports.Env();
  auto* environment = new Environment;
  env.SetInstanceData(environment);
  environment->completions =
      Napi::ThreadSafeFunction::New(env, Napi::Function::New(env, [](Call) {}), "warpline", 0, 1);
  environment->completions.Unref(env);
  // Hooks run last to first, so device threads have stopped before `completions` goes.
  env.AddCleanupHook(close_devices, environment);

  define<open_cpu_device>(exports, "openCpu");
  define<open_cuda_device>(exports, "openCuda");
  define<probe>(exports, "probe");
  define<close_device>(exports, "closeDevice");
  define<stop_threads>(exports, "stopThreads");
  define<live_bytes>(exports, "liveBytes");
  define<memory_info>(exports, "memoryInfo");
  define<synchronize>(exports, "synchronize");
  define<synchronize_sync>(exports, "synchronizeSync");
}

}  // namespace wl
