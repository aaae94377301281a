#include <warpline/binding.h>

#include "row_lengths.h"
#include "wander.h"

WL_ADDON(addon) {
  addon.operation<wander>("wander");
  addon.operation<row_lengths>("rowLengths");
}
