#pragma once

#include <chrono>
#include <thread>

namespace wl {

// Waking a sleeping thread costs tens of microseconds, so poll for a moment first. Yielding between polls
// leaves a busy machine's cores to others.
template <class Ready>
bool spin_until(const Ready& ready, std::chrono::microseconds timeout = std::chrono::microseconds(100)) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  do {
    for (int poll = 0; poll < 64; ++poll) {
      if (ready()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace wl
