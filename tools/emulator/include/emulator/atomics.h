// Atomics, fences and cache hints. Threads switch only at barriers, so plain accesses are atomic already.
// Floating-point atomics are left out on purpose: their order, and so their sum, differs from run to run.
#pragma once

#include <concepts>
#include <type_traits>

namespace emulator {

template <class T>
concept AtomicInteger =
    std::same_as<T, int> || std::same_as<T, unsigned> || std::same_as<T, unsigned long long>;

template <class T>
concept OrderedAtomicInteger = AtomicInteger<T> || std::same_as<T, long long>;

}  // namespace emulator

#define WL_EMULATOR_ATOMIC(name, Concept, updated)    \
  template <Concept T>                                \
  T name(T* address, std::type_identity_t<T> value) { \
    const T old = *address;                           \
    *address = (updated);                             \
    return old;                                       \
  }

WL_EMULATOR_ATOMIC(atomicAdd, emulator::AtomicInteger, std::make_unsigned_t<T>(old) + value)
WL_EMULATOR_ATOMIC(atomicSub, emulator::AtomicInteger, std::make_unsigned_t<T>(old) - value)
WL_EMULATOR_ATOMIC(atomicExch, emulator::AtomicInteger, value)
WL_EMULATOR_ATOMIC(atomicMin, emulator::OrderedAtomicInteger, value < old ? value : old)
WL_EMULATOR_ATOMIC(atomicMax, emulator::OrderedAtomicInteger, old < value ? value : old)
WL_EMULATOR_ATOMIC(atomicAnd, emulator::OrderedAtomicInteger, value& old)
WL_EMULATOR_ATOMIC(atomicOr, emulator::OrderedAtomicInteger, value | old)
WL_EMULATOR_ATOMIC(atomicXor, emulator::OrderedAtomicInteger, value ^ old)
WL_EMULATOR_ATOMIC(atomicInc, std::same_as<unsigned>, old >= value ? 0 : old + 1)
WL_EMULATOR_ATOMIC(atomicDec, std::same_as<unsigned>, old == 0 || old > value ? value : old - 1)
#undef WL_EMULATOR_ATOMIC

template <emulator::AtomicInteger T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

inline void __threadfence_block() {}
inline void __threadfence() {}
inline void __threadfence_system() {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#define WL_EMULATOR_LOAD(name) \
  template <class T>           \
  T name(const T* address) {   \
    return *address;           \
  }

#define WL_EMULATOR_STORE(name)                          \
  template <class T>                                     \
  void name(T* address, std::type_identity_t<T> value) { \
    *address = value;                                    \
  }

WL_EMULATOR_LOAD(__ldg)
WL_EMULATOR_LOAD(__ldca)
WL_EMULATOR_LOAD(__ldcg)
WL_EMULATOR_LOAD(__ldcs)
WL_EMULATOR_LOAD(__ldcv)
WL_EMULATOR_LOAD(__ldlu)
WL_EMULATOR_STORE(__stcg)
WL_EMULATOR_STORE(__stcs)
WL_EMULATOR_STORE(__stwb)
WL_EMULATOR_STORE(__stwt)
#undef WL_EMULATOR_LOAD
#undef WL_EMULATOR_STORE
