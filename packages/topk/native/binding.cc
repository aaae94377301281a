#include <warpline/binding.h>

#include "k_winners.h"
#include "topk.h"

WL_ADDON(addon) {
  addon.operation<wl::topk>("topk");
  addon.operation<wl::k_winners_forward>("KWinners.forward");
  addon.operation<wl::k_winners_backward>("KWinners.backward");
}
