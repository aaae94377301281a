// Recorded work: tasks in order, and forks whose branches may run side by side.
#pragma once

#include <warpline/error.h>
#include <warpline/faults.h>

#include <memory>
#include <vector>

namespace wl {

struct Buffer;

struct Task {
  const char* name;
  uint64_t fault_site = 0;
  std::shared_ptr<void> closure;
  decltype(wl_task::run) launcher;
  std::vector<std::shared_ptr<Buffer>> buffers;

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
