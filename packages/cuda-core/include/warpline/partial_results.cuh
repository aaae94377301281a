// The variant of last_block.cuh without a fence, for kernels of a few microseconds. A fence waits for all of
// a block's stores, which is a good part of such a kernel. Use last_block.cuh unless a benchmark shows a
// gain.
//
// Here the data is its own signal: it travels in the stream's counters, which start at zero, and a word that
// is not zero has arrived. Relaxed atomics are enough, because nothing but those words passes between blocks.
#pragma once

#include "collectives.cuh"
#include "stream.h"

namespace wl {

// Floats that every block posts and one block collects. The collector is the last block to start, so it is
// chosen while the others work, and all the blocks that it waits for are already running. Results that do not
// fit in the counters travel in scratch memory, and the collector is then chosen by is_last_block.
struct PartialResults {
  uint32_t* counter;
  uint32_t* words;
  bool fenced;

  // The results start on the cache line after the ticket counter.
  static constexpr int kFirstWord = 32;
  static constexpr uint32_t kNoTicket = ~0u;

  // Room for `count` results. The first `reserved` counters stay the caller's.
  static PartialResults in(const Stream& stream, int64_t count, int64_t reserved = 0) {
    uint32_t* counters = stream.counters();
    require(reserved < kFirstWord, "reserves too many counters");
    const bool fits = kFirstWord + count <= WL_COUNTERS;
    return {counters + reserved, fits ? counters + kFirstWord : stream.scratch<uint32_t>(count), !fits};
  }

  // Call from one thread of each block, as the kernel starts.
  WL_DEVICE uint32_t take_ticket() const { return fenced ? kNoTicket : take_relaxed_ticket(counter); }

  // Call from that thread. It is apart from take_ticket(), so that the thread need not wait for the atomic.
  WL_DEVICE bool is_last_ticket(uint32_t ticket) const { return ticket == grid_blocks() - 1; }

  // Call from every thread of a block that has posted all its results. Threads without a ticket pass
  // kNoTicket.
  WL_DEVICE bool is_collector(uint32_t ticket) const {
    return fenced ? is_last_block(counter) : __syncthreads_or(is_last_ticket(ticket));
  }

  // The bits are inverted so that the word is never zero. Only a NaN has all bits set, and it stays a NaN.
  WL_DEVICE void post(int64_t index, float value) const {
    device_atomic(words + index).store(larger(~bit_cast<uint32_t>(value), 1u), cuda::memory_order_relaxed);
  }

  // Call from a whole warp of the collector. Waits until the results that its lanes ask for have all arrived.
  template <int count>
  WL_DEVICE void wait(const int (&indices)[count], float (&values)[count]) const {
    bool arrived;
    do {
      uint32_t found[count];
      WL_UNROLL
      for (int item = 0; item < count; ++item)
        found[item] = device_atomic(words + indices[item]).load(cuda::memory_order_relaxed);
      arrived = true;
      WL_UNROLL
      for (int item = 0; item < count; ++item) {
        values[item] = bit_cast<float>(~found[item]);
        arrived &= found[item] != 0;
      }
    } while (!__all_sync(kAllLanes, arrived));
  }

  // The collector must clear each result after its last wait for it.
  WL_DEVICE void clear(int index) const {
    if (!fenced) device_atomic(words + index).store(0, cuda::memory_order_relaxed);
  }

  // Call from a whole warp of the collector. Adds up some results in a fixed order, and clears them.
  WL_DEVICE float take_sum(int first, int count) const {
    constexpr int kPerLane = 4;
    float sum = 0;
    WL_NO_UNROLL
    for (int start = 0; start < count; start += kPerLane * kWarp) {
      int indices[kPerLane];
      float values[kPerLane];
      WL_UNROLL
      for (int item = 0; item < kPerLane; ++item) {
        indices[item] = first + smaller(start + item * kWarp + lane_index(), count - 1);
      }
      wait(indices, values);
      WL_UNROLL
      for (int item = 0; item < kPerLane; ++item) {
        if (start + item * kWarp + lane_index() >= count) continue;
        sum += values[item];
        clear(indices[item]);
      }
    }
    return warp_reduce(sum);
  }
};

// A count that every block adds to and every block needs. One word holds both the total and the number of
// blocks that have added. Other blocks may not be running yet, so a reader must not wait for them for ever.
struct GridCount {
  static constexpr int kBlockBits = 12, kMaxBlocks = (1 << kBlockBits) - 1;
  static constexpr int kCounters = 2;

  unsigned long long* word;

  // `first` is even.
  static GridCount in(const Stream& stream, int64_t first) {
    return {reinterpret_cast<unsigned long long*>(stream.counters() + first)};
  }

  // Call from one thread of each block. It must read() afterwards, so that its addition has landed before
  // clear().
  WL_DEVICE void add(uint64_t count) const {
    // Relaxed too. The 64-bit fetch_add of libcu++ would make the warp wait for an answer that it does not
    // need.
    atomicAdd(word, count << kBlockBits | 1);
  }

  // The total, or -1 until `blocks` blocks have added.
  WL_DEVICE int64_t read(unsigned blocks) const {
    const uint64_t found = device_atomic(word).load(cuda::memory_order_relaxed);
    return (found & kMaxBlocks) == blocks ? static_cast<int64_t>(found >> kBlockBits) : -1;
  }

  // Call once no block will read again.
  WL_DEVICE void clear() const { device_atomic(word).store(0, cuda::memory_order_relaxed); }
};

}  // namespace wl
