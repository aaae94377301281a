#include <warpline/parallel.h>

#include "fills.h"

namespace trainer {

void locate_fills(const wl::Stream& stream, const LocateFills& arguments) {
  wl::parallel_for(stream, arguments.fills.size, arguments);
}

void compute_terms(const wl::Stream& stream, const ComputeTerms& arguments) {
  wl::parallel_for(stream, arguments.fills.size, arguments);
}

}  // namespace trainer
