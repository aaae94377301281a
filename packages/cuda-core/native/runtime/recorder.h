// Collects tasks while a capture or a fork is open.
#pragma once

#include <unordered_set>
#include <utility>

#include "program.h"
#include "race_check.h"

namespace wl {

struct Recording {
  Program program;
  std::unordered_set<Buffer*> written;  // kept alive by the program's tasks
};

class Recorder {
 public:
  // Captures and forks that are open on this JavaScript thread, on any device.
  static inline thread_local int open_on_thread = 0;

  bool active() const { return !open_.empty(); }
  bool in_fork() const { return open_.size() > 1; }

  void begin() { open_.emplace_back(); }

  void add(Step step) {
    for_each_task(step, [this](const Task& task) {
      races_.add(task.name, task.accesses);
      for (const RaceCheck::Access& access : task.accesses) {
        if (access.written) written_.insert(access.buffer);
      }
    });
    open_.back().push_back(std::move(step));
  }

  void begin_fork() {
    open_.back().emplace_back();
    races_.begin_fork();
  }

  void end_fork() { races_.end_fork(); }
  void begin_branch() { open_.emplace_back(); }

  void end_branch() {
    races_.end_branch();
    Program branch = pop();
    if (!branch.empty()) open_.back().back().branches.push_back(std::move(branch));
  }

  Recording end() { return {pop(), std::exchange(written_, {})}; }

 private:
  Program pop() {
    Program program = std::move(open_.back());
    open_.pop_back();
    return program;
  }

  std::vector<Program> open_;
  std::unordered_set<Buffer*> written_;
  RaceCheck races_;
};

}  // namespace wl
