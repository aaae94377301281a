#include <warpline/parallel.h>

#include "actions.h"

namespace wl::nn {

void argmax(const Stream& stream, const Argmax& arguments) {
  parallel_for(stream, arguments.values.rows, arguments, 4096);
}

void epsilon_greedy(const Stream& stream, const EpsilonGreedy& arguments) {
  parallel_for(stream, arguments.greedy.values.rows, arguments, 2048);
}

}  // namespace wl::nn
