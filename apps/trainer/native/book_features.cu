#include <warpline/parallel.h>

#include "book_features.h"

namespace trainer {
namespace {

constexpr int64_t kRowGrain = 1024;

void smooth(const wl::Stream& stream, const ComputeFeatures& arguments, int from, int to) {
  Smooth work{arguments.signals, {arguments.carry.data, 2 * kSignals}, {}, arguments.chunk.count(), from};
  for (int signal = from; signal < to; ++signal) work.spans[signal] = arguments.settings.span_of(signal);
  wl::parallel_for(stream, to - from, work, 2);
}

}  // namespace

void compute_features(const wl::Stream& stream, const ComputeFeatures& arguments) {
  const int64_t rows = arguments.chunk.count();
  wl::parallel_for(stream, rows, MeasureSignals{arguments}, kRowGrain);
  smooth(stream, arguments, 0, kFlow);
  wl::parallel_for(stream, rows, DescribeBook{arguments}, kRowGrain);
  smooth(stream, arguments, kFlow, kSignals);
  wl::parallel_for(stream, rows, CollectFlows{arguments}, kRowGrain);
}

}  // namespace trainer
