// The losses that take a row at a time, on a GPU. A group of 2^group_bits threads shares a row. Each run()
// takes the rows of a block's first group, and returns this thread's part of the loss's sum. Groups past the
// end repeat the last row, because every thread must take part in a reduction. kResidentThreads fit on a
// multiprocessor, and up to kClusterThreads are quicker as one cluster than spread over the device.
#pragma once

#include <bit>
#include <cfloat>

#include "columns.cuh"
#include "losses.h"

namespace wl::losses {

// The smallest group, up to a limit, in which each thread has at most `items` columns.
inline int group_bits_for(int64_t cols, int items, int max_threads) {
  return std::bit_width<uint64_t>(smaller<int64_t>(ceil_div(cols, items), max_threads) - 1);
}

// A Scale gives the factor of a gradient, which may depend on a count of labels. The whole block calls
// request() and then value(), once each. The more work lies between them, the less it waits.
template <class Scale>
WL_DEVICE float scale_now(Scale& scaling) {
  scaling.request();
  return scaling.value();
}

struct DoubleDqnRows {
  static constexpr int kResidentThreads = 1024, kClusterThreads = 3072;

  DoubleDqn loss;
  int group_bits;
  Divisor cols;

  static DoubleDqnRows of(const DoubleDqn& loss, int items) {
    return {loss, group_bits_for(loss.next_q.cols, items, kWarp), Divisor::of(loss.next_q.cols)};
  }

  // A store is slow unless neighbouring lanes write neighbouring elements, so the groups of a warp work
  // together.
  WL_DEVICE void clear_rows_of_warp(const Matrix<float>& matrix, Index first_of_block, Index end) const {
    const Index first = first_of_block + (warp_index() * kWarp >> group_bits);
    const Index elements = first < end ? smaller<Index>(end - first, kWarp >> group_bits) * cols.value : 0;
    const Index gap = static_cast<Index>(matrix.stride) - cols.value;
    WL_NO_UNROLL
    for (Index index = lane_index(); index < elements; index += kWarp)
      (row_of(matrix, first) + index)[uint64_t{cols.divide(index)} * gap] = 0;
  }

  template <class Scale>
  WL_DEVICE float run(const Samples& samples, const RowRange& rows, Scale& scaling,
                      const Faults& faults) const {
    const Index lanes = 1 << group_bits, lane = threadIdx.x & (lanes - 1);
    const float scale = scale_now(scaling);
    float sum = 0;
    WL_NO_UNROLL
    for (Index first = rows.first; first < rows.end; first += rows.step) {
      if (samples.overwrites()) clear_rows_of_warp(samples.gradient, first, rows.end);
      const auto best_of_group = [&](DoubleDqn::Choice own) {
        // This also orders the zeros before the gradient of the action taken.
        __syncwarp();
        return lanes_reduce(own, lanes, DoubleDqn::Better{});
      };
      const Index wanted = first + (threadIdx.x >> group_bits), row = smaller(wanted, rows.end - 1);
      sum +=
          loss.run_row(samples, row, {lane, lanes, wanted == row && lane == 0}, best_of_group, scale, faults);
    }
    return sum;
  }
};

// A group takes its row in chunks of `items` logits per thread. The first pass keeps a running maximum and
// sum (Milakov and Gimelshein, 2018). The second goes backward, so it finds the last chunk in registers and
// the ones before it in the cache.
template <int items, bool is_soft = false>
struct SoftmaxRows {
  // A wide group is one or more whole warps, each of which takes neighbouring logits, at constant offsets.
  static constexpr bool kIsWide = items > 1;
  static constexpr int kResidentThreads = 1024, kClusterThreads = 1024;

  SoftmaxCrossEntropy loss;
  int group_bits;

  static SoftmaxRows of(const SoftmaxCrossEntropy& loss, int64_t classes, int max_threads = kWarp) {
    return {loss, larger(group_bits_for(classes, items, kIsWide ? max_threads : kWarp), kIsWide ? 5 : 0)};
  }

  // Gives every thread of a group the group's totals.
  WL_DEVICE void combine(Softmax& softmax, float& label_sum) const {
    const auto across = [&](int lanes) {
      softmax = softmax.rebased(lanes_reduce(softmax.largest, lanes, Max{}));
      softmax.sum = lanes_reduce(softmax.sum, lanes);
      if (is_soft) label_sum = lanes_reduce(label_sum, lanes);
    };
    across(kIsWide ? kWarp : 1 << group_bits);
    if constexpr (kIsWide) {
      const int warps = (1 << group_bits) / kWarp,
                other = (warp_index() & -warps) + (lane_index() & (warps - 1));
      if (warps == 1) return;
      __shared__ Softmax softmaxes[kWarp];
      __shared__ float label_sums[kWarp];
      if (lane_index() == 0) softmaxes[warp_index()] = softmax;
      if (is_soft && lane_index() == 0) label_sums[warp_index()] = label_sum;
      __syncthreads();
      softmax = softmaxes[other];
      if (is_soft) label_sum = label_sums[other];
      __syncthreads();
      across(warps);
    }
  }

