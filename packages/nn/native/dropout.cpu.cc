#include "dropout.h"

namespace wl::nn {
namespace {

// Draws a batch of bits before it uses them, so that both loops can be vectorized.
WL_VECTORIZED void drop_from_row(const float* input, float* __restrict__ output, int64_t cols,
                                 const Draws draws, int64_t first_draw, const DropoutMask mask) {
  constexpr int64_t kBatch = 256;
  for (int64_t first = 0; first < cols; first += kBatch) {
    const int count = static_cast<int>(smaller(kBatch, cols - first));
    uint32_t words[kBatch];
    for (int draw = 0; draw < (count + 3) / 4; ++draw) {
      const Bits128 bits = draws.bits(first_draw + first / 4 + draw);
      for (int word = 0; word < 4; ++word) words[4 * draw + word] = bits.words[word];
    }
    for (int col = 0; col < count; ++col) output[first + col] = mask.apply(input[first + col], words[col]);
  }
}

}  // namespace

void dropout_on_cpu(const Stream& stream, const Dropout& dropout) {
  const int64_t rows = dropout.input.layout.rows, cols = dropout.input.layout.cols;
  const uint64_t call = dropout.call();
  const DropoutMask mask = DropoutMask::of(dropout.rate);
  stream.on_ranges(dropout.keys.size * rows, ceil_div(8192, cols), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t member = index / rows, row = index % rows;
      drop_from_row(dropout.input.of(member).row(row), dropout.output.of(member).row(row), cols,
                    dropout.draws(member, call), row * ceil_div(cols, 4), mask);
    }
  });
  if (dropout.calls) dropout.advance(call);
}

}  // namespace wl::nn
