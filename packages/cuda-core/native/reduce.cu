#include <warpline/parallel.h>

#include "elementwise.h"
#include "pack.h"
#include "reduce.h"

namespace wl {
namespace {

// A GPU thread folds a chunk of four packs at a time, so that it has enough loads in flight. The chunks of a
// warp interleave. Their elements depend on the index alone, so a view gives the same sum as a copy of it.
constexpr int kPackWidth = 4, kChunkPacks = 4, kInterleave = 32;
constexpr int kElementsPerWarp = kPackWidth * kChunkPacks * kInterleave;

// Integers fold in 128 bits and floats in f64, so no sum of a tensor that fits in memory overflows.
template <class T>
struct Fold : Reduce {
  static constexpr bool kExact = std::is_integral_v<T>;
  using Value = std::conditional_t<kExact, __int128, double>;
  using ChunkValue = std::conditional_t<kExact && sizeof(T) < 8, int64_t, Value>;

  bool in_chunks;

  WL_HD Value identity() const {
    if (reduction != Reduction::max) return 0;
    if constexpr (kExact) {
      return INT64_MIN;
    } else {
      return -kInfinity;
    }
  }

  WL_HD Value operator()(int64_t index) const {
    const Matrix<const T> matrix = source.as<const T>();
    return in_chunks ? fold_chunk(matrix, index) : widened(matrix.data[matrix.offset(index)]);
  }

  WL_HD Value combine(Value a, Value b) const {
    if (reduction != Reduction::max) return a + b;
    if constexpr (kExact) {
      return larger(a, b);
    } else {
      return greater_of(a, b);
    }
  }

  WL_HD static ChunkValue widened(T value) {
    if constexpr (kExact) {
      return value;
    } else {
      return convert<double>(value);
    }
  }

  WL_HD Value fold_chunk(const Matrix<const T>& matrix, int64_t chunk) const {
    constexpr int kStep = kInterleave * kPackWidth;
    const int64_t first = chunk / kInterleave * kElementsPerWarp + chunk % kInterleave * kPackWidth;
    const int64_t count = matrix.size() - first;
    Pack<T, kPackWidth> packs[kChunkPacks];
    if (matrix.contiguous() && has_packs<kPackWidth>(matrix) &&
        count >= kChunkPacks * kStep - kStep + kPackWidth) {
      WL_UNROLL
      for (int pack = 0; pack < kChunkPacks; ++pack) {
        packs[pack] = *reinterpret_cast<const Pack<T, kPackWidth>*>(matrix.data + first + pack * kStep);
      }
    } else {
      // Elements past the end are ones that change nothing.
      const T padding = reduction == Reduction::max ? matrix.data[0] : T{};
      WL_UNROLL
      for (int pack = 0; pack < kChunkPacks; ++pack) {
        const int64_t index = first + pack * kStep, row = matrix.contiguous() ? 0 : index / matrix.cols;
        int64_t col = index - row * matrix.cols;
        const T* elements = matrix.row(row);
        WL_UNROLL
        for (int at = 0; at < kPackWidth; ++at, ++col) {
          if (col == matrix.cols) elements += matrix.stride, col = 0;
          packs[pack].values[at] = pack * kStep + at < count ? elements[col] : padding;
        }
      }
    }
    if (reduction == Reduction::max) {
      T greatest = packs[0].values[0];
      WL_UNROLL
      for (int at = 1; at < kChunkPacks * kPackWidth; ++at) {
        greatest = greater_of(greatest, packs[at / kPackWidth].values[at % kPackWidth]);
      }
      return widened(greatest);
    }
    ChunkValue sum = 0;
    WL_UNROLL
    for (int at = 0; at < kChunkPacks * kPackWidth; ++at)
      sum += widened(packs[at / kPackWidth].values[at % kPackWidth]);
    return sum;
  }

  WL_HD void finish(Value value) const {
    if constexpr (kExact) {
      if (reduction != Reduction::mean && value >= INT64_MIN && value <= UINT64_MAX) {
        return value < 0 ? store(static_cast<int64_t>(value)) : store(static_cast<uint64_t>(value));
      }
    }
    store(static_cast<double>(value) / static_cast<double>(reduction == Reduction::mean ? source.size() : 1));
  }

  template <class Number>
  WL_HD void store(Number value) const {
    store_as(result.data, result.dtype, 0, value);
  }
};

}  // namespace

void reduce(const Stream& stream, const Reduce& arguments) {
  const int64_t size = arguments.source.size();
  const bool in_chunks = stream.is_cuda();
  const int64_t count = in_chunks ? ceil_div(size, kElementsPerWarp) * kInterleave : size;
  with_type(arguments.source.dtype, [&]<class T>(T) {
    parallel_reduce(stream, count, Fold<T>{arguments, in_chunks});
  });
}

}  // namespace wl
