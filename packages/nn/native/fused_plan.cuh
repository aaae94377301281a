// The plan of one launch of the fused kernel, in which each block takes a tile of rows through several steps
// while the activations stay in shared memory.
//
// Steps with no barrier between them form a phase. Whatever a phase reads from global memory is copied in
// asynchronously during the previous phase, into shared memory that is no longer in use.
#pragma once

#include <warpline/divisor.h>

#include "filter.h"
#include "matmul.cuh"

namespace wl::nn {

inline constexpr int kMaxStages = 12, kMaxLoads = 32, kMaxTileRows = 128, kMaxFusedWeights = 1 << 16;

// A Step whose operands have been given addresses.
struct Stage {
  SharedTile input, output, weights;
  Epilogue<SharedTile> epilogue;
  GlobalTile destination;    // a result in global memory, or the first split-K partial
  int64_t destination_step;  // floats from one tile's result, or one block's partial, to the next
  int64_t member_stride;     // of both destinations
  float* bias_destination;
  int inputs, outputs, lags;
  int iterations;             // warp iterations, each of 32 fragments
  Divisor items_per_row;      // warp tiles or vectors per row of the result
  int first_load, last_load;  // the loads to start, if it opens a phase
  StepKind kind;
  bool opens_phase, clears_padding;
  // True if it is not a weight gradient, every fragment has all four rows, and its activation takes one
  // instruction.
  bool has_fast_epilogue;
};

// One asynchronous copy from global to shared memory.
struct Load {
  TileCopy copy;
  int64_t member_stride;
  bool aligned, is_per_tile;  // activations differ per tile, and weights do not
};

struct FusedPlan {
  int64_t rows, partial_size;
  unsigned tiles;
  int tile_rows, window, stage_count;
  Divisor windows;  // per tile
  int first_loads;  // the number of loads that the first phase needs
  Stage stages[kMaxStages];
  Load loads[kMaxLoads];
};

// A plan with its launch configuration. It covers the steps before `last_step`.
struct FusedRun {
  FusedPlan plan;
  int last_step;
  int64_t blocks;
  size_t shared_bytes;
  Range gradients;
};

}  // namespace wl::nn
