// A device's thread: it keeps long launches and waits off the event loop, in order.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "spin.h"

namespace wl {

class Queue {
 public:
  using Job = std::function<void()>;

  ~Queue() { close(); }

  // Jobs must not throw. Once the queue is closed they run at once.
  void post(Job job) {
    std::unique_lock lock(mutex_);
    if (closed_) {
      lock.unlock();
      return job();
    }
    if (!thread_.joinable()) thread_ = std::thread([this] { run_loop(); });
    jobs_.push_back(std::move(job));
    ++unfinished_;
    lock.unlock();
    posted_.notify_one();
  }

  // While this holds, the JavaScript thread may do the queue's work itself: no other thread posts.
  bool idle() const { return unfinished_ == 0; }

  // Waits until every job is done. Meanwhile it calls `poll` now and then, which may throw to end the wait.
  void drain(const std::function<void()>& poll = {}) {
    if (idle() || spin_until([this] { return idle(); })) return;
    std::unique_lock lock(mutex_);
    while (!drained_.wait_for(lock, std::chrono::milliseconds(20), [this] { return idle(); })) {
      if (poll) poll();
    }
  }

  void close() {
    drain();
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    posted_.notify_one();
    if (thread_.joinable()) thread_.join();
  }

 private:
  void run_loop() {
    for (;;) {
      spin_until([this] { return !idle(); });
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [this] { return closed_ || !jobs_.empty(); });
      if (jobs_.empty()) return;
      Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      job = nullptr;  // may free buffers, which posts more jobs
      lock.lock();
      if (--unfinished_ == 0) drained_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_, drained_;
  std::deque<Job> jobs_;
  std::atomic<int64_t> unfinished_ = 0;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace wl
