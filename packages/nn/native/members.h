// A network with members is several networks with the same layers, which run in the same kernels.
#pragma once

#include <warpline/error.h>
#include <warpline/views.h>

namespace wl::nn {

// The limit of a grid's second axis.
inline constexpr int64_t kMaxMembers = 65535;

// Where each member's matrix lies within a tensor, in floats. Members that share a matrix have a
// member_stride of 0.
struct Layout {
  int64_t offset, rows, cols, stride, member_stride;
  WL_FIELDS(offset, rows, cols, stride, member_stride)

  template <class T>
  void check(const Matrix<T>& memory, int64_t members) const {
    using Wide = __int128;
    const Wide end = offset + Wide{members - 1} * member_stride + Wide{rows - 1} * stride + cols;
    require(offset >= 0 && rows > 0 && cols > 0 && stride >= cols && member_stride >= 0 &&
                memory.size() > 0 && end <= (memory.rows - 1) * memory.stride + memory.cols,
            "a member's matrix lies outside its tensor");
  }

  template <class T>
  WL_HD Matrix<T> of(T* memory, int64_t member) const {
    return {memory + offset + member * member_stride, rows, cols, stride};
  }
};

// Whether each row starts at an aligned vector of four.
template <class T>
bool has_aligned_rows(const Matrix<T>& matrix) {
  return is_aligned(matrix.data, 4 * sizeof(T)) && (matrix.rows <= 1 || matrix.stride % 4 == 0);
}

// One matrix per member.
template <class T>
struct MemberMatrix {
  Matrix<T> memory;
  Layout layout;
  WL_FIELDS(memory, layout)

  void check(int64_t members, int64_t rows, int64_t cols) const {
    require(members >= 1 && members <= kMaxMembers && layout.rows == rows && layout.cols == cols,
            "a matrix has the wrong number of members, rows or columns");
    layout.check(memory, members);
  }

  WL_HD Matrix<T> of(int64_t member) const { return layout.of(memory.data, member); }

  // Whether every row consists of aligned vectors of four.
  bool has_whole_vectors() const {
    return is_aligned(of(0).data, 4 * sizeof(T)) &&
           (layout.cols | layout.stride | layout.member_stride) % 4 == 0;
  }
};

// A number, or a tensor that is read when the operation runs, with one value for all members or one for each.
struct MemberScalar {
  Optional<Span<const float>> values;
  float constant;
  WL_FIELDS(values, constant)

  void check(int64_t members) const {
    require(!values || values.size == 1 || values.size == members,
            "a setting must have one value per member");
  }

  WL_HD float of(int64_t member) const {
    return Scalar<float>{values ? values.data + (values.size == 1 ? 0 : member) : nullptr, constant}.value();
  }
};

}  // namespace wl::nn
