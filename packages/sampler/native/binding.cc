#include <warpline/binding.h>

#include "windows.h"

WL_ADDON(addon) {
  addon.operation<wl::sampler::copy_windows>("sample");
  addon.operation<wl::sampler::copy_windows>("gather");
}
