// The arithmetic of each reduction, for both back ends. A fold has:
//   Element, Term, Value           up to 2^16 Terms add up to a Term, and any number to a Value, from zeros
//   kKeepsGreatest                 whether adding means keeping the greater
//   Term term(element, first)      `first` is the first element of the slice, if kUsesFirst
//   void finish(place, value, first)
#pragma once

#include "pack.h"
#include "positions.h"
#include "reduce.h"

namespace wl {

// Where the elements of each slice lie.
struct Slices {
  int64_t count, length;
  int64_t step;        // from the start of each slice to the next, or 0 if that varies
  Positions groups;    // a row for each outer index, and a column for each inner one
  Positions inner;     // from an inner index to its offset
  Positions elements;  // within a slice

  static Slices of(const Reduce& reduce) {
    const AnyInput& source = reduce.source;
    const int64_t count = reduce.result.size(), length = reduce.length, inner = reduce.inner;
    // The distance across a number of elements that fill whole rows.
    const auto span = [&](int64_t size) { return size == 0 ? 0 : size / source.cols * source.stride; };
    const bool is_one_run = source.contiguous() || length == source.cols;
    const Positions along = is_one_run ? Positions::of(length, length) : Positions::of(source);
    const int64_t step =
        inner == 1 ? span(length) : inner == count && (source.contiguous() || inner == source.cols);
    return {count,
            length,
            step,
            Positions::of(inner, span(length * inner)),
            Positions::of(source),
            inner == 1 ? along : Positions::of(1, span(inner))};
  }

  WL_HD int64_t start_of(int64_t slice) const {
    if (step > 0) return slice * step;
    const auto [outer, within] = groups(slice);
    return outer * groups.stride + inner.offset(within);
  }
};

template <class Number>
WL_HD_SHARED void store_any(void* address, wl_dtype dtype, Number value) {
  store_as(address, dtype, 0, value);
}

// Where a slice's result goes. A kernel works it out while it waits for something else.
struct ResultPlace {
  int64_t index;
  uint8_t* address;
};

struct Results {
  uint8_t* data;
  wl_dtype dtype;
  int bytes;
  Positions positions;

  static Results of(const AnyOutput& tensor) {
    return {tensor.data, tensor.dtype, dtype_bytes(tensor.dtype), Positions::of(tensor)};
  }

  WL_HD ResultPlace place_of(int64_t index) const { return {index, data + positions.offset(index) * bytes}; }

  template <class Number>
  WL_HD void store(const ResultPlace& place, Number value) const {
    if (dtype == WL_F32) {
      *reinterpret_cast<float*>(place.address) = convert<float>(value);
    } else if (dtype == WL_F64) {
      *reinterpret_cast<double*>(place.address) = convert<double>(value);
    } else {
      store_any(place.address, dtype, value);
    }
  }
};

// What a sum is divided by: the number of elements for a mean, or else 1.
struct SumDivisor {
  double value, inverse;

  static SumDivisor of(const Reduce& reduce) {
    const double value = reduce.reduction == Reduction::mean ? reduce.length : 1;
    return {value, 1 / value};
  }

  WL_HD double divide(double sum) const {
#ifdef WL_DEVICE_PASS
    // A GPU has no instruction for this. One correction rounds the quotient by a whole number correctly.
    const double estimate = sum * inverse, rest = fma(-estimate, value, sum);
    return rest == rest ? fma(rest, inverse, estimate) : estimate;
#else
    return value == 1 ? sum : sum / value;
#endif
  }
};

// Floats add up in f64.
template <class T>
struct FloatSumFold {
  static constexpr bool kUsesFirst = false, kKeepsGreatest = false;
  using Element = T;
  using Term = double;
  using Value = double;

  Results results;
  SumDivisor divisor;

  static FloatSumFold of(const Reduce& reduce) {
    return {Results::of(reduce.result), SumDivisor::of(reduce)};
  }

  WL_HD Term term(T element, T) const { return convert<double>(element); }

  WL_HD void finish(const ResultPlace& place, Value value, T) const {
    results.store(place, divisor.divide(value));
  }
};

// Integers of one width add up in a `Total` that cannot overflow. Inverting the sign bit makes a signed one
// unsigned, and adds a constant that is subtracted at the end.
template <class Bits, class Total>
struct IntegerSumFold {
  static constexpr bool kUsesFirst = false, kKeepsGreatest = false;
  using Element = Bits;
  using Term =
      std::conditional_t<sizeof(Bits) == 1, int, std::conditional_t<sizeof(Bits) == 4, int64_t, Total>>;
  using Value = Total;

  Results results;
  SumDivisor divisor;
  Total excess;
  Bits sign;

  static IntegerSumFold of(const Reduce& reduce) {
    const bool is_signed = reduce.source.dtype == WL_I32 || reduce.source.dtype == WL_I64;
    const Bits sign = Bits{is_signed} << (8 * sizeof(Bits) - 1);
    return {Results::of(reduce.result), SumDivisor::of(reduce), Total{sign} * reduce.length, sign};
  }

  WL_HD Term term(Bits element, Bits) const { return sizeof(Bits) == 1 ? element : element ^ sign; }

