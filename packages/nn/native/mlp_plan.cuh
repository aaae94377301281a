// The plan of one launch of the MLP kernel, which takes a tile of rows through consecutive dense layers with
// the least possible delay. Each warp has one job: kMmaOutputs outputs of one layer. All warps set up and
// load their weights at once, so that a layer then costs only its own arithmetic.
//
// The outputs of a large layer are divided into slices, one per block, so that no block has to load all of
// its weights. The blocks of a tile then form a cluster and send each other their slices. Small layers are
// not worth that exchange, so every block computes them whole.
//
// With many rows, a block keeps its weights and takes several tiles through the layers as a pipeline: while
// one layer's warps work on a tile, the previous layer's already work on the next.
#pragma once

#include "tile.cuh"

namespace wl::nn {

inline constexpr int kMaxMlpStages = 8, kMaxMlpWarps = 24;

// One mma instruction computes this many outputs of kMmaRows rows, from kMmaDepth inputs.
inline constexpr int kMmaOutputs = 16, kMmaRows = 8, kMmaDepth = 8;

WL_HD constexpr int padded_depth(int length) {
  return (length + kMmaDepth - 1) & -kMmaDepth;
}

// Loads run this many mma steps ahead, so each tile is followed by that much unused memory.
inline constexpr int kStepsAhead = 4;

// A member's matrix in global memory.
struct MlpMatrix {
  float* data;
  int64_t member_stride;
  int stride, cols;
  bool aligned;

  static MlpMatrix of(const GlobalTile& tile, int64_t member_stride) {
    return {tile.data, member_stride, static_cast<int>(tile.stride), tile.cols, tile.aligned};
  }
  static MlpMatrix of(const Program& program, int matrix) {
    return of(GlobalTile::of(program, matrix), program.member_stride(matrix));
  }

  WL_DEVICE float* at(int row, int col) const {
    return data + blockIdx.y * member_stride + int64_t{row} * stride + col;
  }
};

// A matrix in shared memory that may have padding after each pair of rows. A lane reads both rows of a pair
// of weights, so eight floats of padding avoid bank conflicts. Any less would split the sectors of a copy.
struct PairedTile {
  int offset, stride, pair_stride;

  static PairedTile for_weights(int offset, int cols) { return {offset, padded(cols), 2 * padded(cols) + 8}; }

  WL_HD int offset_of(int row, int col) const {
    return offset + row / 2 * pair_stride + row % 2 * stride + col;
  }
};

// Part of a matrix.
struct Box {
  int16_t top, left, rows, cols;
};

// A Step whose operands have been given addresses.
struct MlpStage {
  MlpMatrix weights, saved_output, destination;  // no destination unless it is needed after this launch
  const float* bias;
  SharedTile input, addend, output;
  PairedTile shared_weights;  // the block's slice
  int depth;                  // the inputs, padded; zero for a pointwise step
  int outputs, weight_rows;
  int slice_width;   // zero if every block computes all outputs
  int receivers;     // how many blocks of the cluster are sent the result
  int storing_mask;  // of the blocks that compute the same outputs, this mask picks the one to store them
  Activation activation;
};

// A warp either computes part of a stage, after loading part of the stage's weights, or it loads some rows of
// a matrix that stages read.
struct MlpJob {
  int8_t stage, source;  // one of them is kAbsent
  uint8_t index;         // among the warps of its stage
  Box box;               // within the block's slice or tile
};

struct MlpSource {
  MlpMatrix matrix;
  SharedTile tile;
};

struct MlpPlan {
  int rows, tiles_per_block;
  int second_buffers;       // a pipeline has two of each tile of activations, this many floats apart
  int slice_shift;          // a tile has 2 to this power blocks
  int shared_stages;        // only a tile's first block runs the stages after these
  int sent_stages;          // a bit for each stage with receivers
  int first_only_stages;    // and for those that send to the first block alone
  int warps, shared_warps;  // of all stages, and of those that every block runs; with the loading warps
  uint64_t first_warps;     // a byte for each stage
  MlpJob jobs[kMaxMlpWarps];
  MlpSource sources[kMaxMlpStages];
  MlpStage stages[kMaxMlpStages];
};

// How the work is divided among blocks.
struct MlpTiling {
  int tile_rows, slices;
  int tiles_per_block;
  bool slices_all;  // or else only the large layers are sliced

  // Of one member.
  int64_t blocks(int64_t rows) const { return ceil_div(rows, int64_t{tile_rows} * tiles_per_block) * slices; }
};

// A plan with its launch configuration.
struct MlpRun {
  MlpPlan plan;
  MlpTiling tiling;
  int shared_bytes;
};

// Shared memory starts with an 8-byte barrier per stage.
inline constexpr int kMlpBarrierFloats = 2 * kMaxMlpStages;

constexpr int activation_tile_floats(int rows, int cols) {
  return rows * activation_stride(cols) + kStepsAhead * kMmaDepth;
}

// A slice of weights is [depth, outputs], or the transpose in a backward pass.
inline int weight_tile_floats(int depth, int outputs, bool backward) {
  constexpr int kAhead = kStepsAhead * kMmaDepth;
  if (depth == 0) return 0;
  return backward ? PairedTile::for_weights(0, depth).offset_of(outputs, kAhead)
                  : PairedTile::for_weights(0, outputs).offset_of(depth + kAhead, 0);
}

}  // namespace wl::nn
