#include <warpline/parallel.h>
#include <warpline/permutation.h>

#include <algorithm>

#include "pack.h"
#include "positions.h"
#include "random.h"

namespace wl {
namespace {

// A Write has draw(draws, index). It either stores what that returns, with store(draws, index, drawn), or
// turns it into the values of a Philox block, which its BlockTarget stores.
template <class Write>
concept WritesBlocks = requires {
  &Write::values;
};

#ifdef WL_CUDA_SOURCE
constexpr int kDrawThreads = 1024;

// The block with the last ticket advances the counter. A block has its copy of the counter before it takes a
// ticket, and nothing else passes between blocks, so the ticket needs no fence and overlaps with the work.
template <class Write>
WL_DEVICE void draw_kernel(const PreviousKernel& previous, const RandomState& counter, int64_t count,
                           const Write& write, uint32_t* tickets) {
  __shared__ Draws shared_draws;
  previous.wait(counter, write);
  if (threadIdx.x == 0) shared_draws = counter.draws();
  __syncthreads();
  const Draws draws = shared_draws;
  uint32_t ticket = 0;
  if (threadIdx.x == 0 && gridDim.x > 1) ticket = take_relaxed_ticket(tickets);
  WL_NO_UNROLL
  for (int64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < count;
       index += gridDim.x * blockDim.x) {
    const auto drawn = write.draw(draws, index);
    if constexpr (WritesBlocks<Write>) {
      write.target.store_as_warp(index, write.values(draws, index, drawn));
    } else {
      write.store(draws, index, drawn);
    }
  }
  if (threadIdx.x == 0 && ticket == gridDim.x - 1) counter[1] = draws.call + 1;
}
#endif

// The CPU draws for a batch of indices at a time, in a loop that it can vectorise.
template <class Write>
WL_VECTORIZED void draw_range(const Write write, const Draws draws, int64_t begin, int64_t end) {
  constexpr int kBatch = 256;
  for (; begin < end; begin += kBatch) {
    const int count = smaller<int64_t>(kBatch, end - begin);
    typename Write::Draw drawn[kBatch];
    if constexpr (requires { write.permutations; }) {
      write.permutations.draw_batch(draws, begin, count, drawn);
    } else {
      for (int at = 0; at < count; ++at) drawn[at] = write.draw(draws, begin + at);
    }
    for (int at = 0; at < count; ++at) {
      if constexpr (WritesBlocks<Write>) {
        write.target.store(begin + at, write.values(draws, begin + at, drawn[at]));
      } else {
        write.store(draws, begin + at, drawn[at]);
      }
    }
  }
}

// Draws and stores for every index below `count`, and advances the counter. `grain` is the number of indices
// that a CPU thread takes at a time.
template <class Write>
void draw_each(const Stream& stream, const RandomState& counter, int64_t count, const Write& write,
               int64_t grain = 1024) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) {
    const int threads =
        std::clamp<int64_t>(ceil_div(count, stream.processors() * kWarp) * kWarp, 128, kDrawThreads);
    const int64_t blocks = std::clamp<int64_t>(ceil_div(count, threads), 1, stream.processors());
    return launch<draw_kernel<Write>, kDrawThreads>(stream, {.blocks = blocks, .threads = threads},
                                                    PreviousKernel{}, counter, count, write,
                                                    stream.counters());
  }
#endif
  stream.on_ranges(count, grain,
                   [&](int64_t begin, int64_t end) { draw_range(write, counter.draws(), begin, end); });
  counter.advance();
}

// Stores the elements of one Philox block.
template <class T>
struct BlockTarget {
  using Values = Pack<T, kElementsPerBlock>;
  static constexpr int kLanes = 32;

  T* data;
  Positions positions;
  CursorStep past_warp;
  int64_t size;
  bool is_packed;

  static BlockTarget of(const Matrix<T>& target) {
    const Positions positions = Positions::of(target);
    return {target.data, positions, CursorStep::of(positions, kLanes), target.size(),
            has_packs<kElementsPerBlock>(target)};
  }

  // On a GPU, they make whole warps.
  int64_t blocks(const Stream& stream) const {
    const int64_t unit = stream.is_cuda() ? kLanes : 1;
    return ceil_div(size, kElementsPerBlock * unit) * unit;
  }

