// The arithmetic of each reduction, for both back ends. A fold has:
//   Element, Term, Value           up to 2^16 Terms add up to a Term, and any number to a Value, from zeros
//   kKeepsGreatest                 whether adding means keeping the greater
//   Term term(element, first)      `first` is the first element of the slice, if kUsesFirst
//   void finish(index, value, first)
#pragma once

#include "pack.h"
#include "positions.h"
#include "reduce.h"

namespace wl {

// Where the elements of each slice lie.
struct Slices {
  int64_t count, length;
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
    return {count, length, Positions::of(inner, span(length * inner)), Positions::of(source),
            inner == 1 ? along : Positions::of(1, span(inner))};
  }

  WL_HD int64_t start_of(int64_t slice) const {
    const auto [outer, within] = groups(slice);
    return outer * groups.stride + inner.offset(within);
  }
};

// Kernels share one copy of the conversions to the rarer dtypes.
template <class Number>
#ifdef __CUDACC__
__host__ __device__ __noinline__
#endif
    void
    store_any(void* data, wl_dtype dtype, int64_t index, Number value) {
  store_as(data, dtype, index, value);
}

struct Results {
  void* data;
  wl_dtype dtype;
  Positions positions;

  static Results of(const AnyOutput& tensor) { return {tensor.data, tensor.dtype, Positions::of(tensor)}; }

  template <class Number>
  WL_HD void store(int64_t index, Number value) const {
    const int64_t offset = positions.offset(index);
    if (dtype == WL_F32) {
      static_cast<float*>(data)[offset] = convert<float>(value);
    } else if (dtype == WL_F64) {
      static_cast<double*>(data)[offset] = convert<double>(value);
    } else {
      store_any(data, dtype, offset, value);
    }
  }
};

// Integers add up in 128 bits and floats in f64, so no sum of a tensor that fits in memory overflows.
template <class T>
struct SumFold {
  static constexpr bool kUsesFirst = false, kKeepsGreatest = false, kIsInteger = std::is_integral_v<T>,
                        kIsByte = sizeof(T) == 1;
  using Element = T;
  using Value = std::conditional_t<!kIsInteger, double, std::conditional_t<kIsByte, int64_t, __int128>>;
  using Term =
      std::conditional_t<kIsByte, int, std::conditional_t<kIsInteger && sizeof(T) == 4, int64_t, Value>>;

  Results results;
  double divisor;

  static SumFold of(const Reduce& reduce) {
    return {Results::of(reduce.result), reduce.reduction == Reduction::mean ? reduce.length : 1.0};
  }

  WL_HD Term term(T element, T) const {
    if constexpr (kIsInteger) {
      return element;
    } else {
      return convert<double>(element);
    }
  }

  WL_HD void finish(int64_t index, Value value, T) const {
    if constexpr (kIsInteger && !kIsByte) {
      if (divisor == 1 && value >= INT64_MIN && value <= UINT64_MAX) {
        if (value < 0) return results.store(index, static_cast<int64_t>(value));
        return results.store(index, static_cast<uint64_t>(value));
      }
    }
    double number = static_cast<double>(value);
    if (divisor != 1) number /= divisor;
    results.store(index, number);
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

  WL_HD void finish(int64_t index, Value value, Bits) const {
    const Bits bits = in_order((value + nan_keys) ^ inverted) >> kShift;
    double number = bits;
    if constexpr (sizeof(Bits) == 8) {
      if (dtype == WL_I64) return results.store(index, static_cast<int64_t>(bits));
      if (dtype == WL_U64) return results.store(index, bits);
      number = bit_cast<double>(bits);
    } else if constexpr (sizeof(Bits) == 4) {
      if (dtype != WL_U32) number = dtype == WL_F32 ? double{bit_cast<float>(bits)} : bit_cast<int32_t>(bits);
    } else if constexpr (sizeof(Bits) == 2) {
      number = dtype == WL_F16 ? widen(f16{bits}) : widen(bf16{bits});
    }
    results.store(index, number == number ? number : double{kNaN});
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

  WL_HD void finish(int64_t index, const Value& value, T first) const {
    const double mean = value.sum * inverse_length;
    results.store(index, larger(value.squares - mean * value.sum, 0.0) * inverse_divisor);
    if (means.data) means.store(index, origin_of(first) + mean);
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
    if (reduce.reduction != Reduction::variance) return work(SumFold<T>::of(reduce));
    if constexpr (!std::is_integral_v<T>) work(VarianceFold<T>::of(reduce));
  });
}

}  // namespace wl
