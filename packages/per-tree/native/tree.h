// The sum tree and its layout in memory.
//
// The tree is binary: each parent is the f64 sum of its two children. Only some levels are stored, and the
// levels between them are summed again when they are needed. The CPU stores every third level, so that a node
// is one cache line. A GPU stores as few as every eighth, because a warp sums 256 children in less time than
// it waits for memory. Both make the same additions, so both draw the same slots. An octet is a group of
// eight neighbouring entries of one level.
#pragma once

#include <warpline/philox.h>
#include <warpline/portable_math.h>
#include <warpline/stream.h>

#include <bit>

namespace per_tree {

inline constexpr int kOctetBits = 3, kOctet = 1 << kOctetBits;
inline constexpr int kWarpNodeBits = 8;
inline constexpr int kMaxLevels = 11, kMaxWarpLevels = 4;
inline constexpr int32_t kNoSlot = -1;

// The descent never enters an empty half, so a mass that rounding pushed past the total ends at the last
// positive slot.
WL_HD bool goes_right(double mass, double left, double right) {
  return (mass >= left) & (right > 0);
}

// The child that a mass falls in: its index in its level, its value, and the mass that is left within it.
struct Hit {
  int32_t entry;
  double value, mass;
};

// An octet, and the three levels of sums above it.
struct OctetSums {
  double ones[8], twos[4], fours[2], total;

  template <class T>
  WL_HD explicit OctetSums(const T (&values)[kOctet]) {
    WL_UNROLL
    for (int index = 0; index < 8; ++index) ones[index] = values[index];
    WL_UNROLL
    for (int index = 0; index < 4; ++index) twos[index] = ones[2 * index] + ones[2 * index + 1];
    fours[0] = twos[0] + twos[1];
    fours[1] = twos[2] + twos[3];
    total = fours[0] + fours[1];
  }

  // Finds the child that a mass falls in. It uses only selects, because a branch would be mispredicted half
  // of the time, and indexing the arrays would move them out of registers.
  WL_HD Hit choose(double mass) const {
    const bool high = goes_right(mass, fours[0], fours[1]);
    mass -= high ? fours[0] : 0.0;
    const double near = high ? twos[2] : twos[0], far = high ? twos[3] : twos[1];
    const double a = high ? ones[4] : ones[0], b = high ? ones[5] : ones[1];
    const double c = high ? ones[6] : ones[2], d = high ? ones[7] : ones[3];
    const bool middle = goes_right(mass, near, far);
    mass -= middle ? near : 0.0;
    const double left = middle ? c : a, right = middle ? d : b;
    const bool low = goes_right(mass, left, right);
    mass -= low ? left : 0.0;
    return {(high ? 4 : 0) + (middle ? 2 : 0) + (low ? 1 : 0), low ? right : left, mass};
  }
};

// Aligned, so that a GPU moves it 16 bytes at a time.
template <class T>
struct alignas(16) OctetValues {
  T values[kOctet];
};

// The smaller of two priorities, where 0 stands for none.
struct SmallerPositive {
  WL_HD float operator()(float a, float b) const {
    return wl::bit_cast<float>(wl::smaller(wl::bit_cast<uint32_t>(a) - 1, wl::bit_cast<uint32_t>(b) - 1) + 1);
  }
};

WL_HD bool accept_priority(float priority, const wl::Faults& faults, int64_t element) {
  if (priority >= 0 && priority < wl::kInfinity) return true;
  faults.raise(wl::is_finite(priority) ? wl::Fault::negative : wl::Fault::not_finite, element);
  return false;
}

// One item of an update.
struct Change {
  int32_t slot = kNoSlot;
  float value = 0;
};

inline constexpr int kMaxChangesInOneKernel = 1024;

inline bool updates_in_one_kernel(const wl::Stream& stream, int64_t changes) {
  return stream.is_cuda() && changes <= kMaxChangesInOneKernel;
}

// A stored level. Its entries form nodes of 2^bits, and node i sums to entry i of the next level.
struct Level {
  int32_t first_octet;  // in `sums`; level 0 is the leaves
  int32_t octets;
  int16_t bits;
  int16_t shift;  // slot >> shift is the entry above a slot

  // A node takes 2^lane_bits lanes of a warp.
  WL_HD int lane_bits() const { return bits - kOctetBits; }
  WL_HD int32_t node_of(int32_t slot) const { return slot >> (shift + bits); }
};

// The top level is a single node, and its sum (the total) is not stored. No write then depends on two of its
// entries, so the subtrees below them can be updated without a barrier between them.
struct Tree {
  float* leaves = nullptr;
  double* sums = nullptr;
  float* minima = nullptr;  // if tracked: the smallest positive priority below each stored sum
  int32_t capacity = 0, top = 0;
  int32_t subtree_bits = 0;  // a subtree has 2^subtree_bits slots
  Level levels[kMaxLevels] = {};

