#include <warpline/parallel.h>

#include "pack.h"
#include "random.h"

namespace wl {
namespace {

template <class Distribution>
struct FillBlock : Distribution {
  int64_t size;
  bool is_packed;

  WL_HD void write(const Draws& draws, int64_t block) const {
    const auto& target = this->target;
    Pack<std::remove_pointer_t<decltype(target.data)>, kElementsPerBlock> pack;
    this->draw(draws.bits(this->first_block + block), pack.values);
    const int64_t first = block * kElementsPerBlock;
    if (is_packed && first + kElementsPerBlock <= size) {
      *reinterpret_cast<decltype(pack)*>(target.data + target.offset(first)) = pack;
      return;
    }
    int64_t row = target.contiguous() ? 0 : first / target.cols, col = first - row * target.cols;
    WL_UNROLL
    for (int word = 0; word < kElementsPerBlock; ++word, ++col) {
      if (col == target.cols) ++row, col = 0;
      if (first + word < size) target(row, col) = pack.values[word];
    }
  }
};

// Index i makes the draws i, i + step and so on, which share the work on Philox's keys.
template <class Fill>
struct EachDraw {
  Fill fill;
  int64_t count, step;

  WL_HD void operator()(int64_t first) const {
    const Draws draws = fill.counter.draws();
    WL_NO_UNROLL
    for (int64_t index = first; index < count; index += step) fill.write(draws, index);
  }

  WL_HD void finish() const { fill.counter.advance(); }
};

template <class Fill>
void draw_each(const Stream& stream, int64_t count, const Fill& fill) {
  const int64_t step = stream.is_cuda() ? smaller<int64_t>(count, stream.processors() * 1024) : count;
  parallel_for(stream, step, EachDraw<Fill>{fill, count, step}, 2048);
}

template <class Distribution>
void fill_blocks(const Stream& stream, const Distribution& distribution) {
  const int64_t size = distribution.target.size();
  draw_each(stream, ceil_div(size, kElementsPerBlock),
            FillBlock<Distribution>{distribution, size, has_packs<kElementsPerBlock>(distribution.target)});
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
  draw_each(stream, arguments.target.size(), arguments);
}

}  // namespace wl
