// What an operation's arguments may be. A view of const T is an input; any other is written.
#pragma once

#include "numeric.h"

namespace wl {

// A contiguous tensor of any shape.
template <class T>
struct Span {
  T* data = nullptr;
  int64_t size = 0;

  WL_HD T& operator[](int64_t index) const { return data[index]; }
};

// One value per row: a contiguous tensor, or one column of a wider one.
template <class T>
struct Column {
  T* data = nullptr;
  int64_t size = 0, stride = 1;

  WL_HD T& operator[](int64_t index) const { return data[index * stride]; }
};

// Any tensor or view: cols is its last axis, and rows the product of the others.
template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0, cols = 0, stride = 0;

  WL_HD T* row(int64_t index) const { return data + index * stride; }
  WL_HD T& operator()(int64_t row, int64_t col) const { return data[row * stride + col]; }
  WL_HD int64_t size() const { return rows * cols; }
  WL_HD bool contiguous() const { return stride == cols; }
  // Where an element lies, given its index in row-major order.
  WL_HD int64_t offset(int64_t index) const {
    return contiguous() ? index : index / cols * stride + index % cols;
  }
};

// A Matrix whose dtype is known only at run time. Strides and offsets still count elements.
template <class Byte>
struct AnyMatrix {
  Byte* data = nullptr;
  int64_t rows = 0, cols = 0, stride = 0;
  wl_dtype dtype = WL_U8;

  WL_HD int64_t size() const { return rows * cols; }
  WL_HD bool contiguous() const { return stride == cols; }
  WL_HD int64_t offset(int64_t index) const {
    return contiguous() ? index : index / cols * stride + index % cols;
  }
  template <class T>
  WL_HD Matrix<T> as() const {
    return {reinterpret_cast<T*>(data), rows, cols, stride};
  }
};

using AnyInput = AnyMatrix<const uint8_t>;
using AnyOutput = AnyMatrix<uint8_t>;

// A number, or a one-element tensor that is read when the operation runs.
template <class T>
struct Scalar {
  const T* source = nullptr;
  T constant{};

  // Volatile, because the tensor may be mapped host memory. Not `?:`, which would choose between two
  // addresses and read either as volatile: on a kernel's own arguments, that is an illegal access.
  WL_HD T value() const {
    if (!source) return constant;
    return *static_cast<const volatile T*>(source);
  }
};

// A view, Scalar or struct that may be undefined in JavaScript.
template <class T>
struct Optional : T {
  bool present = false;

  WL_HD explicit operator bool() const { return present; }
};

// A JavaScript array that is short enough to travel in a kernel's arguments.
template <class T, int capacity>
struct List {
  T items[capacity] = {};
  int size = 0;

  WL_HD const T& operator[](int index) const { return items[index]; }
  WL_HD const T* begin() const { return items; }
  WL_HD const T* end() const { return items + size; }
};

}  // namespace wl
