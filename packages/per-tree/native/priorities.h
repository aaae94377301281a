// Operations that write and read the leaves.
#pragma once

#include "tree.h"

namespace per_tree {

struct Set {
  Storage tree;
  wl::Column<const int32_t> indices;
  wl::Column<const float> priorities;
  WL_FIELDS(tree, indices, priorities)

  void check() const {
    tree.check();
    wl::require(indices.size == priorities.size, "needs one priority for each index");
    wl::require(indices.size <= INT32_MAX, "takes fewer than 2^31 indices");
  }

  WL_HD Change read(int64_t position) const { return {indices[position], priorities[position]}; }
  WL_HD Set open() const { return *this; }

  WL_HD bool accepts(const Change& change, int64_t position, const wl::Faults& faults) const {
    if (change.slot >= 0 && change.slot < tree.capacity)
      return accept_priority(change.value, faults, position);
    faults.raise(wl::Fault::index_out_of_range, position);
    return false;
  }

  // Stores -0 as 0.
  WL_HD float priority(int64_t, float value) const { return fabsf(value); }
  WL_HD void stored(float) const {}
};

struct Get {
  ConstStorage tree;
  wl::Column<const int32_t> indices;
  wl::Column<float> priorities;
  WL_FIELDS(tree, indices, priorities)

  void check() const {
    tree.check();
    wl::require(indices.size == priorities.size, "needs room for one priority for each index");
  }

  WL_HD void operator()(int64_t position, const wl::Faults& faults) const {
    const int32_t slot = indices[position];
    if (slot < 0 || slot >= tree.capacity) return faults.raise(wl::Fault::index_out_of_range, position);
    priorities[position] = tree.leaves[slot];
  }
};

struct Rebuild {
  Storage tree;
  wl::Optional<wl::Column<const float>> priorities;
  WL_FIELDS(tree, priorities)

  void check() const {
    tree.check();
    wl::require(!priorities || priorities.size == tree.capacity, "needs one priority for each slot");
  }

  // An invalid new priority leaves the slot as it was. If the stored priority is itself invalid, it becomes
  // 0.
  WL_HD float checked(int32_t slot, float current, const wl::Faults& faults) const {
    const float given = priorities ? priorities[slot] : current;
    if (accept_priority(given, faults, slot)) return fabsf(given);
    return current > 0 && current < wl::kInfinity ? current : 0;
  }
};

void set(const wl::Stream& stream, const Set& arguments);
void get(const wl::Stream& stream, const Get& arguments);
void rebuild(const wl::Stream& stream, const Rebuild& arguments);

}  // namespace per_tree
