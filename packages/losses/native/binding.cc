#include <warpline/binding.h>

#include "losses.h"
#include "regime_weights.h"

// Whether two tensors are the same view, though made by separate calls.
static Napi::Value is_same_view(const Napi::CallbackInfo& info) {
  const wl_handle *a = wl::handle_of(info[0]), *b = wl::handle_of(info[1]);
  return Napi::Boolean::New(info.Env(),
                            a && b && a->tensor.data == b->tensor.data && a->tensor.rows == b->tensor.rows &&
                                a->tensor.cols == b->tensor.cols && a->tensor.stride == b->tensor.stride);
}

WL_ADDON(addon) {
  addon.operation<wl::losses::compute_losses>("computeLosses");
  addon.operation<wl::losses::compute_losses>("binaryCrossEntropy");
  addon.operation<wl::losses::compute_losses>("softmaxCrossEntropy");
  addon.operation<wl::losses::compute_losses>("huber");
  addon.operation<wl::losses::compute_losses>("smoothness");
  addon.operation<wl::losses::compute_losses>("doubleDqn");
  addon.operation<wl::losses::regime_weights>("regimeWeights");
  addon.exports().Set("isSameView", Napi::Function::New<is_same_view>(addon.exports().Env()));
}
