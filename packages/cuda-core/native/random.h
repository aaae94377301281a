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

  WL_HD void draw(const Bits128& bits, uint32_t (&values)[kElementsPerBlock]) const {
    memcpy(values, bits.words, sizeof values);
  }
};

struct RandomUniform {
  RandomState counter;
  Matrix<float> target;
  float low, high;
  WL_FIELDS(counter, target, low, high)
  static constexpr uint64_t first_block = 0;

  WL_HD void draw(const Bits128& bits, float (&values)[kElementsPerBlock]) const {
    WL_UNROLL
    for (int word = 0; word < kElementsPerBlock; ++word) {
      // An explicit fused step rounds alike on both back ends. It may still round up to `high`.
      const float value =
          static_cast<float>(fma(double{unit_float(bits.words[word])}, double{high} - low, double{low}));
      values[word] = value < high ? value : low;
    }
  }
};

struct RandomNormal {
  RandomState counter;
  Matrix<float> target;
  float mean, deviation;
  WL_FIELDS(counter, target, mean, deviation)
  static constexpr uint64_t first_block = 0;

  // Box and Muller's method: each pair of words gives two values.
  WL_HD void draw(const Bits128& bits, float (&values)[kElementsPerBlock]) const {
    WL_UNROLL
    for (int word = 0; word < kElementsPerBlock; word += 2) {
      const float radius = sqrtf(-2 * logf((static_cast<float>(bits.words[word]) + 1) * 0x1p-32f));
      float sine, cosine;
      sincosf(6.2831853f * unit_float(bits.words[word + 1]), &sine, &cosine);
      values[word] = mean + deviation * radius * cosine;
      values[word + 1] = mean + deviation * radius * sine;
    }
  }
};

struct RandomIntegers {
  RandomState counter;
  AnyOutput target;
  int64_t low, high;
  WL_FIELDS(counter, target, low, high)

  void check() const { require(low < high, "low must be below high"); }

  WL_HD void write(const Draws& draws, int64_t index) const {
    const int64_t value = low + static_cast<int64_t>(draws.below(index, high - low));
    store_as(target.data, target.dtype, target.offset(index), value);
  }
};

void random_bits(const Stream& stream, const RandomBits& arguments);
void random_uniform(const Stream& stream, const RandomUniform& arguments);
void random_normal(const Stream& stream, const RandomNormal& arguments);
void random_integers(const Stream& stream, const RandomIntegers& arguments);

}  // namespace wl
