// A masked mean needs the number of labels in the whole input before any gradient can be stored. Each block
// posts the count of its own tile, and reads the others'. Nothing promises that they are all running, so a
// block that has waited long enough counts a missing tile itself: it never depends on another, and since
// counts are whole numbers, it does not matter who posts them.
#pragma once

#include "tiles.cuh"

namespace wl::losses {

struct LabelCounts {
  static constexpr int kPatience = 32;

  volatile uint32_t* words;  // for each tile: zero, or its count plus one
  LabelBits labels;

  // The thread that posts a word is the one that reads it, so no post is still on its way when they are
  // cleared.
  WL_DEVICE void post(const Tiling& tiling, uint32_t tile) const {
    const uint32_t count = block_reduce<kThreads>(count_labels(labels, Tile(tiling, tile)));
    if (threadIdx.x == tile) words[tile] = count + 1;
  }

  WL_DEVICE int64_t total(const Tiling& tiling, uint32_t own_tile) const {
    uint32_t word = static_cast<int>(threadIdx.x) < tiling.tiles ? words[threadIdx.x] : 1;
    uint32_t helped = own_tile;
    WL_KEEP_LOOP
    for (int tries = 0; __syncthreads_or(word == 0); ++tries) {
      if (tries > kPatience) {
        helped = static_cast<int>(helped) + 1 < tiling.tiles ? helped + 1 : 0;
        if (__syncthreads_or(threadIdx.x == helped && word == 0)) post(tiling, helped);
      }
      if (word == 0) word = words[threadIdx.x];
    }
    return block_reduce<kThreads>(int64_t{word - 1});
  }

  // For one warp of the last block.
  WL_DEVICE void clear(const Tiling& tiling) const {
    WL_KEEP_LOOP
    for (int tile = lane_index(); tile < tiling.tiles; tile += kWarp) words[tile] = 0;
  }
};

}  // namespace wl::losses
