#include <warpline/binding.h>

#include "book_features.h"
#include "fills.h"
#include "gauges.h"
#include "labels.h"
#include "moments.h"
#include "trading.h"

WL_ADDON(addon) {
  addon.operation<trainer::compute_features>("computeFeatures");
  addon.operation<trainer::compute_labels>("computeLabels");
  addon.operation<trainer::measure_slippage>("measureSlippage");
  addon.operation<trainer::locate_fills>("locateFills");
  addon.operation<trainer::compute_terms>("computeTerms");
  addon.operation<trainer::find_spans>("findSpans");
  addon.operation<trainer::measure_moments>("measureMoments");
  addon.operation<trainer::observe>("observe");
  addon.operation<trainer::observe_all>("observeAll");
  addon.operation<trainer::environment_step>("environmentStep");
  addon.operation<trainer::gauge_health>("gaugeHealth");
  addon.operation<trainer::record_gauges>("recordGauges");
  addon.constant("features", trainer::kFeatures);
  addon.constant("signals", trainer::kSignals);
  addon.constant("carryDoubles", sizeof(trainer::Carry) / sizeof(double));
}
