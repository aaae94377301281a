#include "elementwise.h"
#include "node/exports.h"
#include "random.h"
#include "reduce.h"

WL_ADDON(addon) {
  addon.operation<wl::fill>("fill");
  addon.operation<wl::fill_from>("fill from a tensor");
  addon.operation<wl::cast>("copy");
  addon.operation<wl::cast>("cast");
  addon.operation<wl::maximum>("maximum");
  addon.operation<wl::reduce>("sum");
  addon.operation<wl::reduce>("mean");
  addon.operation<wl::reduce>("min");
  addon.operation<wl::reduce>("max");
  addon.operation<wl::reduce>("variance");
  addon.operation<wl::random_bits>("Random.bits");
  addon.operation<wl::random_uniform>("Random.uniform");
  addon.operation<wl::random_normal>("Random.normal");
  addon.operation<wl::random_integers>("Random.integers");
  addon.operation<wl::random_permutation>("Random.permutation");
  addon.operation<wl::random_shuffle>("Random.shuffle");
  wl::export_devices(addon.exports());
  wl::export_tensors(addon.exports());
  wl::export_graphs(addon.exports());
  wl::export_files(addon.exports());
}
