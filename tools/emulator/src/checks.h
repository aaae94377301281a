// What the compiler's -fsanitize checks call when they fail.
#pragma once

#include <cstdint>

namespace emulator {

/** How the compiler's record of a checked expression begins. */
struct Check {
  const char* file;
  unsigned line;
  unsigned column;
  struct Type {
    uint16_t kind;
    uint16_t info;
    char name[1];
  } * type;
};

struct AlignmentCheck : Check {
  unsigned char log_alignment;
};

}  // namespace emulator

extern "C" void __ubsan_handle_type_mismatch_v1_abort(void* record, void* address) {
  const auto& check = *static_cast<emulator::AlignmentCheck*>(record);
  emulator::fail("misaligned address %p for %s, which needs %u bytes, at %s:%u", address, check.type->name,
                 1u << check.log_alignment, check.file, check.line);
}

extern "C" void __ubsan_handle_out_of_bounds_abort(void* record, void* index) {
  const auto& check = *static_cast<emulator::Check*>(record);
  emulator::fail("index %d is outside %s at %s:%u", int(intptr_t(index)), check.type->name, check.file,
                 check.line);
}

// x86 takes the distance modulo the width and a GPU clamps it, so the two would disagree.
extern "C" void __ubsan_handle_shift_out_of_bounds_abort(void* record, void*, void* distance) {
  const auto& check = *static_cast<emulator::Check*>(record);
  emulator::fail("shift of %s by %d at %s:%u", check.type->name, int(intptr_t(distance)), check.file,
                 check.line);
}
