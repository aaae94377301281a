#include <warpline/parallel.h>

#include "series.h"

namespace trainer {

void find_spans(const wl::Stream& stream, const FindSpans& arguments) {
  wl::parallel_for(stream, arguments.spans.rows, arguments);
}

}  // namespace trainer
