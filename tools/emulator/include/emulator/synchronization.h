// Barriers, and the operations in which the lanes of a warp exchange values.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>

#include "scheduler.h"

namespace emulator {

/** One lane's part in an exchange. */
struct Exchange {
  uint64_t value;
  unsigned source;
  uint64_t result;
};

/** What a lane reads from one that takes no part: a NaN as a float and as a double. */
inline constexpr uint64_t kUndefined = 0xfff7a5a5fff7a5a5;

/** Calls `visit(lane, operands)` for each lane, in order. */
template <class Operands = Exchange, class Visit>
void each_lane(unsigned lanes, void* const* operands, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    visit(lane, *static_cast<Operands*>(operands[lane]));
  }
}

void resolve_nothing(unsigned lanes, void* const* operands);
void resolve_shuffle(unsigned lanes, void* const* operands);
void resolve_ballot(unsigned lanes, void* const* operands);
void resolve_match(unsigned lanes, void* const* operands);

/** One lane's part of a matrix product: c += a × b. */
struct Fragments {
  float* c;
  const uint32_t* a;
  const uint32_t* b;
};

inline constexpr uint32_t kTf32Bits = 0xffffe000;

void resolve_mma_tf32(unsigned lanes, void* const* operands);
void resolve_mma_bf16(unsigned lanes, void* const* operands);

/** One lane's part of ldmatrix. */
struct MatrixLoad {
  uint32_t* words;
  const uint16_t* row;
  bool transposed;
};

void resolve_matrix_load(unsigned lanes, void* const* operands);

template <class T, class Combine>
void resolve_reduce(unsigned lanes, void* const* operands) {
  T total = static_cast<T>(static_cast<Exchange*>(operands[std::countr_zero(lanes)])->value);
  each_lane(lanes & (lanes - 1), operands,
            [&](int, Exchange& lane) { total = Combine{}(total, static_cast<T>(lane.value)); });
  each_lane(lanes, operands, [&](int, Exchange& lane) { lane.result = static_cast<uint64_t>(total); });
}

template <class Result, class T>
Result exchange(unsigned mask, Resolver resolve, T value, unsigned source, SourceLocation location) {
  static_assert(std::is_arithmetic_v<T>, "warp operations take numbers");
  Exchange mine{0, source, 0};
  std::memcpy(&mine.value, &value, sizeof value);
  warp_barrier(mask, resolve, &mine, location);
  Result result;
  std::memcpy(&result, &mine.result, sizeof result);
  return result;
}

/** Reads from lane `source`. As in CUDA's overloads, small integers are promoted. */
template <class T>
auto shuffle(unsigned mask, T value, unsigned source, int width, SourceLocation location) {
  if (width < 1 || width > 32 || (width & (width - 1)) != 0) {
    fail("shuffle width %d at %s:%d is not a power of two up to 32", width, location.file, location.line);
  }
  return exchange<decltype(+value)>(mask, resolve_shuffle, +value, source, location);
}

struct Smaller {
  template <class T>
  T operator()(T a, T b) const {
    return b < a ? b : a;
  }
};

struct Larger {
  template <class T>
  T operator()(T a, T b) const {
    return a < b ? b : a;
  }
};

}  // namespace emulator

inline void __syncthreads(emulator::SourceLocation location = {}) {
  emulator::block_barrier(false, location);
}

inline int __syncthreads_count(int vote, emulator::SourceLocation location = {}) {
  return emulator::block_barrier(vote != 0, location).votes;
}

inline int __syncthreads_or(int vote, emulator::SourceLocation location = {}) {
  return __syncthreads_count(vote, location) != 0;
}

inline int __syncthreads_and(int vote, emulator::SourceLocation location = {}) {
  return __syncthreads_count(!vote, location) == 0;
}

inline void __syncwarp(unsigned mask = ~0u, emulator::SourceLocation location = {}) {
  emulator::warp_barrier(mask, emulator::resolve_nothing, nullptr, location);
}

/** CUDA promises no convergence, and here there is none. */
inline unsigned __activemask() {
  return 1u << emulator::lane_id();
}

template <class T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = 32, emulator::SourceLocation location = {}) {
  const unsigned first = emulator::lane_id() & ~(width - 1);
  return emulator::shuffle(mask, value, first + (lane & (width - 1)), width, location);
}

template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32,
                    emulator::SourceLocation location = {}) {
  const unsigned lane = emulator::lane_id();
  delta %= 32;
  const bool inside = (lane & (width - 1)) >= delta;
  return emulator::shuffle(mask, value, inside ? lane - delta : lane, width, location);
}

template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32,
                      emulator::SourceLocation location = {}) {
  const unsigned lane = emulator::lane_id();
  delta %= 32;
  const bool inside = (lane & (width - 1)) + delta < static_cast<unsigned>(width);
  return emulator::shuffle(mask, value, inside ? lane + delta : lane, width, location);
}

template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32,
                     emulator::SourceLocation location = {}) {
  const unsigned lane = emulator::lane_id();
  const unsigned source = lane ^ (flip & 31);
  const bool inside = source <= (lane | (width - 1));
  return emulator::shuffle(mask, value, inside ? source : lane, width, location);
}

inline unsigned __ballot_sync(unsigned mask, int vote, emulator::SourceLocation location = {}) {
  return emulator::exchange<unsigned>(mask, emulator::resolve_ballot, vote, 0, location);
}

inline int __any_sync(unsigned mask, int vote, emulator::SourceLocation location = {}) {
  return __ballot_sync(mask, vote, location) != 0;
}

inline int __all_sync(unsigned mask, int vote, emulator::SourceLocation location = {}) {
  return __ballot_sync(mask, !vote, location) == 0;
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value, emulator::SourceLocation location = {}) {
  return emulator::exchange<unsigned>(mask, emulator::resolve_match, value, 0, location);
}

#define WL_EMULATOR_REDUCE(name, T, Combine)                                                      \
  inline T name(unsigned mask, T value, emulator::SourceLocation location = {}) {                 \
    return emulator::exchange<T>(mask, emulator::resolve_reduce<T, Combine>, value, 0, location); \
  }

WL_EMULATOR_REDUCE(__reduce_add_sync, int, std::plus<unsigned>)
WL_EMULATOR_REDUCE(__reduce_add_sync, unsigned, std::plus<>)
WL_EMULATOR_REDUCE(__reduce_min_sync, int, emulator::Smaller)
WL_EMULATOR_REDUCE(__reduce_min_sync, unsigned, emulator::Smaller)
WL_EMULATOR_REDUCE(__reduce_max_sync, int, emulator::Larger)
WL_EMULATOR_REDUCE(__reduce_max_sync, unsigned, emulator::Larger)
WL_EMULATOR_REDUCE(__reduce_and_sync, unsigned, std::bit_and<>)
WL_EMULATOR_REDUCE(__reduce_or_sync, unsigned, std::bit_or<>)
WL_EMULATOR_REDUCE(__reduce_xor_sync, unsigned, std::bit_xor<>)
#undef WL_EMULATOR_REDUCE
