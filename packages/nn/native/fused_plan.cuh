// Consecutive steps laid out for one kernel, in which a block takes a tile of rows through them all without
// leaving shared memory. Steps with no barrier between them form a phase. Whatever a phase reads from global
// memory is copied in while the phase before runs, into space that is no longer needed.
#pragma once

#include <warpline/divisor.h>

#include "filter.h"
#include "product.cuh"

namespace wl::nn {

inline constexpr int kMostStages = 12, kMostLoads = 32, kMostTileRows = 128, kMostFusedWeights = 1 << 16;

// A Step, placed.
struct Stage {
  SharedTile input, output, weights;
  Epilogue<SharedTile> epilogue;
  GlobalTile target;    // a result that must reach memory, or the first slab of a weight gradient
  int64_t target_step;  // floats from one tile's target, or one block's slab, to the next
  float* bias_target;
  int inputs, outputs, lags;
  int turns;                  // warps' worth of shares
  Divisor across;             // patches or quads in a row of the result
  int first_load, last_load;  // to start, if it opens a phase
  StepKind kind;
  bool opens_phase, clears_padding;
  // It is no weight gradient, each of its shares has all four rows, and it has no activation but ReLU.
  bool is_regular;
};

struct Load {
  TileCopy copy;
  bool aligned, follows_rows;  // weights are the same for every tile
};

struct FusedPlan {
  int64_t rows, slab_size;
  unsigned tiles;
  int tile_rows, window, stage_count;
  Divisor windows;  // in a tile
  int first_loads;  // how many the first phase needs
  Stage stages[kMostStages];
  Load loads[kMostLoads];
};

struct FusedRun {
  FusedPlan plan;
  int last_step;
  int64_t blocks;
  size_t shared_bytes;
  Range gradients;
};

}  // namespace wl::nn
