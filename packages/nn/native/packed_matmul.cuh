// The kernel that multiplies packed matrices. Slices of k pass through a ring of stages in shared memory:
// with bulk copies and wgmma on Hopper, and with cp.async and mma.sync on other cards. At least two blocks
// share a multiprocessor, so that one can multiply while another finishes its tile.
#pragma once

#include <warpline/launch.cuh>

#include "packed_tile.cuh"
#include "wgmma.cuh"

namespace wl::nn {

// A warp's patches lie below each other, so that they share the loads of `b`.
template <class Tile, class Shape>
class MmaPipeline {
 public:
  WL_DEVICE static WarpPlace multiply(const PreviousKernel& previous, const Tile& tile, WarpSums& sums) {
    const WarpPlace place{warp_index() / kPatches * kPatches * Patch::kRows,
                          warp_index() % kPatches * Patch::kCols, Patch::kRows, 0};
    const PieceSource source = tile.template source_of<Shape>(warp_index());
    previous.wait(tile.product());
    // The first iterations only load.
    WL_NO_UNROLL
    for (int slice = 1 - kStages; slice < tile.slices(); ++slice) {
      ptx::await_copies<kStages - 2>();
      __syncthreads();
      if (const int next = slice + kStages - 1; source.first && next < tile.slices())
        start_copy(source, next);
      ptx::commit_copies();
      if (slice < 0) continue;
      const uint8_t* stage = Shape::stage_at(slice % kStages);
      if (tile.has(place.row, place.col)) multiply_slice(stage, place, sums);
      tile.add_to_bias(stage + Shape::kOperandBytes, sums);
    }
    return place;
  }

 private:
  static constexpr int kPatches = Shape::kPatches, kStages = Shape::kStages;

  WL_DEVICE static void start_copy(const PieceSource& source, int slice) {
    uint8_t* to = Shape::stage_at(slice % kStages) + warp_index() * kPieceBytes + lane_index() * 16;
    const uint8_t* from = source.first + slice * source.step + lane_index() * 16;
    WL_UNROLL
    for (int byte = 0; byte < kPieceBytes; byte += kWarp * 16) ptx::copy_async<16>(to + byte, from + byte);
  }

  WL_DEVICE static void multiply_slice(const uint8_t* stage, const WarpPlace& place, WarpSums& sums) {
    const int lane = lane_index();
    const uint8_t* right =
        stage + Shape::kOperandBytes + (place.col / 8 + lane / 16) * kLineGroupBytes + lane % 16 * 16;
    WL_UNROLL
    for (int step = 0; step < kStepsPerSlice; ++step) {
      uint32_t a[kPatches][4];
      WL_UNROLL
      for (int patch = 0; patch < kPatches; ++patch) {
        Tile::load_left(stage, place.row + patch * Patch::kRows, step, a[patch]);
      }
      WL_UNROLL
      for (int group = 0; group < 8; group += 2) {
        uint32_t words[4];
        ptx::load_matrices(words, right + group * kLineGroupBytes + step * 2 * kCoreBytes);
        WL_UNROLL
        for (int i = 0; i < 2 * kPatches; ++i) {
          const uint32_t b[2] = {words[i % 2 * 2], words[i % 2 * 2 + 1]};
          if constexpr (Tile::kBf16) {
            ptx::mma_bf16(sums.patches[i / 2][group + i % 2], a[i / 2], b);
          } else {
            ptx::mma_tf32(sums.patches[i / 2][group + i % 2], a[i / 2], b);
          }
        }
      }
    }
  }
};

#ifdef WL_WGMMA_PASS
// A warp's patches lie beside each other.
template <class Tile, class Shape>
class WgmmaPipeline {
 public:
  WL_DEVICE static WarpPlace multiply(const PreviousKernel& previous, const Tile& tile, WarpSums& sums) {
    // The shuffle tells the compiler that all lanes have the same value.
    const int warp = __shfl_sync(kAllLanes, warp_index(), 0), slices = tile.slices();
    const PieceSource source = tile.template source_of<Shape>(warp);
    if (threadIdx.x < kStages) barrier(threadIdx.x)->initialize(Shape::kWarps);
    __syncthreads();
    previous.wait(tile.product());
    WL_NO_UNROLL
    for (int slice = 0; slice < smaller(kStages, slices); ++slice) start_copy(source, slice, warp);
    tile.for_epilogue_inputs(warp * Patch::kRows, [](const void* address) { ptx::prefetch_l1(address); });
    __syncwarp();
    WL_NO_UNROLL
    for (unsigned slice = 0; slice < static_cast<unsigned>(slices); ++slice) {
      const uint8_t* stage = Shape::stage_at(slice % kStages);
      barrier(slice % kStages)->wait(slice / kStages % 2);
      start_products(stage, warp, sums);
      if constexpr (!kFromRegisters) Wgmma::template await<1>(sums.patches);
      // The stage before this one is free once all warps have come here.
      if (const int next = slice - 1 + kStages; slice > 0 && next < slices) {
        __syncthreads();
        start_copy(source, next, warp);
      }
      tile.add_to_bias(stage + Shape::kOperandBytes, sums);
      if constexpr (kFromRegisters) Wgmma::await(sums.patches);
    }
    Wgmma::await(sums.patches);
    return {warp * Patch::kRows, 0, 0, Patch::kCols};
  }

