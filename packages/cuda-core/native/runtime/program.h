// Recorded work: tasks in order, and forks whose branches may run side by side.
#pragma once

#include <warpline/error.h>
#include <warpline/faults.h>

#include <memory>
#include <vector>

#include "race_check.h"

namespace wl {

struct Task {
  const char* name;
  uint64_t fault_site = 0;
  std::shared_ptr<void> closure;
  decltype(wl_task::run) launcher;
  std::vector<std::shared_ptr<Buffer>> buffers;
  std::vector<RaceCheck::Access> accesses{};  // only of a task that is recorded

  void run(wl_stream stream) const {
    stream.faults.site = fault_site;
    wl_error error;
    const wl_status status = launcher(closure.get(), &stream, &error);
    if (status != WL_OK) throw Error(status, std::string(name) + ": " + error.message);
  }
};

struct Step;
using Program = std::vector<Step>;

// A task, or else a fork.
struct Step {
  Task task{};
  std::vector<Program> branches{};
};

// Visits a step's tasks in the order of their calls.
template <class AnyStep, class Visit>
void for_each_task(AnyStep& step, const Visit& visit) {
  if (step.task.launcher) visit(step.task);
  for (auto& branch : step.branches) {
    for (auto& inner : branch) for_each_task(inner, visit);
  }
}

// How many streams the program can keep busy at once.
inline int streams_needed(const Program& program) {
  int widest = 1;
  for (const Step& step : program) {
    int width = 0;
    for (const Program& branch : step.branches) width += streams_needed(branch);
    widest = larger(widest, width);
  }
  return widest;
}

inline constexpr int kMaxStreams = 64;

}  // namespace wl
