// Passes one value from each block of a cluster to some of its blocks, once per kernel. The cluster must be
// the whole first axis of the grid.
#pragma once

#include <warpline/barriers.cuh>

namespace wl {

inline constexpr int kMaxExchangeBlocks = 8;

template <class Value>
class ClusterExchange {
 public:
  // Call from every thread, first.
  WL_DEVICE static void prepare() {
    if (warp_index() == 0) memory().barrier.expect(gridDim.x * sizeof(Slot));
    ptx::publish_mbarriers();
  }

  // Call from one thread of every block, for each block that receives.
  WL_DEVICE static void send(const Value& value, unsigned receiver) {
    Slot slot = {};
    memcpy(&slot, &value, sizeof value);
    WL_UNROLL
    for (int word = 0; word < kWords; word += 2) {
      memory().barrier.send(memory().slots[blockIdx.x].words + word, slot.words[word], slot.words[word + 1],
                            receiver);
    }
  }

  // Waits for all values. The threads of the cluster that do not call this call ptx::yield_to_cluster().
  WL_DEVICE static void wait() { memory().barrier.wait(); }

  // After wait(): the value of `block`, or `absent` if there is no such block.
  WL_DEVICE static Value value_of(unsigned block, Value absent) {
    if (block < gridDim.x) memcpy(&absent, memory().slots + block, sizeof absent);
    return absent;
  }

  WL_DEVICE static Value receive(unsigned block, Value absent) { return wait(), value_of(block, absent); }

 private:
  static constexpr int kWords = (sizeof(Value) + 7) / 8 * 2;

  struct __align__(8) Slot {
    float words[kWords];
  };

  struct Memory {
    ptx::Mbarrier barrier;
    Slot slots[kMaxExchangeBlocks];
  };

  WL_DEVICE static Memory& memory() {
    __shared__ Memory shared;
    return shared;
  }
};

}  // namespace wl
