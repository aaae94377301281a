#include "module.h"

#include <map>
#include <mutex>
#include <shared_mutex>

namespace wl::kernel {
namespace {

struct Registry {
  std::shared_mutex mutex;
  std::map<Module, uint32_t> ids;
  std::vector<const Module*> modules;
};

// Never destroyed, because a device's thread may still run a program while the process exits.
Registry& registry = *new Registry;

}  // namespace

uint32_t add_module(Module module) {
  const std::unique_lock lock(registry.mutex);
  const auto [entry, is_new] = registry.ids.emplace(std::move(module), registry.modules.size());
  if (is_new) registry.modules.push_back(&entry->first);
  return entry->second;
}

const Module& module_of(uint32_t id) {
  const std::shared_lock lock(registry.mutex);
  return *registry.modules.at(id);
}

}  // namespace wl::kernel
