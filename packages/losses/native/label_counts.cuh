// A masked mean needs the number of labels in the whole input before any gradient can be stored. Each block
// adds the count of its own tile to a GridCount, and reads it once all have. The others may not be running
// yet, so a block that has polled for long enough starts to count every tile itself. Either way it gets the
// same number.
#pragma once

#include "tiles.cuh"

namespace wl::losses {

struct LabelCounts {
  static constexpr int kPollsBeforeCounting = 32;

  GridCount shared;
  LabelBits labels;

  template <int items>
  WL_DEVICE void post(const Tile& tile) const {
    const int64_t count = count_labels<items>(labels, tile);
    if (threadIdx.x == 0) shared.add(count);
  }

  template <int items>
  WL_DEVICE int64_t total(const Tiling& tiling) const {
    int64_t counted_here = 0;
    WL_NO_UNROLL
    for (int tile = -kPollsBeforeCounting; tile < static_cast<int>(tiling.tiles); ++tile) {
      const int64_t found = shared.read(tiling.tiles);
      if (__syncthreads_and(found >= 0)) return found;
      if (tile >= 0) counted_here += count_labels<items>(labels, Tile(tiling, tile));
    }
    return counted_here;
  }
};

}  // namespace wl::losses
