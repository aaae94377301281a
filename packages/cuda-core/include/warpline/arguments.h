// Fills an operation's argument struct from a JavaScript object, and makes the checks that its field types
// imply.
#pragma once

#include <napi.h>

#include <cctype>
#include <string>
#include <vector>

#include "error.h"
#include "overlap.h"
#include "philox.h"
#include "views.h"

namespace wl {

inline constexpr napi_type_tag kTensorTag = WL_TENSOR_TAG;

// The handle of a Tensor, or null for anything else.
inline wl_handle* handle_of(Napi::Value value) {
  if (!value.IsObject()) return nullptr;
  const Napi::Value handle = value.As<Napi::Object>().Get("handle");
  if (!handle.IsExternal()) return nullptr;
  const auto external = handle.As<Napi::External<wl_handle>>();
  return external.CheckTypeTag(&kTensorTag) ? external.Data() : nullptr;
}

class ArgumentReader {
 public:
  std::vector<wl_operand> operands;
  std::vector<const char*> operand_names;

  template <class Struct>
  requires requires { Struct::field_names; }
  void read(Napi::Value value, const char* name, Struct& target) {
    static const std::vector<std::string> names = camel_case_names(Struct::field_names);
    if (!value.IsObject()) refuse(name, "must be an object");
    const auto object = value.As<Napi::Object>();
    target.visit_fields([&](auto&... fields) {
      auto next = names.begin();
      ((read(object.Get(next->c_str()), next->c_str(), fields), ++next), ...);
    });
  }

  template <class T>
  void read(Napi::Value value, const char* name, Optional<T>& target) {
    target.present = !value.IsUndefined();
    if (target.present) read(value, name, static_cast<T&>(target));
  }

  template <class T>
  void read(Napi::Value value, const char* name, Matrix<T>& target) {
    const wl_tensor& tensor = typed_tensor<T>(value, name);
    target = {static_cast<T*>(tensor.data), tensor.rows, tensor.cols, tensor.stride};
  }

  template <class T>
  void read(Napi::Value value, const char* name, Span<T>& target) {
    const wl_tensor& tensor = typed_tensor<T>(value, name);
    if (tensor.stride != tensor.cols) refuse(name, "must be contiguous, but is a view of some columns");
    target = {static_cast<T*>(tensor.data), tensor.rows * tensor.cols};
  }

  template <class T>
  void read(Napi::Value value, const char* name, Column<T>& target) {
    const wl_tensor& tensor = typed_tensor<T>(value, name);
    const bool contiguous = tensor.stride == tensor.cols;
    if (!contiguous && tensor.cols != 1) refuse(name, "must be contiguous or a single column");
    target = {static_cast<T*>(tensor.data), tensor.rows * tensor.cols, contiguous ? 1 : tensor.stride};
  }

  template <class Byte>
  void read(Napi::Value value, const char* name, AnyMatrix<Byte>& target) {
    const wl_tensor& tensor = any_tensor(value, name, !std::is_const_v<Byte>);
    target = {static_cast<Byte*>(tensor.data), tensor.rows, tensor.cols, tensor.stride, tensor.dtype};
  }

  template <class T>
  void read(Napi::Value value, const char* name, Scalar<T>& target) {
    if (!value.IsObject()) return read(value, name, target.constant);
    const wl_tensor& tensor = typed_tensor<const T>(value, name);
    if (tensor.rows * tensor.cols != 1) refuse(name, "must have one element");
    target.source = static_cast<const T*>(tensor.data);
  }

  void read(Napi::Value value, const char* name, RandomState& target) {
    read(value, name, static_cast<Span<uint64_t>&>(target));
    if (target.size != 2) refuse(name, "must be the counter of a Random");
  }

  template <class T, int capacity>
  void read(Napi::Value value, const char* name, List<T, capacity>& target) {
    const Napi::Array array = array_of_at_most(capacity, value, name);
    target.size = smaller<int>(array.Length(), capacity);
    for (int index = 0; index < target.size; ++index) read(array.Get(index), name, target.items[index]);
  }

  template <class T>
  void read(Napi::Value value, const char* name, std::vector<T>& target) {
    const Napi::Array array = array_of_at_most(1 << 16, value, name);
    target.resize(array.Length());
    for (uint32_t index = 0; index < target.size(); ++index) read(array.Get(index), name, target[index]);
  }

  void read(Napi::Value value, const char* name, bool& target) {
    if (!value.IsBoolean()) refuse(name, "must be true or false");
    target = value.As<Napi::Boolean>();
  }