 private:
  using Wgmma = ptx::Wgmma<Shape::kSize>;
  static constexpr int kStages = Shape::kStages;
  // wgmma cannot transpose TF32, so such an operand goes through registers.
  static constexpr bool kFromRegisters = Tile::kBackward && !Tile::kBf16;

  WL_DEVICE static ptx::Barrier* barrier(int stage) {
    return reinterpret_cast<ptx::Barrier*>(Shape::stage_at(kStages)) + stage;
  }

  WL_DEVICE static void start_copy(const PieceSource& source, unsigned slice, int warp) {
    if (!ptx::is_elected()) return;
    barrier(slice % kStages)->arrive_expecting(source.first ? kPieceBytes : 0);
    if (!source.first) return;
    ptx::copy_bulk(Shape::stage_at(slice % kStages) + warp * kPieceBytes, source.first + slice * source.step,
                   kPieceBytes, barrier(slice % kStages));
  }

  WL_DEVICE static void start_products(const uint8_t* stage, int warp, WarpSums& sums) {
    uint32_t words[kStepsPerSlice][4];
    if constexpr (kFromRegisters) {
      WL_UNROLL
      for (int step = 0; step < kStepsPerSlice; ++step)
        Tile::load_left(stage, warp * Patch::kRows, step, words[step]);
    }
    constexpr int kDepthStride = Tile::kBackward ? kLineGroupBytes : kCoreBytes;
    constexpr int kRowStride = Tile::kBackward ? kCoreBytes : kLineGroupBytes;
    const uint64_t a = ptx::matrix_descriptor(stage + warp / 4 * 64 * kLineBytes, kDepthStride, kRowStride);
    const uint64_t b = ptx::matrix_descriptor(stage + Shape::kOperandBytes, kCoreBytes, kLineGroupBytes);
    Wgmma::begin(sums.patches);
    WL_UNROLL
    for (int step = 0; step < kStepsPerSlice; ++step) {
      // A descriptor's address counts in units of 16 bytes.
      const uint64_t left = a + step * (2 * kDepthStride / 16), right = b + step * (2 * kCoreBytes / 16);
      if constexpr (kFromRegisters) {
        Wgmma::tf32(sums.patches, words[step], right);
      } else if constexpr (Tile::kBf16) {
        Wgmma::template bf16<Tile::kBackward>(sums.patches, left, right);
      } else {
        Wgmma::tf32(sums.patches, left, right);
      }
    }
    Wgmma::commit();
  }
};
#endif

template <template <class, class> class Pipeline, class Tile>
WL_DEVICE WarpPlace multiply_with(const PreviousKernel& previous, const Tile& tile, WarpSums& sums) {
  if (tile.size() == SmallTile::kSize) return Pipeline<Tile, SmallTile>::multiply(previous, tile, sums);
  return Pipeline<Tile, LargeTile>::multiply(previous, tile, sums);
}

// One kernel serves all pipelines, since most of its code is the epilogue.
template <class Tile>
WL_DEVICE void packed_matmul_kernel(const PreviousKernel& previous, const PackedProducts& products) {
  const Tile tile(products);
  WarpSums sums;
  const auto multiply = [&] {
#ifdef WL_WGMMA_PASS
    if (products.may_use_wgmma) return multiply_with<WgmmaPipeline>(previous, tile, sums);
#endif
    return multiply_with<MmaPipeline>(previous, tile, sums);
  };
  tile.finish(sums, multiply());
}

}  // namespace wl::nn
