// Random fills. Each is one call of its generator, whatever the tensor's size.
#pragma once

#include <warpline/philox.h>
#include <warpline/stream.h>

namespace wl {

// One Philox block serves four neighbouring elements.
inline constexpr int kElementsPerBlock = 4;

struct RandomBits {
  RandomState counter;
  Matrix<uint32_t> target;
  uint64_t first_block;
  WL_FIELDS(counter, target, first_block)

  WL_HD uint32_t element(const Bits128& bits, int word) const { return bits.words[word]; }
};

struct RandomUniform {
  RandomState counter;
  Matrix<float> target;
  float low, high;
  WL_FIELDS(counter, target, low, high)
  static constexpr uint64_t first_block = 0;

  WL_HD float element(const Bits128& bits, int word) const {
    // An explicit fused step rounds alike on both back ends. It may still round up to `high`.
    const float value =
        static_cast<float>(fma(double{unit_float(bits.words[word])}, double{high} - low, double{low}));
    return value < high ? value : low;
  }
};

struct RandomNormal {
  RandomState counter;
  Matrix<float> target;
  float mean, deviation;
  WL_FIELDS(counter, target, mean, deviation)
  static constexpr uint64_t first_block = 0;

  // Box and Muller's method: each pair of words gives two values.
  WL_HD float element(const Bits128& bits, int word) const {
    const float radius = sqrtf(-2 * logf((static_cast<float>(bits.words[word & 2]) + 1) * 0x1p-32f));
    const float angle = 6.2831853f * unit_float(bits.words[word | 1]);
    return mean + deviation * radius * (word & 1 ? sinf(angle) : cosf(angle));
  }
};

struct RandomIntegers {
  RandomState counter;
  AnyOutput target;
  int64_t low, high;
  WL_FIELDS(counter, target, low, high)

  void check() const { require(low < high, "low must be below high"); }

  WL_HD void operator()(int64_t index) const {
    const int64_t value = low + static_cast<int64_t>(counter.draws().below(index, high - low));
    store_as(target.data, target.dtype, target.offset(index), value);
  }

  WL_HD void finish() const { counter.advance(); }
};

void random_bits(const Stream& stream, const RandomBits& arguments);
void random_uniform(const Stream& stream, const RandomUniform& arguments);
void random_normal(const Stream& stream, const RandomNormal& arguments);
void random_integers(const Stream& stream, const RandomIntegers& arguments);

}  // namespace wl
