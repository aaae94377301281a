#include <warpline/parallel.h>

#include "random.h"

namespace wl {
namespace {

template <class Distribution>
struct FillBlock {
  Distribution fill;

  WL_HD void operator()(int64_t block) const {
    const Bits128 bits = fill.counter.draws().bits(fill.first_block + block);
    for (int word = 0; word < kElementsPerBlock; ++word) {
      const int64_t index = block * kElementsPerBlock + word;
      if (index < fill.target.size()) fill.target.data[fill.target.offset(index)] = fill.element(bits, word);
    }
  }

  WL_HD void finish() const { fill.counter.advance(); }
};

template <class Distribution>
void fill_blocks(const Stream& stream, const Distribution& fill) {
  parallel_for(stream, ceil_div(fill.target.size(), kElementsPerBlock), FillBlock<Distribution>{fill}, 2048);
}

}  // namespace

void random_bits(const Stream& stream, const RandomBits& arguments) {
  fill_blocks(stream, arguments);
}

void random_uniform(const Stream& stream, const RandomUniform& arguments) {
  fill_blocks(stream, arguments);
}

void random_normal(const Stream& stream, const RandomNormal& arguments) {
  fill_blocks(stream, arguments);
}

void random_integers(const Stream& stream, const RandomIntegers& arguments) {
  parallel_for(stream, arguments.target.size(), arguments, 2048);
}

}  // namespace wl
