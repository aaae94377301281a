// Finds data races between the branches of forks, as their operations are recorded.
#pragma once

#include <warpline/error.h>
#include <warpline/overlap.h>

#include <map>
#include <vector>

namespace wl {

struct Buffer;

class RaceCheck {
 public:
  struct Access {
    Buffer* buffer;
    Footprint bytes;
    bool written;

    auto operator<=>(const Access&) const = default;
  };

  void begin_fork() { forks_.emplace_back(); }
  void end_fork() { forks_.pop_back(); }

  void end_branch() {
    Fork& fork = forks_.back();
    for (const auto& [access, operation] : fork.open_branch) {
      fork.earlier_branches.emplace(access.buffer, Use{access, operation, fork.branch});
    }
    fork.open_branch.clear();
    ++fork.branch;
  }

  // Notes an operation's accesses, or throws if one races with another branch of any fork around it.
  void add(const char* operation, const std::vector<Access>& accesses) {
    for (const Fork& fork : forks_) {
      for (const Access& access : accesses) refuse_race(fork, {access, operation, fork.branch});
    }
    for (Fork& fork : forks_) {
      for (const Access& access : accesses) fork.open_branch.emplace(access, operation);
    }
  }

 private:
  struct Use {
    Access access;
    const char* operation;
    int branch;

    std::string describe() const {
      return std::string(operation) + " in branch " + std::to_string(branch) +
             (access.written ? " writes" : " reads");
    }
  };

  struct Fork {
    int branch = 1;
    std::map<Access, const char*> open_branch;
    std::multimap<Buffer*, Use> earlier_branches;
  };

  static void refuse_race(const Fork& fork, const Use& use) {
    for (auto [entry, end] = fork.earlier_branches.equal_range(use.access.buffer); entry != end; ++entry) {
      const Use& earlier = entry->second;
      if (!use.access.written && !earlier.access.written) continue;
      if (!overlap(use.access.bytes, earlier.access.bytes)) continue;
      throw Error(WL_CAPTURE, "fork: " + use.describe() + " memory that " + earlier.describe() +
                                  ". Branches run at the same time, so the result would be undefined. " +
                                  "Put both calls in one branch, or one of them before or after the fork");
    }
  }

  std::vector<Fork> forks_;
};

}  // namespace wl
