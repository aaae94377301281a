// The interpreter's arithmetic. It runs on every lane, active or not, so no operand may make it trap.
#include <bit>

#include "frame.h"

namespace wl::kernel {
namespace {

template <class T>
const char* type_name() {
  if constexpr (std::is_same_v<T, Bool>) {
    return "bool";
  } else {
    return dtype_name(dtype_of<T>());
  }
}

template <class T>
using Unsigned = std::make_unsigned_t<T>;

// Integers wrap around, as they do on the GPU.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Unsigned<T>>(value);
  } else {
    return value;
  }
}

Bool to_bool(bool condition) {
  return static_cast<Bool>(-static_cast<int32_t>(condition));
}

template <class T>
int shift_count(T count) {
  return count & (8 * sizeof(T) - 1);
}

// Equal floats may differ in the sign of zero, and -0 counts as the smaller.
template <bool is_min, class T>
T extreme(T a, T b) {
  const T chosen = (is_min ? a < b : a > b) ? a : b;
  if constexpr (std::is_integral_v<T>) {
    return chosen;
  } else {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const Bits x = std::bit_cast<Bits>(a), y = std::bit_cast<Bits>(b);
    const T tie = std::bit_cast<T>(is_min ? x | y : x & y);
    return a != a ? a : a == b ? tie : chosen;
  }
}

// Programs never use the result of a conversion that is out of range.
template <class To, class From>
To convert_number(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr From kLowest = std::numeric_limits<To>::lowest();
    return static_cast<To>(value >= kLowest && value < -kLowest ? value : 0);
  } else {
    return static_cast<To>(value);
  }
}

template <class Function, class Result, class A, class B = void, class C = void>
WL_VECTORIZED void apply(Frame& frame, const Instruction& instruction) {
  Result* result = frame.at<Result>(instruction.result);
  const A* a = frame.at<A>(instruction.a);
  const B* b = frame.at<B>(instruction.b);
  const C* c = frame.at<C>(instruction.c);
  frame.for_lanes([=](size_t lane) {
    if constexpr (std::is_void_v<B>) {
      result[lane] = Function{}(a[lane]);
    } else if constexpr (std::is_void_v<C>) {
      result[lane] = Function{}(a[lane], b[lane]);
    } else {
      result[lane] = Function{}(a[lane], b[lane], c[lane]);
    }
  });
}

class Table {
 public:
  explicit Table(Opcodes& opcodes) : opcodes_(opcodes) {}

  template <class Function>
  void add(const char* name, Function) {
    add<Function>(name, &Function::operator());
  }

 private:
  template <class Function, class Result, class... Operands>
  void add(const char* name, Result (Function::*)(Operands...) const) {
    using Last = decltype((static_cast<void>(0), ..., Operands{}));
    add(name, type_name<Last>(), type_name<Result>(), apply<Function, Result, Operands...>);
  }

  // Inlined into every line of the table, this would make the file much slower to compile.
  [[gnu::noinline]] void add(const char* name, const char* operand, const char* result, Handler handler) {
    opcodes_.push_back({std::string(name) + "." + operand + "." + result, handler});
  }

  Opcodes& opcodes_;
};

template <class T>
void add_numbers(Table& table) {
  table.add("add", [](T a, T b) -> T { return wrapping(a) + wrapping(b); });
  table.add("sub", [](T a, T b) -> T { return wrapping(a) - wrapping(b); });
  table.add("mul", [](T a, T b) -> T { return wrapping(a) * wrapping(b); });
  table.add("neg", [](T a) -> T { return -wrapping(a); });
  table.add("min", [](T a, T b) { return extreme<true>(a, b); });
  table.add("max", [](T a, T b) { return extreme<false>(a, b); });
  table.add("lt", [](T a, T b) { return to_bool(a < b); });
  table.add("le", [](T a, T b) { return to_bool(a <= b); });
  table.add("eq", [](T a, T b) { return to_bool(a == b); });
  table.add("select", [](Bool condition, T a, T b) { return condition ? a : b; });
  table.add("toF32", [](T a) { return convert_number<float>(a); });
  table.add("toF64", [](T a) { return convert_number<double>(a); });
  table.add("toI32", [](T a) { return convert_number<int32_t>(a); });
  table.add("toI64", [](T a) { return convert_number<int64_t>(a); });
}

template <class T, class Bits>
void add_floats(Table& table) {
  add_numbers<T>(table);
  table.add("div", [](T a, T b) { return a / b; });
  table.add("fma", [](T a, T b, T c) { return std::fma(a, b, c); });
  table.add("abs", [](T a) { return std::fabs(a); });
  table.add("sqrt", [](T a) { return std::sqrt(a); });
  table.add("floor", [](T a) { return std::floor(a); });
  table.add("ceil", [](T a) { return std::ceil(a); });
  table.add("trunc", [](T a) { return std::trunc(a); });
  table.add("rint", [](T a) { return std::nearbyint(a); });
  table.add("copySign", [](T a, T b) { return std::copysign(a, b); });
  table.add("bitCast", [](T a) { return std::bit_cast<Bits>(a); });
  table.add("bitCast", [](Bits a) { return std::bit_cast<T>(a); });
}

template <class T>
void add_bitwise(Table& table) {
  table.add("and", [](T a, T b) { return static_cast<T>(a & b); });
  table.add("or", [](T a, T b) { return static_cast<T>(a | b); });
  table.add("xor", [](T a, T b) { return static_cast<T>(a ^ b); });
  table.add("not", [](T a) { return static_cast<T>(~a); });
}

template <class T>
void add_integers(Table& table) {
  add_numbers<T>(table);
  add_bitwise<T>(table);
  table.add("quotient", [](T a, T b) -> T { return b > 0 ? a / b : 0; });
  table.add("remainder", [](T a, T b) -> T { return b == 0 || b == -1 ? 0 : a % b; });
  table.add("shl", [](T a, T b) -> T { return wrapping(a) << shift_count(b); });
  table.add("shr", [](T a, T b) -> T { return a >> shift_count(b); });
}

}  // namespace

void add_arithmetic(Opcodes& opcodes) {
  Table table(opcodes);
  add_floats<float, int32_t>(table);
  add_floats<double, int64_t>(table);
  add_integers<int32_t>(table);
  add_integers<int64_t>(table);
  add_bitwise<Bool>(table);
  table.add("mulHigh",
            [](int32_t a, int32_t b) -> int32_t { return uint64_t{wrapping(a)} * wrapping(b) >> 32; });
  table.add("mulHigh", [](int64_t a, int64_t b) -> int64_t { return static_cast<__int128>(a) * b >> 64; });
  table.add("clz", [](int32_t a) -> int32_t { return std::countl_zero(wrapping(a)); });
  table.add("fromF16", [](int32_t a) { return widen(f16{static_cast<uint16_t>(a)}); });
  table.add("toF16", [](float a) -> int32_t { return to_f16(a).bits; });
}

}  // namespace wl::kernel