  WL_HD void store(int64_t block, const Values& pack) const {
    const int64_t first = block * kElementsPerBlock, left = size - first;
    const auto cursor = Cursor<T>::at(data, positions, first);
    if (is_packed && left >= kElementsPerBlock) {
      *reinterpret_cast<Values*>(cursor.address) = pack;
      return;
    }
    cursor.template each<kElementsPerBlock>(positions, [&](int at, T* element) {
      if (at < left) *element = pack.values[at];
    });
  }

#ifdef WL_CUDA_SOURCE
  // Stores are slow unless neighbouring lanes write neighbouring elements, so the lanes exchange theirs.
  WL_DEVICE void store_as_warp(int64_t block, const Values& pack) const {
    if (is_packed) return store(block, pack);
    __shared__ Values packs[kDrawThreads];
    packs[threadIdx.x] = pack;
    __syncwarp();
    const T* values = packs[threadIdx.x - lane_index()].values + lane_index();
    const int64_t first = (block - lane_index()) * kElementsPerBlock + lane_index(), left = size - first;
    auto cursor = Cursor<T>::at(data, positions, first);
    WL_UNROLL
    for (int at = 0; at < kElementsPerBlock * kLanes; at += kLanes, cursor = past_warp(cursor)) {
      if (at < left) *cursor.address = values[at];
    }
    __syncwarp();
  }
#endif
};

template <class Distribution>
struct WriteBlock {
  using Element = std::remove_pointer_t<decltype(Distribution::target.data)>;
  using Draw = Pack<Element, kElementsPerBlock>;

  Distribution distribution;
  BlockTarget<Element> target;

  WL_HD Draw draw(const Draws& draws, int64_t block) const {
    Draw pack;
    distribution.draw(draws.bits(distribution.first_block + block), pack.values);
    return pack;
  }

  WL_HD const Draw& values(const Draws&, int64_t, const Draw& pack) const { return pack; }
};

// Few elements need this, so kernels share one copy of it.
WL_HD_SHARED uint64_t draw_alone(Draws draws, uint64_t index, uint64_t count) {
  return draws.below(index, count);
}

// In a range of up to 2^32 values, an element takes one word of a block, by Lemire's method. If that word is
// rejected, or the range is larger, it takes a block of its own.
template <class Bits>
struct WriteIntegers {
  static constexpr uint64_t kSecondDraws = uint64_t{1} << 63;
  using Draw = Bits128;

  BlockTarget<Bits> target;
  uint64_t low, count;
  uint32_t rejected_below;

  WL_HD bool is_wide() const { return count > UINT32_MAX; }

  WL_HD Draw draw(const Draws& draws, int64_t block) const { return draws.bits(block); }

  WL_HD Pack<Bits, kElementsPerBlock> values(const Draws& draws, int64_t block, const Draw& bits) const {
    Pack<Bits, kElementsPerBlock> pack;
    uint32_t fractions[kElementsPerBlock], least = UINT32_MAX;
    WL_UNROLL
    for (int at = 0; at < kElementsPerBlock; ++at) {
      const WordProduct product = multiply_words(bits.words[at], count);
      pack.values[at] = low + product.high;
      least = smaller(least, fractions[at] = product.low);
    }
    if (least >= rejected_below && !is_wide()) return pack;
    WL_UNROLL
    for (int at = 0; at < kElementsPerBlock; ++at) {
      const int64_t index = block * kElementsPerBlock + at;
      if (index < target.size && (is_wide() || fractions[at] < rejected_below))
        pack.values[at] = low + draw_alone(draws, is_wide() ? index : kSecondDraws + index, count);
    }
    return pack;
  }
};

// A permutation for each row of `length` indices.
struct RowPermutations {
  Permutation permutation;
  Positions rows;

  static RowPermutations of(int64_t length) {
    return {Permutation(larger<int64_t>(length, 1)), Positions::of(length, length)};
  }

  WL_HD uint32_t draw(const Draws& draws, int64_t index) const {
    const auto [row, col] = rows(index);
    return permutation(draws.bits(row), col);
  }

  void draw_batch(const Draws& draws, int64_t first, int count, uint32_t* values) const {
    rows.each_run(first, first + count, [&](int64_t index, int64_t, int64_t length) {
      const auto [row, col] = rows(index);
      permutation.fill(draws.bits(row), col, length, values + (index - first));
    });
  }
};

