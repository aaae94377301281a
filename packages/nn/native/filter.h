// The causal filter (a depthwise causal 1-D convolution) and both of its gradients are the same operation: a
// cross-correlation along time, vectorized over channels. The CPU and the GPU share this code.
#pragma once

#include <warpline/config.h>

namespace wl::nn {

// Each thread computes this many consecutive outputs, so that every row it loads is used several times.
inline constexpr int kFilterChunk = 4;

// Iterates over `length` rows of a tile, forward or backward, at one vector of columns. Past the end, next()
// returns zeros.
template <class Tile>
class RowIterator {
 public:
  using Index = typename Tile::Index;
  using Vector = typename Tile::Vector;

  WL_HD RowIterator(const Tile& tile, Index row, int col, int length, int direction = 1)
      : tile_(tile), address_(tile.at(row, col)), step_(direction * tile.stride), col_(col), left_(length) {}

  WL_HD int left() const { return left_; }
  WL_HD Vector next() { return advance(left_ > 0); }
  WL_HD Vector next_unchecked() { return advance(true); }

 private:
  WL_HD Vector advance(bool within) {
    const Vector lanes = within ? tile_.read(address_, col_) : Vector{};
    address_ += step_;
    --left_;
    return lanes;
  }

  Tile tile_;
  const float* address_;
  Index step_;
  int col_, left_;
};

// The rows of a window from position `start` on. The forward filter reads earlier rows, so it counts
// positions backward from the newest row.
struct WindowSlice {
  int row, direction, length;

  WL_HD WindowSlice(int window, int start, bool looks_back)
      : row(looks_back ? window - 1 - start : start),
        direction(looks_back ? -1 : 1),
        length(window - start) {}
};

// sums[i] += Σ over k of taps[k] × signal[i + k]
template <class Tile>
WL_HD void correlate(RowIterator<Tile> taps, RowIterator<Tile> signal,
                     typename Tile::Vector (&sums)[kFilterChunk]) {
  int count = smaller(taps.left(), signal.left());
  typename Tile::Vector recent[kFilterChunk];
  WL_UNROLL
  for (int i = 0; i < kFilterChunk - 1; ++i) recent[i] = signal.next();
  // `recent` is a ring buffer. After unrolling, `iteration` is a constant, so the ring stays in registers.
  const auto add_tap = [&](int iteration) {
    recent[(iteration + kFilterChunk - 1) % kFilterChunk] = signal.next();
    const auto tap = taps.next_unchecked();
    WL_UNROLL
    for (int i = 0; i < kFilterChunk; ++i) sums[i] += tap * recent[(iteration + i) % kFilterChunk];
  };
  WL_NO_UNROLL
  for (; count >= kFilterChunk; count -= kFilterChunk) {
    WL_UNROLL
    for (int iteration = 0; iteration < kFilterChunk; ++iteration) add_tap(iteration);
  }
  WL_NO_UNROLL
  for (; count > 0; --count) {
    add_tap(0);
    WL_UNROLL
    for (int i = 0; i < kFilterChunk - 1; ++i) recent[i] = recent[i + 1];
  }
}

// Accumulates the weight gradient of the lags from `start` on, over the input rows from `begin` up to `end`.
template <class Tile>
WL_HD void correlate_rows(const Tile& input, const Tile& gradient, int64_t begin, int64_t end, int window,
                          int col, int start, typename Tile::Vector (&sums)[kFilterChunk]) {
  for (int64_t row = begin; row < end;) {
    const int rest_of_window = static_cast<int>(window - row % window);
    const int taps = static_cast<int>(smaller<int64_t>(rest_of_window, end - row));
    correlate<Tile>({input, row, col, taps}, {gradient, row + start, col, rest_of_window - start}, sums);
    row += taps;
  }
}

}  // namespace wl::nn
