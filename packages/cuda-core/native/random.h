// Random fills and shuffles. Each is one call of its generator, whatever the tensor's size.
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
          static_cast<float>(fma(widened_unit(bits.words[word]), double{high} - low, double{low}));
      values[word] = choose(value < high, value, low);
    }
  }

  // unit_float() as a double, without a conversion, which is slow on a GPU. Doubles near 2^28 are 2^-24
  // apart.
  WL_HD static double widened_unit(uint32_t bits) {
    return bit_cast<double>(bit_cast<uint64_t>(0x1p28) | bits >> 8) - 0x1p28;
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
      const float radius = radius_of((static_cast<float>(bits.words[word]) + 1) * 0x1p-32f);
      const auto [sine, cosine] = direction_of(unit_float(bits.words[word + 1]));
      values[word] = mean + deviation * radius * cosine;
      values[word + 1] = mean + deviation * radius * sine;
    }
  }

  struct Direction {
    float sine, cosine;
  };

#ifdef WL_DEVICE_PASS
  // The hardware's logarithm has an absolute error of 2^-22, so a series takes over where the result is
  // small.
  WL_HD static float radius_of(float unit) {
    const float gap = 1 - unit;
    const float series = gap * (2 + gap * (1 + gap * (2.f / 3 + gap * (2.f / 4 + gap * (2.f / 5)))));
    float logarithm, radius;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(logarithm) : "f"(unit));
    asm("sqrt.approx.ftz.f32 %0, %1;"
        : "=f"(radius)
        : "f"(gap < 1.f / 16 ? series : -1.38629436f * logarithm));
    return radius;
  }

  // The hardware's sine is precise from -pi to pi.
  WL_HD static Direction direction_of(float turns) {
    const float opposite = 6.2831853f * turns - 3.14159265f;
    return {-__sinf(opposite), -__cosf(opposite)};
  }
#else
  // Series with no branches or library calls, so that the CPU's loops are vectorised.
  WL_HD static float radius_of(float unit) {
    // unit is 2^power × fraction, with a fraction from √½ to √2, and log(fraction) is 2 atanh(s).
    const int32_t bits = bit_cast<int32_t>(unit), power = (bits - bit_cast<int32_t>(0.70710678f)) >> 23;
    const float fraction = bit_cast<float>(bits - power * (1 << 23)), s = (fraction - 1) / (fraction + 1),
                z = s * s;
    const float series = 4 * s + s * z * (4.f / 3 + z * (4.f / 5 + z * (4.f / 7 + z * (4.f / 9))));
    return sqrtf(static_cast<float>(-power) * 1.38629436f - series);
  }

  WL_HD static Direction direction_of(float turns) {
    const int32_t quarters = static_cast<int32_t>(4 * turns + 0.5f);
    const float x = 6.2831853f * (turns - 0.25f * static_cast<float>(quarters)), z = x * x;
    const float sine = x - x * z * (1.f / 6 - z * (1.f / 120 - z * (1.f / 5040 - z * (1.f / 362880))));
    const float cosine = 1 - z * (1.f / 2 - z * (1.f / 24 - z * (1.f / 720 - z * (1.f / 40320))));
    const float sign = bit_cast<float>(bit_cast<uint32_t>(1.f) | static_cast<uint32_t>(quarters & 2) << 30);
    return {sign * choose(quarters & 1, cosine, sine), sign * choose(quarters & 1, -sine, cosine)};
  }
#endif
};

struct RandomIntegers {
  RandomState counter;
  AnyOutput target;
  int64_t low, high;
  WL_FIELDS(counter, target, low, high)

  void check() const { require(low < high, "low must be below high"); }
};

inline constexpr int64_t kMaxShuffled = int64_t{1} << 31;

struct RandomPermutation {
  RandomState counter;
  AnyOutput target;
  WL_FIELDS(counter, target)

  void check() const {
    require(dtype_bytes(target.dtype) == 4, "target must be i32 or u32");
    require(target.cols <= kMaxShuffled, "a row must have at most 2^31 elements");
  }
};

// Both tensors are read as [outer, length, inner].
struct RandomShuffle {
  RandomState counter;
  AnyInput source;
  AnyOutput target;
  int64_t length, inner;
  WL_FIELDS(counter, source, target, length, inner)

  void check() const {
    require(source.dtype == target.dtype && source.size() == target.size(), "target must be like source");
    require(length <= kMaxShuffled, "the axis must have at most 2^31 elements");
    const bool fits = length > 0 && inner > 0 && source.size() % (__int128{length} * inner) == 0;
    require(fits || source.size() == 0, "the axis does not fit source");
  }
};

void random_bits(const Stream& stream, const RandomBits& arguments);
void random_uniform(const Stream& stream, const RandomUniform& arguments);
void random_normal(const Stream& stream, const RandomNormal& arguments);
void random_integers(const Stream& stream, const RandomIntegers& arguments);
void random_permutation(const Stream& stream, const RandomPermutation& arguments);
void random_shuffle(const Stream& stream, const RandomShuffle& arguments);

}  // namespace wl
