// The CPU back end's threads. The caller works too, and waits only for items that another thread has begun,
// so a descheduled worker costs nothing.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "spin.h"

namespace wl {

class ThreadPool {
 public:
  using Body = void (*)(void* context, int64_t index);

  explicit ThreadPool(int threads) : threads_(threads) {}

  ~ThreadPool() {
    stopping_ = true;
    wake_workers();
    for (std::thread& worker : workers_) worker.join();
  }

  void run(int64_t count, Body body, void* context) {
    const bool alone = threads_ == 1 || count <= 1 || running_.exchange(true);
    if (alone) {
      for (int64_t index = 0; index < count; ++index) body(context, index);
      return;
    }
    while (static_cast<int>(workers_.size()) < threads_ - 1) workers_.emplace_back([this] { run_loop(); });
    body_ = body;
    context_ = context;
    count_ = count;
    finished_ = 0;
    unclaimed_ = count;
    if (sleepers_ > 0) wake_workers();
    work();
    while (!spin_until([&] { return finished_ == count; })) continue;
    running_ = false;
  }

 private:
  void work() {
    int64_t done = 0;
    for (int64_t left = unclaimed_; left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      body_(context_, count_ - left);
      ++done;
      left = unclaimed_;
    }
    if (done > 0) finished_ += done;
  }

  void run_loop() {
    const auto wanted = [this] { return unclaimed_ > 0 || stopping_; };
    while (!stopping_) {
      work();
      if (spin_until(wanted, std::chrono::microseconds(300))) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, wanted);
      --sleepers_;
    }
  }

  void wake_workers() {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  const int threads_;
  Body body_ = nullptr;
  void* context_ = nullptr;
  int64_t count_ = 0;
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<int64_t> finished_ = 0;
  alignas(64) std::atomic<bool> running_ = false, stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace wl
