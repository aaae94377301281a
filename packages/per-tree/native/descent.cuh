// Finds the slot that owns a mass, on a GPU. Each lane holds eight of a node's children. A small batch
// gives each draw a whole warp, and a large one only as many lanes as the nodes below the top need.
#pragma once

#include <warpline/collectives.cuh>

#include "counter_warp.cuh"
#include "tree.h"

namespace per_tree {

inline constexpr int kLaneBits = kWarpNodeBits - kOctetBits;

inline constexpr int kMinDrawLaneBits = 3;

// Each of `draws` draws takes 2^(this) lanes.
inline int lane_bits_per_draw(const wl::Stream& stream, const Tree& tree, int64_t draws) {
  const int64_t most_warps = stream.processors() * kWorkerWarps;
  const int fewest = wl::larger(kMinDrawLaneBits, tree.top > 0 ? tree.levels[0].lane_bits() : 0);
  int bits = kLaneBits;
  while (bits > fewest && draws << bits > most_warps * wl::kWarp) --bits;
  return bits;
}

// A node in a group of 2^group_bits lanes. All lanes of a warp make every call together.
class WarpNode {
 public:
  // A node that has too few children for the group is padded with zeros, which costs less than branching.
  WL_DEVICE WarpNode(const Tree& tree, int level, int32_t node, int group_bits = kLaneBits)
      : group_bits_(group_bits),
        first_octet_(node << tree.levels[level].lane_bits()),
        octet_(tree.octet(
            level, member() >> tree.levels[level].lane_bits() == 0 ? first_octet_ + member() : INT32_MAX)),
        total_(octet_.total) {
    WL_UNROLL
    for (int bit = 0; bit < kLaneBits; ++bit) {
      if (!spans(bit)) break;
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
      if (!spans(bit)) continue;
      const bool is_right = wl::lane_index() >> bit & 1;
      const bool stays = (is_right & goes_right(mass, other_[bit], own_[bit])) |
                         (!is_right & !goes_right(mass, own_[bit], other_[bit]));
      on_path &= stays;
      if (is_right) mass -= other_[bit];
    }
    const int first_lane = wl::lane_index() - member();
    const int found = __ffs(__ballot_sync(wl::kAllLanes, on_path) >> first_lane) - 1,
              lane = first_lane + found;
    const Hit mine = octet_.choose(mass);
    return {(first_octet_ + found) * kOctet + __shfl_sync(wl::kAllLanes, mine.entry, lane),
            __shfl_sync(wl::kAllLanes, mine.value, lane), __shfl_sync(wl::kAllLanes, mine.mass, lane)};
  }

  // For the top node, and a mass that differs from lane to lane.
  WL_DEVICE Hit choose_for_each_lane(const Tree& tree, double mass) const {
    int lane = 0;
    WL_UNROLL
    for (int bit = kLaneBits - 1; bit >= 0; --bit) {
      const double left = __shfl_sync(wl::kAllLanes, own_[bit], lane);
      if (!goes_right(mass, left, __shfl_sync(wl::kAllLanes, other_[bit], lane))) continue;
      mass -= left;
      lane += 1 << bit;
    }
    Hit hit = tree.octet(tree.top, lane).choose(mass);
    hit.entry += lane * kOctet;
    return hit;
  }

 private:
  int group_bits_;
  int32_t first_octet_;
  OctetSums octet_;
  double total_;
  double own_[kLaneBits], other_[kLaneBits];  // the sums of 2^bit lanes: this lane's, and their siblings'

  WL_DEVICE int member() const { return wl::lane_index() & ((1 << group_bits_) - 1); }
  WL_DEVICE bool spans(int bit) const { return bit < kMinDrawLaneBits || bit < group_bits_; }
};

// The smallest positive priority of a tree that tracks it, or 0. A whole warp must call it.
WL_DEVICE float minimum_in_warp(const Tree& tree) {
  return wl::warp_reduce(tree.minimum_of_octet(tree.top, wl::lane_index()), SmallerPositive{});
}

// The slot that owns `mass`, with its priority. `top` is WarpNode(tree, tree.top, 0). Groups of 2^lane_bits
// lanes have the same mass.
WL_DEVICE Hit descend(const Tree& tree, const WarpNode& top, double mass, int lane_bits = kLaneBits) {
  const auto below = [&](Hit hit, int group_bits) {
    for (int level = tree.top - 1; level >= 0; --level)
      hit = WarpNode(tree, level, hit.entry, group_bits).choose(hit.mass);
    return hit;
  };
  if (lane_bits >= kLaneBits) [[likely]]
    return below(top.choose(mass), kLaneBits);
  return below(top.choose_for_each_lane(tree, mass), lane_bits);
}

}  // namespace per_tree