  template <class Scale>
  WL_DEVICE float run(const Samples& samples, const RowRange& rows, Scale& scaling,
                      const Faults& faults) const {
    // A chunk leaves no registers for counting labels later.
    const float scale = scale_now(scaling);
    const Index classes = samples.input.cols, member = threadIdx.x & ((1 << group_bits) - 1);
    const Index own_col = kIsWide ? member / kWarp * (kWarp * items) + member % kWarp : member;
    const Index chunk = items << group_bits;
    const int spacing = kIsWide ? kWarp : 1 << group_bits;
    float sum = 0;
    Index bad_row = rows.end;
    WL_NO_UNROLL
    for (Index first = rows.first; first < rows.end; first += rows.step) {
      const Index wanted = first + (threadIdx.x >> group_bits), row = smaller(wanted, rows.end - 1);
      const float *row_logits = row_of(samples.input, row), weight = samples.weight_of(row);
      const int32_t label = is_soft ? loss.soft_label_of(row) : loss.label_of(row);
      // Where the last chunk has room, a wide group starts before its row, so that warps take whole cache
      // lines.
      const Index into_line = reinterpret_cast<uintptr_t>(row_logits) / sizeof(float) % kWarp;
      const int first_col = own_col - (kIsWide && into_line <= (-classes & (chunk - 1)) ? into_line : 0);
      // Whether an item of the chunk from `col` lies before `end`, and not before the row.
      const auto exists = [&](int item, int col, int end) {
        return item * spacing < end - col && (!kIsWide || item > 0 || col >= 0);
      };
      // A finite start keeps a thread whose logits are all -Infinity from making a NaN.
      Softmax own{-FLT_MAX, 0};
      float label_sum = is_soft ? 0 : 1, masked_sum = 0;
      // exp(logit - own.largest), or for soft labels that difference itself.
      float values[items], labels[items];
      const auto take_chunk = [&](Index start) {
        const auto load = [&](const float* from, float padding, float(&loaded)[items]) {
          const int col = start + first_col;
          from += col;
          WL_UNROLL
          for (int item = 0; item < items; ++item)
            loaded[item] = exists(item, col, classes) ? from[item * spacing] : padding;
        };
        load(row_logits, -kInfinity, values);
        if (is_soft) load(row_of(loss.soft_labels, row), 0, labels);
        float largest = own.largest;
        WL_UNROLL
        for (int item = 0; item < items; ++item) largest = fmaxf(largest, values[item]);
        own = own.rebased(largest);
        if (largest == kInfinity) {
          WL_UNROLL
          for (int item = 0; item < items; ++item) values[item] = own.shifted(values[item]);
          largest = 0;
        }
        WL_UNROLL
        for (int item = 0; item < items; ++item) {
          const float shifted = values[item] - largest, power = exp_of_negative(shifted);
          own.sum += power;
          values[item] = is_soft ? shifted : power;
          if (is_soft) label_sum += loss.checked(labels[item], false);
        }
        if (is_soft && label == loss.kMasked) {
          WL_UNROLL
          for (int item = 0; item < items; ++item)
            masked_sum += exists(item, start + first_col, classes) ? loss.checked(labels[item], true) : 0;
          label_sum = masked_sum;
        }
      };
      Index start = 0;
      WL_NO_UNROLL
      for (;; start += chunk) {
        take_chunk(start);
        if (start + chunk >= classes) break;
      }
      const bool is_class = static_cast<Index>(label) < classes;
      const float logit_of_label = is_soft ? 0 : row_logits[is_class ? label : 0];
      Softmax softmax = own;
      combine(softmax, label_sum);

      const bool is_own = wanted == row, counts = is_class && is_finite(label_sum);
      if (!is_finite(label_sum) || (!is_class && label != loss.kMasked)) bad_row = smaller(bad_row, row);
      const float own_shift = softmax.shifted(own.largest), row_scale = counts ? scale * weight : 0;
      const float factor =
          counts ? row_scale * quotient(label_sum * exp_of_negative(own_shift), softmax.sum) : 0;
      const float soft_offset = is_soft ? logf(softmax.sum) - own_shift : 0;
      float row_loss = 0;
      WL_NO_UNROLL
      for (; is_soft || samples.gradient; start -= chunk) {
        const int col = start + first_col, end = is_own && samples.gradient ? classes : 0,
                  to_label = (is_class ? label : 0) - col;
        float* gradients = row_of(samples.gradient, row) + col;
        WL_UNROLL
        for (int item = 0; item < items; ++item) {
          if (is_soft) {
            row_loss += Softmax::cost(labels[item], soft_offset - values[item]);
            values[item] = factor * exp_of_negative(values[item]) - row_scale * labels[item];
          } else {
            values[item] = values[item] * factor - (item * spacing == to_label ? row_scale : 0);
          }
        }
        if (!counts) {
          WL_UNROLL
          for (int item = 0; item < items; ++item) values[item] = 0;
        }
        if (samples.accumulate) {
          WL_UNROLL
          for (int item = 0; item < items; ++item)
            values[item] += exists(item, col, end) ? gradients[item * spacing] : 0;
        }
        WL_UNROLL
        for (int item = 0; item < items; ++item) {
          if (exists(item, col, end)) gradients[item * spacing] = values[item];
        }
        if (start == 0) break;
        take_chunk(start - chunk);
      }
      if (!is_soft && member == 0) row_loss = logf(softmax.sum) - softmax.shifted(logit_of_label);
      sum += is_own && counts ? weight * row_loss : 0;
      __syncwarp();
    }
    if (bad_row < rows.end) faults.raise(Fault::label_out_of_range, bad_row);
    return sum;
  }
};

}  // namespace wl::losses
