#include "dropout.h"

namespace wl::nn {
namespace {

// Draws a batch of bits before it uses them, so that both loops can be vectorized. `begin` is a multiple
// of 4.
WL_VECTORIZED void drop_from_range(const Matrix<const float> input, const Matrix<float> output, int64_t begin,
                                   int64_t end, const Draws draws, const DropoutMask mask) {
  constexpr int64_t kBatch = 256;
  int64_t row = begin / input.cols, col = begin % input.cols;
  for (int64_t first = begin; first < end; first += kBatch) {
    uint32_t words[kBatch];
    for (int draw = 0; draw < kBatch / 4; ++draw) {
      const Bits128 bits = draws.bits(first / 4 + draw);
      for (int word = 0; word < 4; ++word) words[4 * draw + word] = bits.words[word];
    }
    for (int64_t used = 0, count = smaller(kBatch, end - first); used < count;) {
      const int64_t run = smaller(count - used, input.cols - col);
      const float* values = &input(row, col);
      float* __restrict__ results = &output(row, col);
      for (int64_t index = 0; index < run; ++index)
        results[index] = mask.apply(values[index], words[used + index]);
      used += run;
      if ((col += run) == input.cols) col = 0, ++row;
    }
  }
}

}  // namespace

void dropout_on_cpu(const Stream& stream, const Dropout& dropout) {
  constexpr int64_t kElements = 8192;
  const int64_t size = dropout.input.of(0).size(), parts = ceil_div(size, kElements);
  const uint64_t call = dropout.call();
  stream.on_threads(dropout.keys.size * parts, [&](int64_t part) {
    const int64_t member = part / parts, begin = part % parts * kElements;
    drop_from_range(dropout.input.of(member), dropout.output.of(member), begin,
                    smaller(size, begin + kElements), dropout.draws(member, call),
                    DropoutMask::of(dropout.rate));
  });
  if (dropout.calls) dropout.advance(call);
}

}  // namespace wl::nn
