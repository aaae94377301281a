#include <warpline/binding.h>

#include "add.h"
#include "priorities.h"
#include "sample.h"

WL_ADDON(addon) {
  addon.operation<replay::add>("ReplayBuffer.add");
  addon.operation<replay::end_episodes>("ReplayBuffer.endEpisodes");
  addon.operation<replay::clear>("ReplayBuffer.clear");
  addon.operation<replay::sample>("ReplayBuffer.sample");
  addon.operation<replay::sample>("ReplayBuffer.gather");
  addon.operation<replay::update_priorities>("ReplayBuffer.updatePriorities");
  addon.constant("maxFields", replay::kMaxFields);
  addon.constant("maxElementsInDraw", replay::kMaxElementsInDraw);
  addon.constant("counters", replay::kCounters);
  addon.constant("epochCounters", replay::kEpochCounters);
  addon.constant("sizeCounter", replay::kSize);
  addon.constant("gapCounter", replay::kGaps);
  addon.constant("maxBoundaries", replay::kMaxBoundaries);
}
