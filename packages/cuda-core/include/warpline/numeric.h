// The element types, and conversions between them that give the same bits on both back ends.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "abi.h"
#include "config.h"

namespace wl {

template <class To, class From>
WL_HD To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

WL_HD bool is_finite(float value) {
  return (bit_cast<uint32_t>(value) & 0x7f800000u) != 0x7f800000u;
}

// `condition ? a : b`. g++ turns some chains of those into branches, and then cannot vectorise the loop.
template <class T>
WL_HD T choose(bool condition, T a, T b) {
#ifdef WL_DEVICE_PASS
  return condition ? a : b;
#else
  using Bits =
      std::conditional_t<sizeof(T) == 8, uint64_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t> >;
  const Bits mask = -static_cast<Bits>(condition);
  return bit_cast<T>(static_cast<Bits>((bit_cast<Bits>(a) & mask) | (bit_cast<Bits>(b) & ~mask)));
#endif
}

struct bf16 {
  uint16_t bits;
};

struct f16 {
  uint16_t bits;
};

WL_HD float widen(bf16 value) {
  return bit_cast<float>(uint32_t{value.bits} << 16);
}

WL_HD float widen(f16 value) {
#ifdef WL_DEVICE_PASS
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  const uint32_t sign = uint32_t{value.bits & 0x8000u} << 16;
  const uint32_t rest = value.bits & 0x7fffu;
  const uint32_t subnormal = bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(rest)) * 0x1p-24f);
  const uint32_t finite = choose(rest < 0x400u, subnormal, (rest << 13) + (112u << 23));
  return bit_cast<float>(
      choose(rest > 0x7c00u, 0x7fffffffu, sign | choose(rest == 0x7c00u, 0x7f800000u, finite)));
#endif
}

// Ties go to even.
WL_HD bf16 to_bf16(float value) {
  const uint32_t bits = bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7fffu + ((bits >> 16) & 1)) >> 16;
  return {static_cast<uint16_t>(value != value ? 0x7fffu : rounded)};
}

WL_HD f16 to_f16(float value) {
#ifdef WL_DEVICE_PASS
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  const uint32_t sign = (bit_cast<uint32_t>(value) >> 16) & 0x8000u;
  const float magnitude = std::fabs(value);
  const uint32_t bits = bit_cast<uint32_t>(magnitude);
  // Floats near a half are 2^-24 apart, as f16 subnormals are, so this sum does the rounding.
  const uint32_t subnormal = bit_cast<uint32_t>(magnitude + 0.5f) - bit_cast<uint32_t>(0.5f);
  const uint32_t normal = (bits - (112u << 23) + 0xfffu + ((bits >> 13) & 1)) >> 13;
  const uint32_t rest =
      choose(magnitude < 0x1p-14f, subnormal, choose(magnitude < 65520.0f, normal, 0x7c00u));
  return {static_cast<uint16_t>(choose(value != value, 0x7fffu, sign | rest))};
#endif
}

namespace detail {

// Rounding to odd on the way keeps a second rounding, to 16 bits, correct.
WL_HD float round_to_odd(double value) {
  const float nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const uint32_t toward_zero = bit_cast<uint32_t>(nearest) - (fabs(double{nearest}) > fabs(value) ? 1 : 0);
  return bit_cast<float>(toward_zero | 1);
}

template <class T>
inline constexpr T kLowest = std::numeric_limits<T>::lowest();
template <class T>
inline constexpr T kHighest = std::numeric_limits<T>::max();

}  // namespace detail

template <class T>
inline constexpr bool is_half = std::is_same_v<T, bf16> || std::is_same_v<T, f16>;

// To a float: the nearest. To an integer: toward zero, clamped to its range, with NaN as 0.
template <class To, class From>
WL_HD To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(widen(value));
  } else if constexpr (is_half<To> && !std::is_same_v<From, float>) {
    return convert<To>(detail::round_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, bf16>) {
    return to_bf16(value);
  } else if constexpr (std::is_same_v<To, f16>) {
    return to_f16(value);
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_floating_point_v<From>) {
    if (value != value) return 0;
    if (value <= static_cast<From>(detail::kLowest<To>)) return detail::kLowest<To>;
    return value >= static_cast<From>(detail::kHighest<To>) ? detail::kHighest<To> : static_cast<To>(value);
  } else {
    if constexpr (std::is_signed_v<From>) {
      if (value < 0) return static_cast<To>(larger<int64_t>(value, detail::kLowest<To>));
    }
    return static_cast<To>(smaller<uint64_t>(value, detail::kHighest<To>));
  }
}

#define WL_EACH_DTYPE(X)     \
  X(WL_F32, float, "f32")    \
  X(WL_F64, double, "f64")   \
  X(WL_BF16, bf16, "bf16")   \
  X(WL_F16, f16, "f16")      \
  X(WL_I32, int32_t, "i32")  \
  X(WL_U32, uint32_t, "u32") \
  X(WL_I64, int64_t, "i64")  \
  X(WL_U64, uint64_t, "u64") \
  X(WL_U8, uint8_t, "u8")

template <class T>
consteval wl_dtype dtype_of() {
#define WL_CASE(code, Type, name) \
  if (std::is_same_v<std::remove_const_t<T>, Type>) return code;
  WL_EACH_DTYPE(WL_CASE)
#undef WL_CASE
  throw "not an element type";
}

WL_HD int dtype_bytes(wl_dtype dtype) {
#define WL_CASE(code, Type, name) \
  if (dtype == code) return sizeof(Type);
  WL_EACH_DTYPE(WL_CASE)
#undef WL_CASE
  return 0;
}

inline const char* dtype_name(wl_dtype dtype) {
#define WL_CASE(code, Type, name) \
  if (dtype == code) return name;
  WL_EACH_DTYPE(WL_CASE)
#undef WL_CASE
  return "unknown";
}

// Calls work(T{}) with the C++ type of dtype.
template <class Work>
void with_type(wl_dtype dtype, Work&& work) {
#define WL_CASE(code, Type, name) \
  if (dtype == code) work(Type{});
  WL_EACH_DTYPE(WL_CASE)
#undef WL_CASE
}

template <class To>
WL_HD To load_as(const void* data, wl_dtype dtype, int64_t index) {
#define WL_CASE(code, Type, name) \
  if (dtype == code) return convert<To>(static_cast<const Type*>(data)[index]);
  WL_EACH_DTYPE(WL_CASE)
#undef WL_CASE
  return {};
}

template <class From>
WL_HD void store_as(void* data, wl_dtype dtype, int64_t index, From value) {
#define WL_CASE(code, Type, name) \
  if (dtype == code) static_cast<Type*>(data)[index] = convert<Type>(value);
  WL_EACH_DTYPE(WL_CASE)
#undef WL_CASE
}

}  // namespace wl
