// Compiled programs. They last as long as the process: queued work and graphs may still use one, and
// unloading code from a GPU would wait for it.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace wl::kernel {

// The interpreter's form of a program. src/backends/bytecode.ts describes it.
struct Bytecode {
  std::vector<int32_t> setup, prologue, body, epilogue;
  std::vector<double> tables;
  int32_t register_bytes = 0, local_bytes = 0;  // per lane
  int32_t depth = 0;                            // of nested branches and loops

  auto operator<=>(const Bytecode&) const = default;
};

// The GPU's form of a program.
struct Ptx {
  std::string sm75, sm90;
  int32_t lanes_per_thread = 1;
  bool needs_whole_blocks = true, is_scattered = false;

  auto operator<=>(const Ptx&) const = default;
};

// A program for one back end, so either the bytecode or the PTX is empty.
struct Module {
  Bytecode bytecode;
  Ptx ptx;

  auto operator<=>(const Module&) const = default;
};

// Returns the module's id. Equal modules share one.
uint32_t add_module(Module module);
const Module& module_of(uint32_t id);

}  // namespace wl::kernel
