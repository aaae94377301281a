// Finds the slot that owns a mass, on a GPU. One warp does it, and each lane holds eight of a node's
// children.
#pragma once

#include <warpline/collectives.cuh>

#include "tree.h"

namespace per_tree {

inline constexpr int kLaneBits = kWarpNodeBits - kOctetBits;

class WarpNode {
 public:
  // A node of fewer than 256 children is padded with zeros, which costs less than branching.
  WL_DEVICE WarpNode(const Tree& tree, int level, int32_t node)
      : first_octet_(node << tree.levels[level].lane_bits()),
        octet_(tree.octet(level, wl::lane_index() >> tree.levels[level].lane_bits() == 0
                                     ? first_octet_ + wl::lane_index()
                                     : INT32_MAX)),
        total_(octet_.total) {
    WL_UNROLL
    for (int bit = 0; bit < kLaneBits; ++bit) {
      own_[bit] = total_;
      other_[bit] = __shfl_xor_sync(wl::kAllLanes, total_, 1 << bit);
      total_ += other_[bit];
    }
  }

  WL_DEVICE double total() const { return total_; }

  // Every lane follows the path to its own children. The one lane whose path the mass really takes gives the
  // result.
  WL_DEVICE Hit choose(double mass) const {
    bool on_path = true;
    WL_UNROLL
    for (int bit = kLaneBits - 1; bit >= 0; --bit) {
      const bool is_right = wl::lane_index() >> bit & 1;
      const bool stays = (is_right & goes_right(mass, other_[bit], own_[bit])) |
                         (!is_right & !goes_right(mass, own_[bit], other_[bit]));
      on_path &= stays;
      if (is_right) mass -= other_[bit];
    }
    const int lane = __ffs(__ballot_sync(wl::kAllLanes, on_path)) - 1;
    const Hit mine = octet_.choose(mass);
    return {(first_octet_ + lane) * kOctet + __shfl_sync(wl::kAllLanes, mine.entry, lane),
            __shfl_sync(wl::kAllLanes, mine.value, lane), __shfl_sync(wl::kAllLanes, mine.mass, lane)};
  }

 private:
  int32_t first_octet_;
  OctetSums octet_;
  double total_;
  double own_[kLaneBits], other_[kLaneBits];  // the sums of 2^bit lanes: this lane's, and their siblings'
};

// The smallest positive priority of a tree that tracks it, or 0. A whole warp must call it.
WL_DEVICE float minimum_in_warp(const Tree& tree) {
  return wl::warp_reduce(tree.minimum_of_octet(tree.top, wl::lane_index()), SmallerPositive{});
}

// The slot that owns `mass`, with its priority. `top` is WarpNode(tree, tree.top, 0).
WL_DEVICE Hit descend(const Tree& tree, const WarpNode& top, double mass) {
  Hit hit = top.choose(mass);
  for (int level = tree.top - 1; level >= 0; --level) hit = WarpNode(tree, level, hit.entry).choose(hit.mass);
  return hit;
}

}  // namespace per_tree
