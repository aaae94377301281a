// The interpreter's state for one block of lanes.
#pragma once

#include "interpreter.h"

namespace wl::kernel {

// All ones or all zeros, as vector comparisons give.
enum Bool : int32_t { kFalse = 0, kTrue = -1 };

// Loops over lanes run in whole vectors, so that they need no remainder.
inline constexpr int kVectorLanes = 16;

// The operands are registers, by their byte offset within a lane, unless an instruction says otherwise.
struct Instruction {
  int16_t opcode;
  // Whether only the first lane of the result is needed. For a load, a store or a repeat, whether the first
  // lane of operand a stands for all.
  int16_t is_scalar;
  int32_t result, a, b, c;
};

// The lanes that have taken a branch, or are still in a loop.
struct alignas(64) Mask {
  Bool lanes[kBlockLanes];
  int active;
};

struct Frame {
  const Task& task;
  uint8_t *registers, *locals;
  Mask *masks, *mask;  // the bottom and the top of a stack
  int member = 0, first_lane = 0, step = 0;
  int lanes = 0;  // how many of the block's lanes have a row
  int width = 0;  // how many of them the current instruction computes, in whole vectors
  int next = 0;   // the next instruction

  template <class T>
  T* at(int32_t offset) const {
    return static_cast<T*>(__builtin_assume_aligned(registers + offset * kBlockLanes, 64));
  }

  bool all_active() const { return mask->active == lanes; }

  int32_t row_of(int lane) const {
    const Extent& extent = task.launch->extent;
    return static_cast<int32_t>(extent.first_row + (int64_t{first_lane} + lane) * extent.rows_per_lane +
                                int64_t{step} * extent.rows_per_step);
  }

  template <class Body>
  void for_lanes(const Body& body) const {
    const size_t count =
        width / kVectorLanes * kVectorLanes;  // tells the compiler that there is no remainder
#pragma GCC ivdep
    for (size_t lane = 0; lane < count; ++lane) body(lane);
  }
};

using Handler = void (*)(Frame&, const Instruction&);

struct Opcode {
  std::string name;
  Handler handler;
};

using Opcodes = std::vector<Opcode>;

// The operations of src/ir/operations.ts that have no expansion, named `operation.operand.result`.
void add_arithmetic(Opcodes& opcodes);

}  // namespace wl::kernel
