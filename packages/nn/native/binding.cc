#include <warpline/binding.h>

#include "accumulate.h"
#include "actions.h"
#include "adamw.h"
#include "dropout.h"
#include "health.h"
#include "layer_norm.h"
#include "program.h"

WL_ADDON(addon) {
  addon.operation<wl::nn::run_program>("Pass.forward");
  addon.operation<wl::nn::run_program>("Pass.backward");
  addon.operation<wl::nn::layer_norm>("layerNorm.forward");
  addon.operation<wl::nn::layer_norm_backward>("layerNorm.backward");
  addon.operation<wl::nn::dropout>("dropout");
  addon.operation<wl::nn::accumulate>("Pass.accumulate");
  addon.operation<wl::nn::adamw>("AdamW.step");
  addon.operation<wl::nn::update_target>("TargetUpdate.step");
  addon.operation<wl::nn::argmax>("argmax");
  addon.operation<wl::nn::epsilon_greedy>("EpsilonGreedy.select");
  addon.operation<wl::nn::count_non_finite>("countNonFinite");
  addon.operation<wl::nn::count_dead>("countDead");
  addon.constant("maxGroups", wl::nn::kMaxGroups);
  addon.constant("maxMembers", wl::nn::kMaxMembers);
  addon.constant("maxSplits", wl::nn::kMaxSplits);
  addon.constant("packedAlignment", wl::nn::kPackedAlignment);
}
