// The kernel that multiplies packed matrices. Slices of k pass through a ring of stages in shared memory:
// with bulk copies and wgmma on Hopper, and with cp.async and mma.sync on other cards. Two blocks share a
// multiprocessor, so that one can multiply while the other finishes a tile.
#pragma once

#include <warpline/launch.cuh>

#include "packed_tile.cuh"
#include "wgmma.cuh"

namespace wl::nn {

inline constexpr int kPackedResident = 2;
// The stages, and a barrier for each.
inline constexpr size_t kPackedSharedBytes = kPackedStages * (kStageBytes + 8);

// Each warp has 32 by 64 of the tile.
template <class Tile>
class MmaPipeline {
 public:
  WL_DEVICE static WarpPlace place() {
    return {warp_index() / 2 * 32, warp_index() % 2 * 64, Patch::kRows, 0};
  }

  WL_DEVICE static void multiply(const Tile& tile, WarpSums& sums) {
    const PieceSource source = tile.source_of(warp_index());
    // The first iterations only load.
    WL_NO_UNROLL
    for (int slice = 1 - kPackedStages; slice < tile.slices(); ++slice) {
      ptx::await_copies<kPackedStages - 2>();
      __syncthreads();
      if (const int next = slice + kPackedStages - 1; source.first && next < tile.slices()) {
        uint8_t* to = stage_at(next % kPackedStages) + warp_index() * kPieceBytes + lane_index() * 16;
        const uint8_t* from = source.first + next * source.step + lane_index() * 16;
        WL_UNROLL
        for (int byte = 0; byte < kPieceBytes; byte += kWarp * 16)
          ptx::copy_async<16>(to + byte, from + byte);
      }
      ptx::commit_copies();
      if (slice < 0) continue;
      if (tile.has(place().row, place().col)) multiply_slice(stage_at(slice % kPackedStages), sums);
      tile.add_to_bias(stage_at(slice % kPackedStages), sums);
    }
  }

 private:
  WL_DEVICE static void multiply_slice(const uint8_t* stage, WarpSums& sums) {
    const int lane = lane_index();
    const uint8_t* right =
        stage + kOperandBytes + (place().col / 8 + lane / 16) * kLineGroupBytes + lane % 16 * 16;
    WL_UNROLL
    for (int step = 0; step < kStepsPerSlice; ++step) {
      uint32_t a[2][4];
      Tile::load_left(stage, place().row, step, a[0]);
      Tile::load_left(stage, place().row + Patch::kRows, step, a[1]);
      WL_UNROLL
      for (int group = 0; group < 8; group += 2) {
        uint32_t words[4];
        ptx::load_matrices(words, right + group * kLineGroupBytes + step * 2 * kCoreBytes);
        WL_UNROLL
        for (int i = 0; i < 4; ++i) {
          const uint32_t b[2] = {words[i / 2 * 2], words[i / 2 * 2 + 1]};
          if constexpr (Tile::kBf16) {
            ptx::mma_bf16(sums.patches[i % 2][group + i / 2], a[i % 2], b);
          } else {
            ptx::mma_tf32(sums.patches[i % 2][group + i / 2], a[i % 2], b);
          }
        }
      }
    }
  }
};

#ifdef WL_WGMMA_PASS
// Each warp has 16 by 128 of the tile.
template <class Tile>
class WgmmaPipeline {
 public:
  // The shuffle tells the compiler that all lanes have the same value.
  WL_DEVICE WgmmaPipeline() : warp_(__shfl_sync(kAllLanes, warp_index(), 0)) {
    if (threadIdx.x < kPackedStages) barrier(threadIdx.x)->initialize(kPackedWarps);
  }

  WL_DEVICE WarpPlace place() const { return {warp_ * Patch::kRows, 0, 0, Patch::kCols}; }

  // Starts to load the first slices of the tile that is to be multiplied next.
  WL_DEVICE void fill(const Tile& tile) const {
    const PieceSource source = tile.source_of(warp_);
    __syncthreads();
    WL_NO_UNROLL
    for (int slice = 0; slice < smaller(kPackedStages, tile.slices()); ++slice) {
      start_copy(source, slice, (stage_ + slice) % kPackedStages);
    }
  }

