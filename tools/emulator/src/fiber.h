// Stacks that take turns on one host thread. x86-64 only.
#pragma once

#include <sys/mman.h>

#include <vector>

/** Saves the caller's registers and stack pointer in `*from`, and continues the fiber saved in `to`. */
extern "C" void wl_switch_fiber(void** from, void* to);

asm(R"(
  .pushsection .text
  .globl wl_switch_fiber
  .hidden wl_switch_fiber
  .type wl_switch_fiber, @function
wl_switch_fiber:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
  .size wl_switch_fiber, . - wl_switch_fiber
  .popsection
)");

namespace emulator {

/** Hands out stacks by their top address. Below each lies a page that faults on overflow. */
class StackPool {
 public:
  void** take() {
    if (free_.empty()) return create();
    void** top = free_.back();
    free_.pop_back();
    return top;
  }

  void give(void** top) { free_.push_back(top); }

 private:
  static constexpr size_t kBytes = 256 * 1024;
  static constexpr size_t kPage = 4096;

  void** create() {
    void* base = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) fail("no memory for another thread's stack");
    mprotect(base, kPage, PROT_NONE);
    // Staggered tops keep a warp's stacks out of each other's cache sets.
    const size_t stagger = created_++ % 32 * 576;
    return reinterpret_cast<void**>(static_cast<char*>(base) + kBytes - stagger);
  }

  std::vector<void**> free_;
  size_t created_ = 0;
};

/** Lays out a stack so that switching to the result calls `entry`, which must never return. */
inline void* prepare_fiber(void** top, void (*entry)()) {
  constexpr int kSavedRegisters = 6;
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(entry);
  return top - 2 - kSavedRegisters;
}

}  // namespace emulator
