// A random permutation whose elements are computed one at a time, in any order, with no memory and no sort.
// It uses only integers, so both back ends give the same order.
#pragma once

#include <bit>

#include "philox.h"

namespace wl {

// The permutations of 0 to size - 1, for a size from 1 to 2^31. A key, such as `draws.bits(row)`, picks one.
class Permutation {
 public:
  Permutation() = default;

  WL_HD explicit Permutation(uint32_t size) : size_(size) {
#ifdef WL_DEVICE_PASS
    low_bits_ = (33 - __clz(size - 1)) / 2;
#else
    low_bits_ = (std::bit_width(size - 1) + 1) / 2;
#endif
    high_values_ = ((size - 1) >> low_bits_) + 1;
  }

  // The value at an index below the size.
  WL_HD uint32_t operator()(const Bits128& key, uint32_t index) const {
    return finish(key, size_ <= kMaxSwapped ? follow_swaps(key, index) : feistel(key, index));
  }

  // The values at `count` consecutive indices, in loops that a CPU can vectorise.
  void fill(Bits128 key, uint32_t first, uint32_t count, uint32_t* values) const {
    const Permutation self = *this;
    if (size_ <= kMaxSwapped) {
      for (uint32_t at = 0; at < count; ++at) values[at] = first + at;
      for (uint32_t last = 1; last < self.size_; ++last) {
        for (uint32_t at = 0; at < count; ++at) values[at] = swap(key, last, values[at]);
      }
      return;
    }
    for (uint32_t at = 0; at < count; ++at) values[at] = self.feistel(key, first + at);
    for (uint32_t at = 0; at < count; ++at) values[at] = self.finish(key, values[at]);
  }

 private:
  // On fewer values than this, a Feistel network needs many more rounds to be uniform.
  static constexpr uint32_t kMaxSwapped = 32, kRoundPairs = 5;

  uint32_t size_ = 1, low_bits_ = 0, high_values_ = 1;

  // A number below `bound` that depends on every bit of the other arguments.
  WL_HD static uint32_t hash(uint32_t value, uint32_t first_key, uint32_t second_key, uint32_t bound) {
    value = (value + first_key) * 0x9e3779b1u;
    value = ((value ^ value >> 16) + second_key) * 0x85ebca6bu;
    value = (value ^ value >> 15) * 0xc2b2ae35u;
    return uint64_t{value} * bound >> 32;
  }

  // Where one swap of a Fisher-Yates shuffle takes an element.
  WL_HD static uint32_t swap(const Bits128& key, uint32_t last, uint32_t index) {
    const uint32_t other = hash(last, key.words[0], key.words[1], last + 1);
    return choose(index == last, other, choose(index == other, last, index));
  }

  WL_HD uint32_t follow_swaps(const Bits128& key, uint32_t index) const {
    WL_NO_UNROLL
    for (uint32_t last = 1; last < size_; ++last) index = swap(key, last, index);
    return index;
  }

  // The network permutes a few more values than the size. Those are skipped by following their cycle.
  WL_HD uint32_t finish(const Bits128& key, uint32_t value) const {
    while (value >= size_) value = feistel(key, value);
    return value;
  }

  // Each round adds a hash of one digit to the other. Exclusive or would give only even permutations.
  WL_HD uint32_t feistel(const Bits128& key, uint32_t index) const {
    const uint32_t low_values = 1u << low_bits_;
    uint32_t low = index & (low_values - 1), high = index >> low_bits_;
    WL_UNROLL
    for (uint32_t round = 0; round < kRoundPairs; ++round) {
      // Digits have at most 16 bits, so no two rounds hash the same number.
      high += hash(low + (round << 16), key.words[0], key.words[1], high_values_);
      high = smaller(high, high - high_values_);
      low = (low + hash(high + (round << 16), key.words[2], key.words[3], low_values)) & (low_values - 1);
    }
    return high << low_bits_ | low;
  }
};

}  // namespace wl
