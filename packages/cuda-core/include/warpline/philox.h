// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Draw i of call n depends only on the seed, n and i.
#pragma once

#include "views.h"

namespace wl {

struct Bits128 {
  uint32_t words[4];

  WL_HD uint64_t low() const { return uint64_t{words[1]} << 32 | words[0]; }
  WL_HD uint64_t high() const { return uint64_t{words[3]} << 32 | words[2]; }
};

struct WordProduct {
  uint32_t low, high;
};

WL_HD WordProduct multiply_words(uint32_t a, uint32_t b) {
#ifdef WL_DEVICE_PASS
  // From the plain expression, nvcc 13 makes a second instruction that adds zero.
  WordProduct product;
  asm("{.reg .u64 wide;\n\tmul.wide.u32 wide, %2, %3;\n\tmov.b64 {%0, %1}, wide;}"
      : "=r"(product.low), "=r"(product.high)
      : "r"(a), "r"(b));
  return product;
#else
  const uint64_t product = uint64_t{a} * b;
  return {static_cast<uint32_t>(product), static_cast<uint32_t>(product >> 32)};
#endif
}

WL_HD Bits128 philox(uint64_t counter_low, uint64_t counter_high, uint64_t key) {
  uint32_t a = counter_low, b = counter_low >> 32, c = counter_high, d = counter_high >> 32;
  uint32_t key_low = key, key_high = key >> 32;
  for (int round = 0; round < 10; ++round) {
    const WordProduct first = multiply_words(a, 0xd2511f53u), second = multiply_words(c, 0xcd9e8d57u);
    a = second.high ^ b ^ key_low;
    b = second.low;
    c = first.high ^ d ^ key_high;
    d = first.low;
    key_low += 0x9e3779b9u;
    key_high += 0xbb67ae85u;
  }
  return {{a, b, c, d}};
}

// In [0, 1).
WL_HD float unit_float(uint32_t bits) {
  return static_cast<float>(bits >> 8) * 0x1p-24f;
}

WL_HD double unit_double(uint64_t bits) {
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

WL_HD uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef WL_DEVICE_PASS
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(static_cast<unsigned __int128>(a) * b >> 64);
#endif
}

// The draws of one call. Each index gives one independent draw, whichever method reads it.
struct Draws {
  uint64_t seed, call;

  WL_HD Bits128 bits(uint64_t index) const { return philox(index, call, seed); }
  WL_HD float uniform(uint64_t index) const { return unit_float(bits(index).words[0]); }
  WL_HD double uniform_double(uint64_t index) const { return unit_double(bits(index).low()); }

  // Exactly uniform in [0, bound), by Lemire's rejection. Retries count in the index's top byte.
  WL_HD uint64_t below(uint64_t index, uint64_t bound) const {
    uint64_t candidate = bits(index).low();
    while (candidate * bound < bound && candidate * bound < (0 - bound) % bound) {
      index += uint64_t{1} << 56;
      candidate = bits(index).low();
    }
    return multiply_high(candidate, bound);
  }
};

// The argument that takes a Random's `counter`: its seed, then its number of calls so far.
struct RandomState : Span<uint64_t> {
  WL_HD Draws draws() const { return {data[0], data[1]}; }
  // Call from one thread, once every other has its draws: in finish(), or after is_last_block().
  WL_HD void advance() const { ++data[1]; }
};

}  // namespace wl
