// The causal filter and both of its gradients are one correlation, along time, of some channels at once.
#pragma once

#include <warpline/config.h>

namespace wl::nn {

// Positions worked on together, so that each row that is loaded serves several.
inline constexpr int kFilterSpan = 4;

// `length` rows of a tile, walked forward or backward from `first`, at one group of columns.
template <class Tile>
struct Series {
  using Index = typename Tile::Index;
  using Lanes = typename Tile::Lanes;

  Tile tile;
  Index first;
  int direction, length, col;

  WL_HD Index row(int position) const { return first + direction * position; }
  WL_HD Lanes operator[](int position) const {
    return position < length ? tile.load(row(position), col) : Lanes{};
  }
};

// The window that starts at row `first`. The filter itself looks back, so it walks from the newest row.
template <class Tile>
WL_HD Series<Tile> window_series(const Tile& tile, typename Tile::Index first, int window, int col,
                                 bool newest_first) {
  return {tile, newest_first ? first + window - 1 : first, newest_first ? -1 : 1, window, col};
}

// sums[i] += Σ over k of taps[k] × signal[start + i + k]
template <class Tile>
WL_HD void correlate(const Series<Tile>& taps, const Series<Tile>& signal, int start,
                     typename Tile::Lanes (&sums)[kFilterSpan]) {
  typename Tile::Lanes recent[kFilterSpan];
  WL_UNROLL
  for (int i = 0; i < kFilterSpan - 1; ++i) recent[i] = signal[start + i];
  const int count = smaller(taps.length, signal.length - start);
  int k = 0;
#pragma unroll 1
  for (; k + kFilterSpan <= count; k += kFilterSpan) {
    WL_UNROLL
    for (int turn = 0; turn < kFilterSpan; ++turn) {
      recent[(turn + kFilterSpan - 1) % kFilterSpan] = signal[start + k + turn + kFilterSpan - 1];
      const auto tap = taps.tile.load(taps.row(k + turn), taps.col);
      WL_UNROLL
      for (int i = 0; i < kFilterSpan; ++i) sums[i] += tap * recent[(turn + i) % kFilterSpan];
    }
  }
#pragma unroll 1
  for (; k < count; ++k) {
    const auto tap = taps.tile.load(taps.row(k), taps.col);
    WL_UNROLL
    for (int i = 0; i < kFilterSpan; ++i) sums[i] += tap * signal[start + k + i];
  }
}

// What the input's rows from `begin` up to `end` add to the gradients of the lags from `start`.
template <class Tile>
WL_HD void correlate_rows(const Tile& input, const Tile& gradient, int64_t begin, int64_t end, int window,
                          int col, int start, typename Tile::Lanes (&sums)[kFilterSpan]) {
  for (int64_t row = begin; row < end;) {
    const int rest_of_window = static_cast<int>(window - row % window);
    const int taps = static_cast<int>(smaller<int64_t>(rest_of_window, end - row));
    correlate<Tile>({input, row, 1, taps, col}, {gradient, row, 1, rest_of_window, col}, start, sums);
    row += taps;
  }
}

}  // namespace wl::nn