  template <class T>
  requires std::is_arithmetic_v<T>
  void read(Napi::Value value, const char* name, T& target) {
    if constexpr (std::is_same_v<T, uint64_t>) {
      bool lossless = false;
      if (value.IsBigInt()) target = value.As<Napi::BigInt>().Uint64Value(&lossless);
      if (lossless) return;
    }
    if (!value.IsNumber()) refuse(name, "must be a number");
    const double number = value.As<Napi::Number>();
    target = convert<T>(number);
    if (std::is_integral_v<T> && static_cast<double>(target) != number) {
      refuse(name, "must be a whole number in range, but is " + value.ToString().Utf8Value());
    }
  }

  // An enum comes as a string. Beside it, `constexpr auto names_of(Enum)` lists them in order.
  template <class Enum>
  requires std::is_enum_v<Enum>
  void read(Napi::Value value, const char* name, Enum& target) {
    const std::string given = value.IsString() ? value.As<Napi::String>().Utf8Value() : "";
    std::string choices;
    int index = 0;
    for (const char* choice : names_of(Enum{})) {
      target = static_cast<Enum>(index++);
      if (given == choice) return;
      choices += std::string(choices.empty() ? "" : ", ") + choice;
    }
    refuse(name, "must be one of " + choices);
  }

  // Threads would race on memory that one argument writes and another touches.
  void refuse_overlaps(bool in_place) const {
    for (size_t first = 0; first < operands.size(); ++first) {
      for (size_t second = 0; second < first; ++second) {
        if (!operands[first].written && !operands[second].written) continue;
        const wl_tensor &a = operands[first].handle->tensor, &b = operands[second].handle->tensor;
        const bool one_is_input = operands[first].written != operands[second].written;
        if (!overlap(Footprint::of(a), Footprint::of(b))) continue;
        if (in_place && one_is_input && same_elements(a, b)) continue;
        refuse(operand_names[first], std::string("must not share memory with ") + operand_names[second]);
      }
    }
  }

  // Last, because a getter may have disposed of a tensor that was read before it.
  void refuse_disposed() const {
    for (size_t index = 0; index < operands.size(); ++index) {
      const wl_handle* handle = operands[index].handle;
      if (!handle->device->is_live(handle)) {
        throw Error(WL_DISPOSED, std::string(operand_names[index]) + " has been disposed");
      }
    }
  }

 private:
  [[noreturn]] static void refuse(const char* name, const std::string& problem) {
    throw Error(WL_ARGUMENT, name + (" " + problem));
  }

  static Napi::Array array_of_at_most(uint32_t limit, Napi::Value value, const char* name) {
    if (!value.IsArray() || value.As<Napi::Array>().Length() > limit) {
      refuse(name, "must be an array of at most " + std::to_string(limit) + " items");
    }
    return value.As<Napi::Array>();
  }

  const wl_tensor& any_tensor(Napi::Value value, const char* name, bool written) {
    const wl_handle* handle = handle_of(value);
    if (!handle) refuse(name, "must be a tensor");
    if (!operands.empty() && handle->device != operands[0].handle->device) {
      refuse(name, std::string("must be on the same device as ") + operand_names[0] + " (" +
                       operands[0].handle->device->id + "), but is on another (" + handle->device->id + ")");
    }
    operands.push_back({handle, written});
    operand_names.push_back(name);
    return handle->tensor;
  }

  template <class T>
  const wl_tensor& typed_tensor(Napi::Value value, const char* name) {
    const wl_tensor& tensor = any_tensor(value, name, !std::is_const_v<T>);
    if (tensor.dtype != dtype_of<T>()) {
      refuse(name,
             std::string("must be ") + dtype_name(dtype_of<T>()) + ", but is " + dtype_name(tensor.dtype));
    }
    return tensor;
  }

  static bool same_elements(const wl_tensor& a, const wl_tensor& b) {
    const bool both_contiguous = a.stride == a.cols && b.stride == b.cols;
    return a.data == b.data && dtype_bytes(a.dtype) == dtype_bytes(b.dtype) &&
           a.rows * a.cols == b.rows * b.cols &&
           (both_contiguous || (a.cols == b.cols && a.stride == b.stride));
  }

  static std::vector<std::string> camel_case_names(const char* list) {
    std::vector<std::string> names(1);
    for (const char* letter = list; *letter; ++letter) {
      if (*letter == ',') {
        names.emplace_back();
      } else if (*letter != ' ' && *letter != '_') {
        names.back() += letter != list && letter[-1] == '_' ? std::toupper(*letter) : *letter;
      }
    }
    return names;
  }
};

}  // namespace wl
