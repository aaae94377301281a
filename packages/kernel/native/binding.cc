#include <warpline/binding.h>

#include <mutex>
#include <set>

#include "interpreter.h"

namespace {

using namespace wl::kernel;

template <class T>
std::vector<T> vector_of(Napi::Value value) {
  const auto array = value.As<Napi::TypedArrayOf<T>>();
  return {array.Data(), array.Data() + array.ElementLength()};
}

Napi::Value add_bytecode(const Napi::CallbackInfo& info) {
  const auto given = info[0].As<Napi::Object>();
  const auto code = [&](const char* name) { return vector_of<int32_t>(given.Get(name)); };
  const auto number = [&](const char* name) { return given.Get(name).As<Napi::Number>().Int32Value(); };
  const Bytecode bytecode = {code("setup"),
                             code("prologue"),
                             code("body"),
                             code("epilogue"),
                             vector_of<double>(given.Get("tables")),
                             number("registerBytes"),
                             number("localBytes"),
                             number("depth")};
  return Napi::Number::New(info.Env(), add_module({bytecode}));
}

Napi::Value add_ptx(const Napi::CallbackInfo& info) {
  const auto given = info[0].As<Napi::Object>();
  const Ptx ptx = {given.Get("sm75").As<Napi::String>(), given.Get("sm90").As<Napi::String>(),
                   given.Get("lanesPerThread").As<Napi::Number>(),
                   given.Get("needsWholeBlocks").As<Napi::Boolean>(),
                   given.Get("isScattered").As<Napi::Boolean>()};
  return Napi::Number::New(info.Env(), add_module({{}, ptx}));
}

Napi::Value list_opcodes(const Napi::CallbackInfo& info) {
  Napi::Array list = Napi::Array::New(info.Env());
  for (const std::string& name : opcode_names()) list.Set(list.Length(), name);
  return list;
}

// Addresses have at most 48 bits, so a number holds one exactly.
Napi::Value address_of(const Napi::CallbackInfo& info) {
  const wl_handle* handle = wl::handle_of(info[0]);
  return Napi::Number::New(info.Env(), handle ? reinterpret_cast<uintptr_t>(handle->tensor.data) : 0);
}

// The launch operation under the name of a user's function, for faults and graph.operations to show.
Napi::Value launcher_named(const Napi::CallbackInfo& info) {
  static std::mutex mutex;
  static auto& names = *new std::set<std::string>;  // a task's name must last as long as the process
  const std::lock_guard lock(mutex);
  const char* name = names.insert(info[0].As<Napi::String>()).first->c_str();
  wl::Addon named(info.Env(), Napi::Object::New(info.Env()));
  named.operation<run>(name);
  return named.exports().Get(name);
}

// Calls a launcher from one of the addon's own functions, whose errors the core turns into its classes.
Napi::Value call_launcher(const Napi::CallbackInfo& info) {
  return info[0].As<Napi::Function>().Call({info[1]});
}

}  // namespace

WL_ADDON(addon) {
  Napi::Object exports = addon.exports();
  exports.Set("addBytecode", Napi::Function::New<add_bytecode>(exports.Env()));
  exports.Set("addPtx", Napi::Function::New<add_ptx>(exports.Env()));
  exports.Set("listOpcodes", Napi::Function::New<list_opcodes>(exports.Env()));
  exports.Set("addressOf", Napi::Function::New<address_of>(exports.Env()));
  exports.Set("launcherNamed", Napi::Function::New<launcher_named>(exports.Env()));
  exports.Set("callLauncher", Napi::Function::New<call_launcher>(exports.Env()));

  addon.constant("blockLanes", kBlockLanes);
  addon.constant("maxTotals", kMaxTotals);
  addon.constant("scratchBytes", WL_SCRATCH_BYTES);
  addon.constant("faultGroupShift", wl::fault_key::kGroupShift);
  addon.constant("faultElementShift", wl::fault_key::kElementShift);
  addon.constant("faultNoElement", wl::fault_key::kNoElement);
  addon.constant("indexOutOfRange", static_cast<int>(wl::Fault::index_out_of_range));
  addon.constant("valueOutOfRange", static_cast<int>(wl::Fault::value_out_of_range));
  addon.constant("integerOverflow", static_cast<int>(wl::Fault::integer_overflow));
  addon.constant("loopLimit", static_cast<int>(wl::Fault::loop_limit));
  addon.constant("functionThrew", static_cast<int>(wl::Fault::function_threw));
}
