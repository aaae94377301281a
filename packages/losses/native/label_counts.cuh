// A masked mean needs the number of labels in the whole input before any gradient can be stored. Each block
// adds the count of its own tile to a tally, and reads it once all have. Nothing promises that they are all
// running, so a block that has waited long enough starts to count every tile itself: it never depends on
// another, and either way gets the same whole number.
#pragma once

#include "tiles.cuh"

namespace wl::losses {

struct LabelCounts {
  static constexpr int kPatience = 32;
  static constexpr int kTileBits = 12;

  unsigned long long* tally;  // labels in the high bits, tiles in the low; starts at zero
  LabelBits labels;

  // The thread that adds also reads, so no addition is still on its way when the tally is cleared.
  WL_DEVICE void post(const Tile& tile) const {
    const unsigned long long count = count_labels(labels, tile);
    if (threadIdx.x == 0) atomicAdd(tally, count << kTileBits | 1);
  }

  WL_DEVICE int64_t total(const Tiling& tiling) const {
    int64_t counted_here = 0;
    WL_KEEP_LOOP
    for (int tile = -kPatience; tile < static_cast<int>(tiling.tiles); ++tile) {
      const uint64_t seen = *static_cast<volatile unsigned long long*>(tally);
      if (__syncthreads_and(seen % (1 << kTileBits) == tiling.tiles)) return seen >> kTileBits;
      if (tile >= 0) counted_here += count_labels(labels, Tile(tiling, tile));
    }
    return counted_here;
  }

  // Once every block has handed in its sum of this term.
  WL_DEVICE void clear() const { *tally = 0; }
};

}  // namespace wl::losses
