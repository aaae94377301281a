// From a mass to its slot, by one warp: each lane holds eight of a node's children.
#pragma once

#include <warpline/collectives.cuh>

#include "tree.h"

namespace per_tree {

inline constexpr int kLaneBits = kWarpNodeBits - kOctetBits;

// An entry of a level, its value, and how far into that value a mass lies.
struct Hit {
  int32_t entry;
  double value, mass;
};

class WarpNode {
 public:
  // In a node of fewer than 256 children, the spare lanes repeat the others' work.
  WL_DEVICE WarpNode(const Tree& tree, int level, int32_t node)
      : lane_bits_(tree.levels[level].bits - kOctetBits),
        place_(wl::lane_index() & ((1 << lane_bits_) - 1)),
        index_((node << lane_bits_) + place_),
        octet_(tree.octet(level, index_)),
        total_(octet_.total) {
    WL_UNROLL
    for (int bit = 0; bit < kLaneBits; ++bit) {
      const double other = bit < lane_bits_ ? __shfl_xor_sync(wl::kAllLanes, total_, 1 << bit) : 0.0;
      left_[bit] = on_right(bit) ? other : total_;
      right_[bit] = on_right(bit) ? total_ : other;
      total_ += other;
    }
  }

  WL_DEVICE double total() const { return total_; }

  // Every lane follows the path to its own children, and the one whose turns were all right answers.
  WL_DEVICE Hit choose(double mass) const {
    bool on_path = true;
    WL_UNROLL
    for (int bit = kLaneBits - 1; bit >= 0; --bit) {
      on_path &= goes_right(mass, left_[bit], right_[bit]) == on_right(bit);
      mass -= on_right(bit) ? left_[bit] : 0.0;
    }
    const int lane = __ffs(__ballot_sync(wl::kAllLanes, on_path)) - 1;
    const Hit mine = choose_in_octet(mass);
    return {__shfl_sync(wl::kAllLanes, mine.entry, lane), __shfl_sync(wl::kAllLanes, mine.value, lane),
            __shfl_sync(wl::kAllLanes, mine.mass, lane)};
  }

 private:
  WL_DEVICE bool on_right(int bit) const { return place_ >> bit & 1; }

  static WL_DEVICE bool turn(double& mass, double left, double right) {
    const bool turned = goes_right(mass, left, right);
    mass -= turned ? left : 0.0;
    return turned;
  }

  // By selects: an array that is indexed at run time would leave the registers.
  WL_DEVICE Hit choose_in_octet(double mass) const {
    const auto& [ones, twos, fours, total] = octet_;
    const bool high = turn(mass, fours[0], fours[1]);
    const bool middle = turn(mass, high ? twos[2] : twos[0], high ? twos[3] : twos[1]);
    const double left = middle ? (high ? ones[6] : ones[2]) : (high ? ones[4] : ones[0]);
    const double right = middle ? (high ? ones[7] : ones[3]) : (high ? ones[5] : ones[1]);
    const bool low = turn(mass, left, right);
    return {index_ * kOctet + 4 * high + 2 * middle + low, low ? right : left, mass};
  }

  int lane_bits_, place_;
  int32_t index_;
  Octet octet_;
  double total_, left_[kLaneBits], right_[kLaneBits];
};

// The slot that owns `mass`, with its priority. `top` is WarpNode(tree, tree.top, 0).
WL_DEVICE Hit descend(const Tree& tree, const WarpNode& top, double mass) {
  Hit hit = top.choose(mass);
  for (int level = tree.top - 1; level >= 0; --level) hit = WarpNode(tree, level, hit.entry).choose(hit.mass);
  return hit;
}

}  // namespace per_tree
