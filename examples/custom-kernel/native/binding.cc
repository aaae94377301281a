#include <warpline/binding.h>

#include "row_lengths.h"

WL_ADDON(addon) {
  addon.operation<row_lengths>("rowLengths");
}
