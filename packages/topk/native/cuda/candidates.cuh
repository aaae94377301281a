// A block's running selection from a sequence of any length. Keys that reach the limit join a list in shared
// memory. Whenever the list is full, it shrinks to its best k, and the k-th sets a stricter limit.
#pragma once

#include "block_select.cuh"

namespace wl {

// A sequence is read in pieces, whose marks fill one byte of a bitmap.
inline constexpr int kPieceLength = 8;

struct Piece {
  uint32_t keys[kPieceLength];
  ItemMask valid;
};

// The list holds sort keys in column order. The sequence must be in that order too. It has these members:
//   length                 its number of positions, some of which may be padding;
//   read(start, end, f)    calls f(position, piece) for the pieces from `start` to `end`, spread over the
//   block; sort_key(position)     for a position that is not padding; may_reach(key, start)  is false if no
//   key from that position on reaches `key`.
template <int threads>
struct Candidates {
  using Tile = KeyTile<threads, kPieceLength>;
  static constexpr int kCapacity = Tile::kLength, kMarksPerThread = 64, kRound = threads * kMarksPerThread;

  uint64_t* list;
  int k;
  uint32_t limit;  // worse keys cannot win
  int count = 0;
  int round = kRound;  // how many positions to mark at once

  // Goes through the sequence from `start` on. The list then holds the best k, among at most `most` keys.
  template <class Sequence>
  WL_DEVICE void select(const Sequence& sequence, int start, int most) {
    bool looked_ahead = false;
    WL_NO_UNROLL
    while (start < sequence.length || count > most) {
      if (start < sequence.length) {
        const int end = smaller((start & -kPieceLength) + round, sequence.length);
        start = append(sequence, start, end);
        if (start == end) continue;
      }
      shrink();
      if (start == sequence.length || !sequence.may_reach(limit, start)) break;
      if (looked_ahead || sequence.length - start < 4 * kCapacity) continue;
      // Rising scores would fill the list again and again.
      limit = smaller(limit, bound_from(sequence, start, k));
      looked_ahead = true;
    }
  }

  // A key that k keys from `start` on reach: about the k-th best of the threads' elementwise best pieces.
  template <class Sequence>
  static WL_DEVICE uint32_t bound_from(const Sequence& sequence, int start, int k) {
    Tile best;
    best.valid = Tile::kAllItems;
    WL_UNROLL
    for (uint32_t& key : best.keys) key = kWorstKey;
    sequence.read(start & -kPieceLength, sequence.length, [&](int, const Piece& piece) {
      WL_UNROLL
      for (int item = 0; item < kPieceLength; ++item)
        best.keys[item] = smaller(best.keys[item], piece.keys[item]);
    });
    return find_threshold(best, kCapacity, k, k / 8).key;
  }

  // Appends `added` positions, given a function from their number to each. It ends with a barrier.
  template <class Sequence, class PositionOf>
  WL_DEVICE void gather(const Sequence& sequence, int added, const PositionOf& position_of) {
    constexpr int kInFlight = 4;
    WL_NO_UNROLL
    for (int first = threadIdx.x; first < added; first += kInFlight * threads) {
      uint64_t entries[kInFlight];
      WL_UNROLL
      for (int own = 0; own < kInFlight; ++own) {
        entries[own] =
            sequence.sort_key(position_of(first + own * threads < added ? first + own * threads : first));
      }
      WL_UNROLL
      for (int own = 0; own < kInFlight; ++own) {
        if (first + own * threads < added) list[count + first + own * threads] = entries[own];
      }
    }
    count += added;
    __syncthreads();
  }

 private:
  // Appends the keys from `start` to `end` that reach the limit. Returns the first that did not fit, or
  // `end`. They are marked in a bitmap first, so that a single scan puts a whole round in order.
  template <class Sequence>
  WL_DEVICE int append(const Sequence& sequence, int start, int end) {
    __shared__ uint64_t bitmap[threads];
    __shared__ int first_left_out;
    const int base = start & -kPieceLength;
    sequence.read(base, end, [&](int position, const Piece& piece) {
      ItemMask marks = 0;
      WL_UNROLL
      for (int item = 0; item < kPieceLength; ++item) {
        if (piece.keys[item] <= limit) marks |= 1u << item;
      }
      reinterpret_cast<uint8_t*>(bitmap)[static_cast<unsigned>(position - base) / kPieceLength] =
          marks & piece.valid;
    });
    __syncthreads();
    const int first = base + threadIdx.x * kMarksPerThread;
    uint64_t marks = first < end ? bitmap[threadIdx.x] & UINT64_MAX << larger(start - first, 0) : 0;
    if (first < end && end - first < kMarksPerThread) marks &= (uint64_t{1} << (end - first)) - 1;
    const int room = kCapacity - count;
    int total, place = Tile::exclusive_sum(__popcll(marks), total);
    WL_NO_UNROLL
    for (; marks != 0 && place <= room; marks &= marks - 1, ++place) {
      const int position = first + __ffsll(marks) - 1;
      if (place < room) list[count + place] = position;
      if (place == room) first_left_out = position;
    }
    __syncthreads();
    gather(sequence, smaller(total, room), [&](int place) { return static_cast<int>(list[count + place]); });
    return total > room ? first_left_out : end;
  }

  WL_DEVICE void shrink() {
    Tile tile;
    uint32_t columns[kPieceLength];
    tile.valid = Tile::items_before(count);
    WL_UNROLL
    for (int item = 0; item < kPieceLength; ++item) {
      const uint64_t entry = tile.valid & 1u << item ? list[Tile::position_of(item)] : UINT64_MAX;
      tile.keys[item] = entry >> 32;
      columns[item] = static_cast<uint32_t>(entry);
    }
    const Threshold threshold = find_threshold(tile, count, k);
    count = Tile::enumerate(tile.winners_of(threshold), [&](int item, int place) {
      list[place] = sort_key_of(tile.keys[item], columns[item]);
    });
    // Later keys lose their ties.
    limit = smaller(limit, threshold.key - 1);
    __syncthreads();
  }
};

}  // namespace wl
