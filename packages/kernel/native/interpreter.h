// The CPU back end. Graphs replay on a thread with no JavaScript, so programs are interpreted here. Each
// instruction works on a whole block of lanes, which hides the cost of interpreting it.
#pragma once

#include <string>

#include "launch.h"
#include "module.h"

namespace wl::kernel {

// A launch, with what it needs of its stream.
struct Task {
  const Launch* launch;
  const Bytecode* code;
  wl_stream stream;

  Task(const Stream& stream, const Launch& launch)
      : launch(&launch), code(&module_of(launch.module).bytecode), stream(stream.raw()) {}
};

// Runs the blocks from `begin` up to `end` on this thread.
void interpret(const Task& task, int64_t begin, int64_t end);
void run_on_cpu(const Stream& stream, const Launch& launch);

// The instructions' names. An opcode is a position in this list.
std::vector<std::string> opcode_names();

}  // namespace wl::kernel
