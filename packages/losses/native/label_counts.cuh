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
  int tiles;

  // The thread that posts a word is the one that reads it, so no post is still on its way when they are
  // cleared.
  WL_DEVICE void post(int tile, uint32_t thread_count) const {
    const uint32_t count = block_reduce<kThreads>(thread_count);
    if (static_cast<int>(threadIdx.x) == tile) words[tile] = count + 1;
  }

  WL_DEVICE uint32_t read() const { return static_cast<int>(threadIdx.x) < tiles ? words[threadIdx.x] : 1; }

  // count_tile(index) gives this thread's share of a tile's count.
  template <class CountTile>
  WL_DEVICE int64_t total(int own_tile, const CountTile& count_tile) const {
    uint32_t word = read();
    for (int tries = 0; __syncthreads_or(word == 0); ++tries) {
      if (tries > kPatience) {
        const int tile = (own_tile + tries - kPatience) % tiles;
        if (__syncthreads_or(static_cast<int>(threadIdx.x) == tile && word == 0))
          post(tile, count_tile(tile));
      }
      if (word == 0) word = read();
    }
    return block_reduce<kThreads>(int64_t{word - 1});
  }

  WL_DEVICE void clear() const {
    if (static_cast<int>(threadIdx.x) < tiles) words[threadIdx.x] = 0;
  }
};

}  // namespace wl::losses
