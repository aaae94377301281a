#include "sample.h"

#include "descent.h"

namespace per_tree {

void sample_on_cpu(const wl::Stream& stream, const Tree& tree, const Sample& arguments,
                   const Strata& strata) {
  const double total = tree.total_on_cpu();
  if (!(total > 0)) return stream.faults().raise(wl::Fault::nothing_to_draw);
  const wl::Draws draws = arguments.counter.draws();
  const auto mass_at = [&](int64_t index) { return strata.fraction(draws, index) * total; };
  const auto found = [&](int64_t index, int32_t slot) { arguments.store(index, slot, tree.leaves[slot]); };
  descend_on_cpu(stream, tree, arguments.indices.size, mass_at, found);
  arguments.counter.advance();
}

void find_on_cpu(const wl::Stream& stream, const Tree& tree, const Find& arguments) {
  const wl::Faults faults = stream.faults();
  if (!(tree.total_on_cpu() > 0)) return faults.raise(wl::Fault::nothing_to_draw);
  const auto mass_at = [&](int64_t index) { return arguments.mass(index); };
  const auto found = [&](int64_t index, int32_t slot) { arguments.store(index, slot, faults); };
  descend_on_cpu(stream, tree, arguments.indices.size, mass_at, found);
}

}  // namespace per_tree
