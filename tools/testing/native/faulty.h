// Kernels that are wrong on purpose, to show that a failure is noticed.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

#include <array>

// A trap kills the CUDA context. The others are named for the compute-sanitizer tool that must report them.
enum class Flaw { trap, memcheck, racecheck, initcheck, synccheck };

constexpr auto names_of(Flaw) {
  return std::array{"trap", "memcheck", "racecheck", "initcheck", "synccheck"};
}

struct Faulty {
  Flaw flaw;
  wl::Span<int32_t> sound_runs;  // one value, counted down to the run that goes wrong
  WL_FIELDS(flaw, sound_runs)

  void check() const { wl::require(sound_runs.size == 1, "soundRuns must have one element"); }
};

void faulty(const wl::Stream& stream, const Faulty& arguments);
