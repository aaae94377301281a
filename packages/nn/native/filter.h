// The causal filter and both of its gradients are one correlation, along time, of some channels at once.
#pragma once

#include <warpline/config.h>

namespace wl::nn {

// Positions worked on together, so that each row that is loaded serves several.
inline constexpr int kFilterSpan = 4;

// Walks `length` rows of a tile, forward or backward, at one group of columns. Past the end it gives zeros.
template <class Tile>
class Cursor {
 public:
  using Index = typename Tile::Index;
  using Lanes = typename Tile::Lanes;

  WL_HD Cursor(const Tile& tile, Index row, int col, int length, int direction = 1)
      : tile_(tile), address_(tile.at(row, col)), step_(direction * tile.stride), col_(col), left_(length) {}

  WL_HD int left() const { return left_; }
  WL_HD Lanes next() { return advance(left_ > 0); }
  WL_HD Lanes next_within() { return advance(true); }

 private:
  WL_HD Lanes advance(bool within) {
    const Lanes lanes = within ? tile_.read(address_, col_) : Lanes{};
    address_ += step_;
    --left_;
    return lanes;
  }

  Tile tile_;
  const float* address_;
  Index step_;
  int col_, left_;
};

// The rows of a window from position `start` on. The filter itself looks back, so it counts from the newest.
struct Walk {
  int row, direction, length;

  WL_HD Walk(int window, int start, bool looks_back)
      : row(looks_back ? window - 1 - start : start),
        direction(looks_back ? -1 : 1),
        length(window - start) {}
};

// sums[i] += Σ over k of taps[k] × signal[i + k]
template <class Tile>
WL_HD void correlate(Cursor<Tile> taps, Cursor<Tile> signal, typename Tile::Lanes (&sums)[kFilterSpan]) {
  int count = smaller(taps.left(), signal.left());
  typename Tile::Lanes recent[kFilterSpan];
  WL_UNROLL
  for (int i = 0; i < kFilterSpan - 1; ++i) recent[i] = signal.next();
  // With `turn` a constant, the signal's rows go round in registers without being moved.
  const auto add_tap = [&](int turn) {
    recent[(turn + kFilterSpan - 1) % kFilterSpan] = signal.next();
    const auto tap = taps.next_within();
    WL_UNROLL
    for (int i = 0; i < kFilterSpan; ++i) sums[i] += tap * recent[(turn + i) % kFilterSpan];
  };
#pragma unroll 1
  for (; count >= kFilterSpan; count -= kFilterSpan) {
    WL_UNROLL
    for (int turn = 0; turn < kFilterSpan; ++turn) add_tap(turn);
  }
#pragma unroll 1
  for (; count > 0; --count) {
    add_tap(0);
    WL_UNROLL
    for (int i = 0; i < kFilterSpan - 1; ++i) recent[i] = recent[i + 1];
  }
}

// What the input's rows from `begin` up to `end` add to the gradients of the lags from `start`.
template <class Tile>
WL_HD void correlate_rows(const Tile& input, const Tile& gradient, int64_t begin, int64_t end, int window,
                          int col, int start, typename Tile::Lanes (&sums)[kFilterSpan]) {
  for (int64_t row = begin; row < end;) {
    const int rest_of_window = static_cast<int>(window - row % window);
    const int taps = static_cast<int>(smaller<int64_t>(rest_of_window, end - row));
    correlate<Tile>({input, row, col, taps}, {gradient, row + start, col, rest_of_window - start}, sums);
    row += taps;
  }
}

}  // namespace wl::nn
