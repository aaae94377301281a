// Holds and converts the pieces (see fields.h) that a GPU thread copies at once.
#pragma once

#include "fields.h"

namespace replay {

// A lane takes its pieces in groups, and skips the groups that its task does not need.
inline constexpr int kLaneWords = 20, kPiecesInGroup = 4;

// The most that a lane takes. Only the common kinds of piece are worth the code for many groups.
WL_HD constexpr int most_pieces(int ring_bytes, int tensor_bytes) {
  if (ring_bytes == tensor_bytes && (ring_bytes == 1 || ring_bytes == 4)) return kLaneWords;
  return tensor_bytes == 16 ? kPiecesInGroup : 2 * kPiecesInGroup;
}

template <class T, int count>
struct alignas(sizeof(T) * count) Elements {
  T values[count];
};

using FourWords = Elements<uint32_t, 4>;

// Registers for pieces of any width. A piece of less than a word takes a whole one.
struct LanePieces {
  uint32_t words[kLaneWords];

  template <class Piece>
  WL_DEVICE Piece get(int item) const {
    if constexpr (sizeof(Piece) <= 4) {
      return static_cast<Piece>(words[item]);
    } else {
      Piece piece;
      WL_UNROLL
      for (size_t word = 0; word < sizeof(Piece) / 4; ++word)
        piece.values[word] = words[item * sizeof(Piece) / 4 + word];
      return piece;
    }
  }

  template <class Piece>
  WL_DEVICE void set(int item, const Piece& piece) {
    if constexpr (sizeof(Piece) <= 4) {
      words[item] = piece;
    } else {
      WL_UNROLL
      for (size_t word = 0; word < sizeof(Piece) / 4; ++word)
        words[item * sizeof(Piece) / 4 + word] = piece.values[word];
    }
  }
};

using TwoWords = Elements<uint32_t, 2>;

// Calls visit(Piece{}) with a type of that size.
template <class Visit>
WL_DEVICE void with_width(int bytes, const Visit& visit) {
  if (bytes == 16) return visit(FourWords{});
  if (bytes == 4) return visit(uint32_t{});
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 8) return visit(TwoWords{});
  visit(uint16_t{});
}

template <class Piece>
WL_DEVICE bool differ(const Piece& a, const Piece& b) {
  if constexpr (sizeof(Piece) <= 4) {
    return a != b;
  } else {
    uint32_t bits = 0;
    WL_UNROLL
    for (size_t word = 0; word < sizeof(Piece) / 4; ++word) bits |= a.values[word] ^ b.values[word];
    return bits != 0;
  }
}

// A piece that is converted has one element or four.
struct Converter {
  Conversion conversion;
  float scale;

  WL_DEVICE uint32_t widen(uint8_t byte) const { return wl::bit_cast<uint32_t>(byte * scale); }

  WL_DEVICE uint32_t widen(uint16_t half) const {
    return wl::bit_cast<uint32_t>(conversion == Conversion::bf16 ? wl::widen(wl::bf16{half})
                                                                 : wl::widen(wl::f16{half}));
  }

  WL_DEVICE FourWords widen(uint32_t bytes) const {
    // As the last bits of 2^23, a byte needs no conversion instruction, which is slow.
    const auto at = [&](int index) {
      const float shifted =
          wl::bit_cast<float>(__byte_perm(bytes, wl::bit_cast<uint32_t>(0x1p23f), 0x7650 + index));
      return wl::bit_cast<uint32_t>((shifted - 0x1p23f) * scale);
    };
    return {at(0), at(1), at(2), at(3)};
  }

  WL_DEVICE FourWords widen(const TwoWords& halves) const {
    const auto at = [&](int index) {
      return widen(static_cast<uint16_t>(halves.values[index / 2] >> index % 2 * 16));
    };
    return {at(0), at(1), at(2), at(3)};
  }

  WL_DEVICE uint16_t narrow(uint32_t bits, bool& overflowed) const {
    const float value = wl::bit_cast<float>(bits);
    return conversion == Conversion::bf16 ? replay::narrow<wl::bf16>(value, overflowed).bits
                                          : replay::narrow<wl::f16>(value, overflowed).bits;
  }

  WL_DEVICE TwoWords narrow(const FourWords& floats, bool& overflowed) const {
    const auto at = [&](int index) -> uint32_t { return narrow(floats.values[index], overflowed); };
    return {at(0) | at(1) << 16, at(2) | at(3) << 16};
  }
};

}  // namespace replay
