// Operations that descend the tree.
#pragma once

#include "tree.h"

namespace per_tree {

struct Sample {
  ConstStorage tree;
  wl::RandomState counter;
  wl::Column<int32_t> indices;
  wl::Optional<wl::Column<float>> priorities;
  bool stratified;
  WL_FIELDS(tree, counter, indices, priorities, stratified)

  void check() const {
    tree.check();
    wl::require(!priorities || priorities.size == indices.size, "needs room for one priority for each draw");
  }

  WL_HD void store(int64_t index, int32_t slot, float priority) const {
    indices[index] = slot;
    if (priorities) priorities[index] = priority;
  }
};

struct Find {
  ConstStorage tree;
  wl::AnyInput masses;
  wl::Column<int32_t> indices;
  WL_FIELDS(tree, masses, indices)

  void check() const {
    tree.check();
    wl::require(masses.size() == indices.size, "needs room for one index for each mass");
  }

  WL_HD double mass(int64_t index) const {
    return wl::load_as<double>(masses.data, masses.dtype, masses.offset(index));
  }

  WL_HD void store(int64_t index, int32_t slot, const wl::Faults& faults) const {
    const double given = mass(index);
    if (given >= 0) {
      indices[index] = slot;
    } else {
      faults.raise(given < 0 ? wl::Fault::negative : wl::Fault::not_finite, index);
    }
  }
};

struct Total {
  ConstStorage tree;
  wl::Span<double> total;
  bool is_minimum;  // asks for the smallest positive priority instead
  WL_FIELDS(tree, total, is_minimum)

  void check() const {
    tree.check();
    wl::require(total.size == 1, "total must have one element");
    wl::require(!is_minimum || tree.minima, "needs a tree made with the trackMinimum option");
  }
};

void sample(const wl::Stream& stream, const Sample& arguments);
void find(const wl::Stream& stream, const Find& arguments);
void total(const wl::Stream& stream, const Total& arguments);

void sample_on_cpu(const wl::Stream& stream, const Tree& tree, const Sample& arguments, const Strata& strata);
void find_on_cpu(const wl::Stream& stream, const Tree& tree, const Find& arguments);

}  // namespace per_tree
