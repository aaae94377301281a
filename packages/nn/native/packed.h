// Large programs of dense steps work on packed copies of their matrices and weights; see packed_matrix.cuh.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

namespace wl::nn {

// Both axes of a packed copy are padded to a multiple of this.
inline constexpr int kPackedAlignment = 64;

// A matrix has a copy if `memory` is present, or if the copy `replaces` it.
struct PackedCopy {
  // One copy for each member, or only one of an input that they share. Without this memory, the copy lies
  // where the matrix would.
  Optional<Span<uint8_t>> memory;
  // One bit for each value of the copy, set if it is positive. A ReLU's derivative needs no more.
  Optional<Span<uint8_t>> signs;
  bool replaces;  // nothing reads the f32 matrix, so it is not written
  bool is_ready;  // an earlier program wrote the copy
  WL_FIELDS(memory, signs, replaces, is_ready)

  bool exists() const { return memory || replaces; }
};

struct Program;

// The bytes in one member's copy of a matrix, and in its signs.
int64_t sign_bytes(int64_t rows, int64_t cols);
int64_t packed_bytes(const Program& program, int64_t rows, int64_t cols);
void check_packed(const Program& program);
// Needs tensor cores.
void run_packed(const Stream& stream, const Program& program);

}  // namespace wl::nn
