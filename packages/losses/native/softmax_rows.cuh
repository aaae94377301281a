// Softmax cross-entropy on a GPU. A group of threads shares a row, and takes it in chunks of `items` logits
// per thread. The first pass keeps a running maximum and sum (Milakov and Gimelshein, 2018). The second goes
// backward, so it finds the last chunk in registers and the ones before it in the cache.
#pragma once

#include <cfloat>

#include "tiles.cuh"

namespace wl::losses {

// A run of `lanes` threads takes lanes × items neighbouring logits, so that every offset is a constant. A row
// gets a group of runs.
template <int lanes, int items>
struct SoftmaxRows : SoftmaxCrossEntropy {
  static constexpr bool kSpansWarps = lanes == kWarp;

  // The base-2 logarithm of the number of threads that share a row.
  WL_HD static int group_bits(Index classes) {
    int bits = 0;
    WL_UNROLL
    for (Index threads = 1; threads < (kSpansWarps ? kThreads : kWarp); threads *= 2) {
      bits += threads < lanes || classes > threads * items;
    }
    return bits;
  }

  static int64_t wanted_tiles(const Matrix<const float>& logits) {
    return ceil_div(logits.rows, kThreads >> group_bits(logits.cols));
  }
};

// Every thread of the block must call it.
template <bool spans_warps, class Combine>
WL_DEVICE float group_reduce(float value, int threads, const Combine& combine) {
  WL_NO_UNROLL
  for (int mask = 1; mask < smaller(threads, kWarp); mask *= 2)
    value = combine(value, shuffle_xor(value, mask));
  if (!spans_warps || threads <= kWarp) return value;
  __shared__ float of_warp[kWarps];
  if (lane_index() == 0) of_warp[warp_index()] = value;
  __syncthreads();
  WL_NO_UNROLL
  for (int mask = 1; mask < threads / kWarp; ++mask) {
    const float* group = of_warp + (warp_index() & -(threads / kWarp));
    value = combine(mask == 1 ? group[0] : value, group[mask]);
  }
  __syncthreads();
  return value;
}

template <int lanes, int items>
WL_DEVICE float run_tile(const Samples& samples, const SoftmaxRows<lanes, items>& loss, const Tile& tile,
                         const TermContext& context) {
  constexpr bool kSpansWarps = SoftmaxRows<lanes, items>::kSpansWarps;
  const Index classes = samples.input.cols;
  const int bits = loss.group_bits(classes), threads = 1 << bits;
  const Index member = threadIdx.x & (threads - 1),
              own_col = member / lanes * (lanes * items) + member % lanes;
  const Index chunk = items << bits, last_chunk = (classes - 1) & -chunk;
  float sum = 0;
  Index bad_row = tile.end_row;
  WL_NO_UNROLL
  for (Index first = tile.first_row; first < tile.end_row; first += kThreads >> bits) {
    // Groups past the end repeat the last row, because the whole block must take part in a reduction.
    const Index wanted = first + (threadIdx.x >> bits), row = smaller(wanted, tile.end_row - 1);
    const int32_t label = loss.label_of(row);
    const float *logits = row_of(samples.input, row), weight = samples.weight_of(row);
    // A finite start keeps a thread whose logits are all -Infinity from making a NaN.
    Softmax own{-FLT_MAX, 0};
    float powers[items];
    // Leaves exp(logit - own.largest) in `powers`.
    const auto take_chunk = [&](Index start) {
      const float* values = logits + (start + own_col);
      const int left = classes - (start + own_col);
      float largest = own.largest;
      WL_UNROLL
      for (int item = 0; item < items; ++item)
        powers[item] = item * lanes < left ? values[item * lanes] : -kInfinity;
      WL_UNROLL
      for (const float value : powers) largest = fmaxf(largest, value);
      own = own.rebased(largest);
      WL_UNROLL
      for (float& power : powers) own.sum += power = exp_of_negative(own.shifted(power));
    };
    WL_NO_UNROLL
    for (Index start = 0; start < classes; start += chunk) take_chunk(start);
    Softmax softmax = own.rebased(group_reduce<kSpansWarps>(own.largest, threads, Max{}));
    softmax.sum = group_reduce<kSpansWarps>(softmax.sum, threads, Add{});

    const bool is_own = wanted == row, counts = static_cast<Index>(label) < classes;
    const float row_loss = weight * softmax.loss(logits[counts ? label : 0]), scale = context.scale * weight;
    sum += is_own & counts & (member == 0) ? row_loss : 0;
    bad_row = !counts & (label != loss.kMasked) ? smaller(bad_row, row) : bad_row;
    const float to_probability = softmax.derivative(own.largest, false);
    WL_NO_UNROLL
    for (Index start = last_chunk; samples.gradient; start -= chunk) {
      float* gradients = row_of(samples.gradient, row) + (start + own_col);
      const int left = is_own ? classes - (start + own_col) : 0, to_label = label - (start + own_col);
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        const float derivative = powers[item] * to_probability - (item * lanes == to_label ? 1.f : 0.f);
        powers[item] = counts ? scale * derivative : 0;
      }
      if (samples.accumulate) {
        WL_UNROLL
        for (int item = 0; item < items; ++item)
          powers[item] += item * lanes < left ? gradients[item * lanes] : 0;
      }
      WL_UNROLL
      for (int item = 0; item < items; ++item) {
        if (item * lanes < left) gradients[item * lanes] = powers[item];
      }
      if (start == 0) break;
      take_chunk(start - chunk);
    }
    __syncwarp();
  }
  if (bad_row < tile.end_row) context.faults.raise(Fault::label_out_of_range, bad_row);
  return sum;
}

}  // namespace wl::losses
