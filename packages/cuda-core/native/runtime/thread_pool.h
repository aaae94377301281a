// The CPU back end's threads. The caller works too, and waits only for items that another thread has begun,
// so a descheduled worker costs nothing. Each thread starts on a share of its own, and then helps with the
// others. A loop that runs again thus finds its data in the same core's cache.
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

  explicit ThreadPool(int threads) : threads_(threads), shares_(threads) {}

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
    while (static_cast<int>(workers_.size()) < threads_ - 1) {
      workers_.emplace_back([this, thread = workers_.size() + 1] { run_loop(thread); });
    }
    body_ = body;
    context_ = context;
    finished_ = 0;
    // Fewer items than threads go to whichever threads come first.
    const int shares = count < threads_ ? 1 : threads_;
    for (int share = 0; share < shares; ++share) {
      shares_[share].end = count * (share + 1) / shares;
      shares_[share].unclaimed.store(shares_[share].end - count * share / shares, std::memory_order_release);
    }
    used_shares_ = shares;
    ++loops_;
    if (sleepers_ > 0) wake_workers();
    work(0);
    while (!spin_until([&] { return finished_ == count; })) continue;
    running_ = false;
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> unclaimed = 0;
    int64_t end = 0;
  };

  // The loop cannot end while an item is claimed, so what is read after a claim belongs to that item's loop.
  void work(int thread) {
    const int shares = used_shares_;
    for (int visited = 0; visited < shares; ++visited) {
      Share& share = shares_[(thread + visited) % shares];
      int64_t done = 0;
      for (int64_t left = share.unclaimed; left > 0;) {
        if (!share.unclaimed.compare_exchange_weak(left, left - 1)) continue;
        body_(context_, share.end - left);
        ++done;
        left = share.unclaimed;
      }
      if (done > 0) finished_ += done;
    }
  }

  void run_loop(int thread) {
    uint64_t seen = 0;
    const auto wanted = [&] { return loops_ != seen || stopping_; };
    while (!stopping_) {
      seen = loops_;
      work(thread);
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

  std::vector<Share> shares_;
  alignas(64) std::atomic<uint64_t> loops_ = 0;
  std::atomic<int> used_shares_ = 0;
  alignas(64) std::atomic<int64_t> finished_ = 0;
  alignas(64) std::atomic<bool> running_ = false, stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace wl