  WL_HD void finish(const ResultPlace& place, Value value, Bits) const {
    value -= excess;
    if (divisor.value == 1) {
      if (value == static_cast<int64_t>(value)) return results.store(place, static_cast<int64_t>(value));
      if (value == Total(static_cast<uint64_t>(value)))
        return results.store(place, static_cast<uint64_t>(value));
    }
    results.store(place, divisor.divide(static_cast<double>(value)));
  }
};

// Min and max of every dtype of one width. An element's bits become an unsigned key that is greatest for the
// one wanted. NaN wins, and +0 is above -0, so the order of the elements never shows.
template <class Bits>
struct ExtremeFold {
  static constexpr bool kUsesFirst = false, kKeepsGreatest = true;
  using Key = std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>;
  using Element = Bits;
  using Term = Key;
  using Value = Term;
  static constexpr int kShift = 8 * (sizeof(Key) - sizeof(Bits));
  static constexpr Key kAll = Key{Bits(~Bits{})} << kShift, kSign = ~(~Key{} >> 1);

  Results results;
  wl_dtype dtype;
  Key magnitude;  // a negative float's are inverted
  Key inverted;
  Key nan_keys;  // of each sign. Subtracting them moves those below all numbers to the top

  static ExtremeFold of(const Reduce& reduce) {
    ExtremeFold fold{Results::of(reduce.result), reduce.source.dtype};
    with_type(fold.dtype, [&]<class T>(T) {
      if constexpr (sizeof(T) == sizeof(Bits) && !std::is_integral_v<T>) {
        fold.magnitude = kAll ^ kSign;
        fold.nan_keys = fold.magnitude - (Key{bit_cast<Bits>(convert<T>(kInfinity))} << kShift);
      }
      fold.inverted = (std::is_unsigned_v<T> ? 0 : kSign) ^ (reduce.reduction == Reduction::min ? kAll : 0);
    });
    return fold;
  }

  WL_HD Key in_order(Key bits) const {
    return sizeof(Bits) == 1 ? bits : bits ^ (magnitude & -(bits >> (8 * sizeof(Key) - 1)));
  }

  WL_HD Term term(Bits element, Bits) const {
    return (in_order(Key{element} << kShift) ^ inverted) - nan_keys;
  }

  WL_HD void finish(const ResultPlace& place, Value value, Bits) const {
    const Bits bits = in_order((value + nan_keys) ^ inverted) >> kShift;
    std::conditional_t<sizeof(Bits) == 8, double, float> number;
    if constexpr (sizeof(Bits) == 1) {
      number = bits;
    } else if constexpr (sizeof(Bits) == 2) {
      number = dtype == WL_F16 ? widen(f16{bits}) : widen(bf16{bits});
    } else {
      if (sizeof(Bits) == 8 && dtype == WL_U64) return results.store(place, uint64_t{bits});
      const int64_t integer = dtype == WL_I32 ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
      if (magnitude == 0) return results.store(place, integer);
      number = bit_cast<decltype(number)>(bits);
    }
    results.store(place, number == number ? number : kNaN);
  }
};

struct Moments {
  double sum, squares;

  WL_HD Moments operator+(const Moments& other) const { return {sum + other.sum, squares + other.squares}; }
};

// One pass in f64 over the distances from the slice's first element. That element is at most √length standard
// deviations from the mean, so the final subtraction loses little, however large the mean is.
template <class T>
struct VarianceFold {
  static constexpr bool kUsesFirst = true, kKeepsGreatest = false;
  using Element = T;
  using Term = Moments;
  using Value = Moments;

  Results results, means;
  double inverse_length, inverse_divisor;

  static VarianceFold of(const Reduce& reduce) {
    return {Results::of(reduce.result), Results::of(reduce.mean), 1.0 / reduce.length,
            1 / (reduce.length - reduce.correction)};
  }

  // An infinite origin would make the mean NaN.
  WL_HD static double origin_of(T first) {
    const double value = convert<double>(first);
    return fabs(value) < kInfinity ? value : 0;
  }

  WL_HD Term term(T element, T first) const {
    const double distance = convert<double>(element) - origin_of(first);
    return {distance, distance * distance};
  }

  WL_HD void finish(const ResultPlace& place, const Value& value, T first) const {
    const double mean = value.sum * inverse_length;
    results.store(place, larger(value.squares - mean * value.sum, 0.0) * inverse_divisor);
    if (means.data) means.store(means.place_of(place.index), origin_of(first) + mean);
  }
};

template <class Fold, class Sum, class Term>
WL_HD Sum add(const Sum& sum, const Term& term) {
  if constexpr (Fold::kKeepsGreatest) {
    return larger(sum, term);
  } else {
    return sum + term;
  }
}

// Calls work(fold) with the fold of a reduction.
template <class Work>
void with_fold(const Reduce& reduce, const Work& work) {
  if (reduce.reduction == Reduction::min || reduce.reduction == Reduction::max) {
    return with_bits(reduce.source.dtype, [&]<class Bits>(Bits) { work(ExtremeFold<Bits>::of(reduce)); });
  }
  with_type(reduce.source.dtype, [&]<class T>(T) {
    const bool is_variance = reduce.reduction == Reduction::variance;
    if constexpr (!std::is_integral_v<T>) {
      is_variance ? work(VarianceFold<T>::of(reduce)) : work(FloatSumFold<T>::of(reduce));
    } else if (!is_variance) {
      using Bits = std::make_unsigned_t<T>;
      if constexpr (sizeof(T) < 8) {
        if (sizeof(T) == 1 || reduce.length <= INT32_MAX)
          return work(IntegerSumFold<Bits, int64_t>::of(reduce));
      }
      if constexpr (sizeof(T) > 1) work(IntegerSumFold<Bits, __int128>::of(reduce));
    }
  });
}

}  // namespace wl
