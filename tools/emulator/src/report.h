// Stops the process with a message that says which kernel went wrong, and where.
#pragma once

#include <dlfcn.h>
#include <signal.h>
#include <ucontext.h>

#include <cstdarg>

#include "grid.h"

namespace emulator {

/** Kernels are hidden symbols, which only the addon's file can name. */
inline void print_symbol(const char* label, const void* address) {
  Dl_info module;
  if (!dladdr(address, &module)) return;
  std::fprintf(stderr, "  %s ", label);
  char command[80];
  std::snprintf(command, sizeof command, "addr2line -Cfpi -e \"$WL_MODULE\" %#zx >&2",
                uintptr_t(address) - uintptr_t(module.dli_fbase));
  setenv("WL_MODULE", module.dli_fname, 1);
  if (std::system(command) != 0) std::fprintf(stderr, "%p\n", address);
}

[[noreturn]] inline void abort_in_kernel() {
  if (const Launch* launch = running.launch) {
    print_symbol("kernel", launch->kernel);
    std::fprintf(stderr, "  block (%u, %u, %u) of (%u, %u, %u)\n", blockIdx.x, blockIdx.y, blockIdx.z,
                 gridDim.x, gridDim.y, gridDim.z);
  }
  if (running.thread) {
    std::fprintf(stderr, "  thread (%u, %u, %u) of (%u, %u, %u)\n", threadIdx.x, threadIdx.y, threadIdx.z,
                 blockDim.x, blockDim.y, blockDim.z);
  }
  std::abort();
}

void fail(const char* format, ...) {
  std::fputs("CUDA emulator: ", stderr);
  va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
  std::fputc('\n', stderr);
  abort_in_kernel();
}

void report_deadlock(const Block& block) {
  std::fputs("CUDA emulator: deadlock\n", stderr);
  const Thread* previous = nullptr;
  for (const Thread& thread : block.threads) {
    if (!thread.stack || (previous && previous->location.line == thread.location.line)) continue;
    std::fprintf(stderr, "  threads from %u wait at %s:%d", thread.id, thread.location.file,
                 thread.location.line);
    const bool in_warp = block.warps[thread.id / 32].at_warp >> thread.id % 32 & 1;
    std::fprintf(stderr, in_warp ? " for lanes %08x\n" : "\n", thread.mask);
    previous = &thread;
  }
  blockIdx = block.index;
  abort_in_kernel();
}

inline struct sigaction earlier_handler;

inline void on_segfault(int signal, siginfo_t* fault, void* context) {
  if (running.launch && inside_kernel) {
    std::fprintf(stderr, "CUDA emulator: illegal address %p\n", fault->si_addr);
    print_symbol("in",
                 reinterpret_cast<void*>(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]));
    abort_in_kernel();
  }
  // Another addon's kernel, or V8, which checks WebAssembly's bounds this way.
  if (earlier_handler.sa_flags & SA_SIGINFO) return earlier_handler.sa_sigaction(signal, fault, context);
  sigaction(signal, &earlier_handler, nullptr);
}

void install_segfault_handler() {
  static bool watching = false;
  if (std::exchange(watching, true)) return;
  struct sigaction handler = {};
  handler.sa_sigaction = on_segfault;
  handler.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &handler, &earlier_handler);
}

}  // namespace emulator