  WL_DEVICE void multiply(const Tile& tile, WarpSums& sums) {
    const PieceSource source = tile.source_of(warp_);
    const int slices = tile.slices();
    WL_NO_UNROLL
    for (int slice = 0; slice < slices; ++slice) {
      barrier(stage_)->wait(parity_);
      start_products(stage_at(stage_), sums);
      tile.add_to_bias(stage_at(stage_), sums);
      if constexpr (!kFromRegisters) ptx::await_products<1>(sums.patches);
      // The stage before this one is free once all warps have come here.
      if (const int next = slice - 1 + kPackedStages; slice > 0 && next < slices) {
        __syncthreads();
        start_copy(source, next, (stage_ == 0 ? kPackedStages : stage_) - 1);
      }
      if constexpr (kFromRegisters) ptx::await_products(sums.patches);
      if (++stage_ < kPackedStages) continue;
      stage_ = 0;
      parity_ ^= 1;
    }
    ptx::await_products(sums.patches);
  }

 private:
  // wgmma cannot transpose TF32, so such an operand goes through registers.
  static constexpr bool kFromRegisters = Tile::kBackward && !Tile::kBf16;

  WL_DEVICE static ptx::Barrier* barrier(int stage) {
    return reinterpret_cast<ptx::Barrier*>(stage_at(kPackedStages)) + stage;
  }

  WL_DEVICE void start_copy(const PieceSource& source, int slice, int stage) const {
    if (!ptx::is_elected()) return;
    barrier(stage)->arrive_expecting(source.first ? kPieceBytes : 0);
    if (!source.first) return;
    ptx::copy_bulk(stage_at(stage) + warp_ * kPieceBytes, source.first + slice * source.step, kPieceBytes,
                   barrier(stage));
  }

  WL_DEVICE void start_products(const uint8_t* stage, WarpSums& sums) const {
    uint32_t words[kStepsPerSlice][4];
    if constexpr (kFromRegisters) {
      WL_UNROLL
      for (int step = 0; step < kStepsPerSlice; ++step)
        Tile::load_left(stage, place().row, step, words[step]);
    }
    constexpr int kDepthStride = Tile::kBackward ? kLineGroupBytes : kCoreBytes;
    constexpr int kRowStride = Tile::kBackward ? kCoreBytes : kLineGroupBytes;
    const uint64_t a =
        ptx::matrix_descriptor(stage + warp_ / 4 * (kOperandBytes / 2), kDepthStride, kRowStride);
    const uint64_t b = ptx::matrix_descriptor(stage + kOperandBytes, kCoreBytes, kLineGroupBytes);
    ptx::begin_products(sums.patches);
    WL_UNROLL
    for (int step = 0; step < kStepsPerSlice; ++step) {
      // A descriptor's address counts in units of 16 bytes.
      const uint64_t left = a + step * (2 * kDepthStride / 16), right = b + step * (2 * kCoreBytes / 16);
      if constexpr (kFromRegisters) {
        ptx::wgmma_tf32(sums.patches, words[step], right);
      } else if constexpr (Tile::kBf16) {
        ptx::wgmma_bf16<Tile::kBackward>(sums.patches, left, right);
      } else {
        ptx::wgmma_tf32(sums.patches, left, right);
      }
    }
    ptx::commit_products();
  }

  const int warp_;
  int stage_ = 0, parity_ = 0;
};
#endif

template <class Tile>
WL_DEVICE void packed_matmul_kernel(const PreviousKernel& previous, const PackedProducts& products) {
  previous.wait(products.items[0]);
#ifdef WL_WGMMA_PASS
  WgmmaPipeline<Tile> hopper;
  if (products.may_use_wgmma) hopper.fill(Tile(products, blockIdx.x));
#endif
  WL_NO_UNROLL
  for (unsigned task = blockIdx.x; task < products.tasks; task += gridDim.x) {
    const Tile tile(products, task);
    tile.prefetch_signs();
    WarpSums sums;
    WarpPlace place = MmaPipeline<Tile>::place();
#ifdef WL_WGMMA_PASS
    if (products.may_use_wgmma) {
      place = hopper.place();
      hopper.multiply(tile, sums);
      if (task + gridDim.x < products.tasks) hopper.fill(Tile(products, task + gridDim.x));
    } else
#endif
      MmaPipeline<Tile>::multiply(tile, sums);
    tile.finish(sums, place);
  }
}

}  // namespace wl::nn