  WL_HD int32_t subtrees() const { return ((capacity - 1) >> subtree_bits) + 1; }
  WL_HD OctetValues<float>& leaf_octet(int32_t index) const {
    return reinterpret_cast<OctetValues<float>*>(leaves)[index];
  }

  WL_HD OctetValues<double>& sum_octet(int level, int32_t index) const {
    return reinterpret_cast<OctetValues<double>*>(sums)[levels[level].first_octet + index];
  }

  // Where a node's sum and minimum are stored.
  WL_HD int64_t entry_of_node(int level, int32_t node) const {
    return int64_t{levels[level + 1].first_octet} * kOctet + node;
  }

  double total_on_cpu() const { return octet(top, 0).total; }

  void refresh_on_cpu(int level, int32_t node) const {
    const int64_t entry = entry_of_node(level, node);
    sums[entry] = level == 0 ? OctetSums(leaf_octet(node).values).total
                             : OctetSums(sum_octet(level, node).values).total;
    if (minima) minima[entry] = minimum_of_octet(level, node);
  }

  // 0 past the end of the level.
  WL_HD float minimum_of_octet(int level, int32_t index) const {
    if (index >= levels[level].octets) return 0;
    const auto* octets = reinterpret_cast<const OctetValues<float>*>(level == 0 ? leaves : minima);
    const OctetValues<float> found = octets[levels[level].first_octet + index];
    float minimum = 0;
    WL_UNROLL
    for (const float value : found.values) minimum = SmallerPositive{}(minimum, value);
    return minimum;
  }

  // Reads zeros past the end of the level.
  WL_HD OctetSums octet(int level, int32_t index) const {
    const bool stored = index < levels[level].octets;
    if (level == 0) {
      OctetValues<float> found = {};
      if (stored) found = leaf_octet(index);
      return OctetSums(found.values);
    }
    OctetValues<double> found = {};
    if (stored) found = sum_octet(level, index);
    return OctetSums(found.values);
  }
};

// A SumTree's `storage`, as an operation's argument.
template <class Leaf, class Sum>
struct StorageOf {
  wl::Span<Leaf> leaves;
  wl::Span<Sum> sums;
  wl::Optional<wl::Span<Leaf>> minima;
  int32_t capacity;
  WL_FIELDS(leaves, sums, minima, capacity)

  void check() const {
    wl::require(capacity > 0 && leaves.size >= wl::ceil_div(capacity, kOctet) * kOctet &&
                    sums.size >= capacity / 7 + kOctet * kMaxLevels && wl::is_aligned(leaves.data, 16) &&
                    wl::is_aligned(sums.data, 16) &&
                    (!minima || (minima.size == sums.size && wl::is_aligned(minima.data, 16))),
                "needs the storage of a SumTree");
  }

  Tree on(const wl::Stream& stream) const {
    const int depth = wl::larger<int>(kOctetBits, std::bit_width(static_cast<uint32_t>(capacity - 1)));
    const int widest = stream.is_cuda() ? kWarpNodeBits : kOctetBits;
    Tree tree{const_cast<float*>(leaves.data), const_cast<double*>(sums.data),
              const_cast<float*>(minima.data), capacity, (depth - 1) / widest};
    // A wide top level gives many independent subtrees. The other levels share the remaining depth evenly.
    const int below_top = wl::larger(depth - widest, kOctetBits * tree.top);
    int shift = 0, first_octet = 0;
    for (int level = 0; level <= tree.top; ++level) {
      const int bits = level < tree.top ? wl::ceil_div(below_top - shift, tree.top - level) : depth - shift;
      const int octets = ((capacity - 1) >> shift) / kOctet + 1;
      tree.levels[level] = {first_octet, octets, static_cast<int16_t>(bits), static_cast<int16_t>(shift)};
      if (level > 0) first_octet += octets;
      shift += bits;
    }
    tree.subtree_bits = tree.top > 0 ? below_top : depth;
    return tree;
  }
};

using Storage = StorageOf<float, double>;
using ConstStorage = StorageOf<const float, const double>;

// Where the draws of a batch fall, as fractions of the total.
struct Strata {
  double width;  // of one draw's stratum; 0 for independent draws

  static Strata of(int64_t count, bool stratified) { return {stratified ? 1.0 / count : 0}; }

  WL_HD double fraction(const wl::Draws& draws, int64_t index) const {
    const double uniform = draws.uniform_double(index);
    return width > 0 ? wl::rounded_product(static_cast<double>(index) + uniform, width) : uniform;
  }
};

}  // namespace per_tree
