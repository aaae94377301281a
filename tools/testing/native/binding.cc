#include <warpline/binding.h>

#include "faulty.h"

WL_ADDON(addon) {
  addon.operation<faulty>("faulty");
}