struct WritePermuted {
  uint32_t* target;
  Positions positions;
  RowPermutations permutations;

  using Draw = uint32_t;

  WL_HD Draw draw(const Draws& draws, int64_t index) const { return permutations.draw(draws, index); }
  WL_HD void store(const Draws&, int64_t index, Draw value) const { target[positions.offset(index)] = value; }
};

// The elements that move together are an item. Index (item, lane) copies every lanes.cols-th of them. On the
// CPU an item has one lane.
template <class Bits>
struct CopyShuffled {
  const Bits* source;
  Bits* target;
  Positions in_source, in_target, lanes;
  RowPermutations permutations;
  int64_t inner;

  using Draw = uint32_t;

  WL_HD Draw draw(const Draws& draws, int64_t index) const {
    return permutations.draw(draws, lanes(index).row);
  }

  WL_HD void store(const Draws&, int64_t index, Draw place) const {
    const auto [item, lane] = lanes(index);
    const int64_t from = (item - permutations.rows(item).col + place) * inner, to = item * inner;
#ifndef WL_DEVICE_PASS
    if (lanes.cols == 1 && inner <= smaller(in_source.cols, in_target.cols)) {
      std::copy_n(source + in_source.offset(from), inner, target + in_target.offset(to));
      return;
    }
#endif
    constexpr int kLoads = 4;
    WL_NO_UNROLL
    for (int64_t first = lane; first < inner; first += kLoads * lanes.cols) {
      Bits values[kLoads] = {};
      WL_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const int64_t at = first + load * lanes.cols;
        if (at < inner) values[load] = source[in_source.offset(from + at)];
      }
      WL_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const int64_t at = first + load * lanes.cols;
        if (at < inner) target[in_target.offset(to + at)] = values[load];
      }
    }
  }
};

template <class Distribution>
void fill_blocks(const Stream& stream, const Distribution& distribution) {
  const auto target = decltype(WriteBlock<Distribution>::target)::of(distribution.target);
  draw_each(stream, distribution.counter, target.blocks(stream),
            WriteBlock<Distribution>{distribution, target});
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
  const uint64_t low = arguments.low, count = arguments.high - low;
  const uint32_t rejected_below = (uint64_t{1} << 32) % count;
  with_bits(arguments.target.dtype, [&]<class Bits>(Bits) {
    const auto target = BlockTarget<Bits>::of(arguments.target.as<Bits>());
    draw_each(stream, arguments.counter, target.blocks(stream),
              WriteIntegers<Bits>{target, low, count, rejected_below});
  });
}

void random_permutation(const Stream& stream, const RandomPermutation& arguments) {
  const Matrix<uint32_t> target = arguments.target.as<uint32_t>();
  draw_each(stream, arguments.counter, target.size(),
            WritePermuted{target.data, Positions::of(target), RowPermutations::of(target.cols)});
}

void random_shuffle(const Stream& stream, const RandomShuffle& arguments) {
  AnyInput source = arguments.source;
  AnyOutput target = arguments.target;
  int64_t inner = larger<int64_t>(arguments.inner, 1);
  const int64_t items = source.size() / inner;
  const auto run = [&]<class Bits>(Bits) {
    // Each lane computes the permutation again, so it copies several elements.
    const int64_t lanes = stream.is_cuda() ? ceil_div(inner, inner < 128 ? 4 : 8) : 1;
    draw_each(stream, arguments.counter, items * lanes,
              CopyShuffled<Bits>{source.as<const Bits>().data, target.as<Bits>().data, Positions::of(source),
                                 Positions::of(target), Positions::of(lanes, lanes),
                                 RowPermutations::of(arguments.length), inner},
              ceil_div(16384, inner + 16));
  };
  // Where every length allows it, the unit is 16 bytes.
  const int64_t width = 16 / dtype_bytes(source.dtype);
  const bool is_packed = is_aligned(source.data, 16) && is_aligned(target.data, 16) &&
                         (inner | source.cols | source.stride | target.cols | target.stride) % width == 0;
  if (!is_packed) return with_bits(source.dtype, run);
  for (int64_t* length : {&inner, &source.cols, &source.stride, &target.cols, &target.stride})
    *length /= width;
  run(Pack<uint32_t, 4>{});
}

}  // namespace wl
