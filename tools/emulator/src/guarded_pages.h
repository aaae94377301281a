// Memory that ends at a page which faults when touched.
#pragma once

#include <sys/mman.h>

#include <cstddef>

namespace emulator {

/** At least `bytes` bytes, in whole pages, between two inaccessible ones. */
class GuardedPages {
 public:
  /** Each guard costs one of the process's 65,530 mappings, so a caller with very many goes without. */
  explicit GuardedPages(size_t bytes, bool guard = true)
      : bytes_((bytes + kPage - 1) / kPage * kPage + 2 * kPage) {
    void* base = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) return;
    base_ = static_cast<char*>(base);
    if (!guard) return;
    mprotect(base_, kPage, PROT_NONE);
    mprotect(end(), kPage, PROT_NONE);
  }

  GuardedPages(const GuardedPages&) = delete;
  GuardedPages& operator=(const GuardedPages&) = delete;

  ~GuardedPages() {
    if (base_) munmap(base_, bytes_);
  }

  explicit operator bool() const { return base_ != nullptr; }
  char* begin() const { return base_ + kPage; }
  char* end() const { return base_ + bytes_ - kPage; }

 private:
  static constexpr size_t kPage = 4096;
  size_t bytes_;
  char* base_ = nullptr;
};

}  // namespace emulator
