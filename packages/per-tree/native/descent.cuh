// Finds the slot that owns a mass, on a GPU. A group of lanes does it, and each lane holds eight of a node's
// children. A whole warp is quickest for one draw. A large batch is limited by the number of instructions
// instead, so there a warp makes four draws at once.
#pragma once

#include <warpline/collectives.cuh>

#include "tree.h"

namespace per_tree {

inline constexpr int kLanesInLargeBatch = 8;

inline bool is_large_batch(int64_t draws) {
  return draws > 1024;
}

// Every lane of the warp must take part, but each group of `lanes` may hold a different node of the level.
template <int lanes = wl::kWarp>
class WarpNode {
  static constexpr int kLaneBits = std::countr_zero(unsigned{lanes}), kMaxOctets = wl::kWarp / lanes;

 public:
  // A node of few children is padded with zeros, which costs less than branching.
  WL_DEVICE WarpNode(const Tree& tree, int level, int32_t node)
      : tree_(tree),
        level_(level),
        first_octet_(node << tree.levels[level].lane_bits()),
        octet_bits_(kMaxOctets > 1 ? wl::larger(tree.levels[level].lane_bits() - kLaneBits, 0) : 0),
        octet_(own_children()),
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
    const int first_lane = wl::lane_index() - lane_in_group();
    const int lane = __ffs(__ballot_sync(wl::kAllLanes, on_path) >> first_lane) - 1;
    const auto from_lane = [&](auto value) { return __shfl_sync(wl::kAllLanes, value, first_lane + lane); };
    const Hit mine = octet_.choose(mass);
    const Hit found{from_lane(mine.entry), from_lane(mine.value), from_lane(mine.mass)};
    if (octet_bits_ == 0) return {(first_octet_ + lane) * kOctet + found.entry, found.value, found.mass};
    const int32_t octet = first_octet_ + (lane << octet_bits_) + found.entry;
    const Hit child = tree_.octet(level_, octet).choose(found.mass);
    return {octet * kOctet + child.entry, child.value, child.mass};
  }

 private:
  const Tree& tree_;
  int level_;
  int32_t first_octet_;
  int octet_bits_;  // a lane has 2^octet_bits octets
  OctetSums octet_;
  double total_;
  double own_[kLaneBits], other_[kLaneBits];  // the sums of 2^bit lanes: this lane's, and their siblings'

  static WL_DEVICE int lane_in_group() { return threadIdx.x % lanes; }

  // If the lane has several octets, their totals stand for its children.
  WL_DEVICE OctetSums own_children() const {
    if (octet_bits_ == 0) {
      const bool has_octet = lane_in_group() >> tree_.levels[level_].lane_bits() == 0;
      return tree_.octet(level_, has_octet ? first_octet_ + lane_in_group() : INT32_MAX);
    }
    const int32_t first = first_octet_ + (lane_in_group() << octet_bits_);
    double totals[kOctet] = {};
    WL_UNROLL
    for (int index = 0; index < kMaxOctets; ++index)
      totals[index] = tree_.octet(level_, index >> octet_bits_ == 0 ? first + index : INT32_MAX).total;
    return OctetSums(totals);
  }
};

// The smallest positive priority of a tree that tracks it, or 0. A whole warp must call it.
WL_DEVICE float minimum_in_warp(const Tree& tree) {
  return wl::warp_reduce(tree.minimum_of_octet(tree.top, wl::lane_index()), SmallerPositive{});
}

// The slot that owns `mass`, with its priority. `top` is WarpNode(tree, tree.top, 0).
template <int lanes>
WL_DEVICE Hit descend(const Tree& tree, const WarpNode<lanes>& top, double mass) {
  Hit hit = top.choose(mass);
  for (int level = tree.top - 1; level >= 0; --level)
    hit = WarpNode<lanes>(tree, level, hit.entry).choose(hit.mass);
  return hit;
}

}  // namespace per_tree
