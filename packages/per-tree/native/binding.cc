#include <warpline/binding.h>

#include "priorities.h"
#include "sample.h"

WL_ADDON(addon) {
  addon.operation<per_tree::set>("SumTree.set");
  addon.operation<per_tree::get>("SumTree.get");
  addon.operation<per_tree::rebuild>("SumTree.rebuild");
  addon.operation<per_tree::sample>("SumTree.sample");
  addon.operation<per_tree::find>("SumTree.find");
  addon.operation<per_tree::total>("SumTree.total");
  addon.operation<per_tree::total>("SumTree.writeMinimum");
  addon.constant("spareSums", per_tree::kOctet * per_tree::kMaxLevels);
}
