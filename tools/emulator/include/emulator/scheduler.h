// What the built-ins ask of the scheduler. Only kernels may call these.
#pragma once

#include <cstddef>

namespace emulator {

/** A place in the source; as a default argument, that of the call. */
struct SourceLocation {
  const char* file;
  int line;
  SourceLocation(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
};

/** Prints the message with the running kernel, block and thread, and aborts. */
[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

unsigned lane_id();

/** Computes the results of a warp operation. `operands[i]` belongs to lane i, if it is in `lanes`. */
using Resolver = void (*)(unsigned lanes, void* const* operands);

/** Waits for the live lanes of `mask` to bring the same resolver, which then runs once for all of them. */
void warp_barrier(unsigned mask, Resolver resolve, void* operands, SourceLocation location);

struct BarrierCount {
  int threads;
  int votes;
};

/** Waits for the block's live threads, and counts those that voted. */
BarrierCount block_barrier(bool vote, SourceLocation location);

void* dynamic_shared();

unsigned cluster_rank();
unsigned cluster_size();
void cluster_arrive();
void cluster_wait(SourceLocation location);
/** The address of the same shared variable in the cluster's block `rank`. */
void* cluster_map(const void* shared, unsigned rank);

/** Poisons the destination now, and fills it only at the wait: `read` bytes of the source, then zeros. */
void async_copy(void* shared, const void* global, size_t bytes, size_t read);
void async_commit();
void async_wait(unsigned pending_groups);

void note_dependency_wait();

}  // namespace emulator
