// Loads, converts and stores the few units (see fields.h) that a GPU thread holds at once.
#pragma once

#include "fields.h"

namespace replay {

inline constexpr int kUnitsPerLane = 4;

// A unit of up to 16 bytes. The rest is zeros.
struct alignas(16) Unit {
  uint32_t words[4];
};

using LaneUnits = Unit[kUnitsPerLane];

// Calls visit(T{}) with a type of that size.
template <bool is_spread, class Visit>
WL_DEVICE void with_width(int bytes, const Visit& visit) {
  if constexpr (!is_spread) {
    if (bytes == 16) return visit(Unit{});
  }
  if (bytes == 4) return visit(uint32_t{});
  if (bytes == 1) return visit(uint8_t{});
  if constexpr (!is_spread) {
    if (bytes == 8) return visit(uint64_t{});
  }
  visit(uint16_t{});
}

// Where a lane's units are. Addresses are computed even where they are not used, which needs no branch.
struct LaneAddresses {
  uint8_t* of[kUnitsPerLane];
  bool is_used[kUnitsPerLane];
  int bytes;        // of a piece
  uint32_t spread;  // from one piece of a unit to the next, in pieces; 0 if a unit is one piece
  bool has_fourth_piece[kUnitsPerLane];

  // Calls visit(item, piece, address, is_used) for each piece.
  template <class Visit>
  WL_DEVICE void for_each_piece(const Visit& visit) const {
    if (spread == 0) {
      return with_width<false>(bytes, [&]<class T>(T) {
        WL_UNROLL
        for (int item = 0; item < kUnitsPerLane; ++item)
          visit(item, 0, reinterpret_cast<T*>(of[item]), is_used[item]);
      });
    }
    with_width<true>(bytes, [&]<class T>(T) {
      WL_UNROLL
      for (int item = 0; item < kUnitsPerLane; ++item) {
        WL_UNROLL
        for (int piece = 0; piece < 4; ++piece) {
          visit(item, piece, reinterpret_cast<T*>(of[item]) + piece * spread,
                is_used[item] & (piece < 3 || has_fourth_piece[item]));
        }
      }
    });
  }
};

// Pieces that are not used become zeros. A unit's pieces are packed, as if they had been neighbours.
WL_DEVICE void load_units(LaneUnits& units, const LaneAddresses& addresses) {
  WL_UNROLL
  for (Unit& unit : units) unit = {};
  addresses.for_each_piece([&]<class T>(int item, int piece, const T* address, bool is_used) {
    T value{};
    if (is_used) value = *address;
    if constexpr (sizeof(T) == 16) {
      units[item] = value;
    } else if constexpr (sizeof(T) == 8) {
      units[item] = {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32)};
    } else {
      units[item].words[piece * sizeof(T) / 4] |= uint32_t{value} << piece * sizeof(T) % 4 * 8;
    }
  });
}

WL_DEVICE void store_units(const LaneUnits& units, const LaneAddresses& addresses) {
  addresses.for_each_piece([&]<class T>(int item, int piece, T* address, bool is_used) {
    T value;
    if constexpr (sizeof(T) == 16) {
      value = units[item];
    } else if constexpr (sizeof(T) == 8) {
      value = uint64_t{units[item].words[1]} << 32 | units[item].words[0];
    } else {
      value = static_cast<T>(units[item].words[piece * sizeof(T) / 4] >> piece * sizeof(T) % 4 * 8);
    }
    if (is_used) *address = value;
  });
}

// Turns stored elements into floats. element(unit, i) gives float i.
template <class Element>
WL_DEVICE void widen_units(LaneUnits& units, const Element& element) {
  WL_UNROLL
  for (Unit& unit : units) {
    const Unit stored = unit;
    WL_UNROLL
    for (int index = 0; index < 4; ++index)
      unit.words[index] = wl::bit_cast<uint32_t>(element(stored, index));
  }
}

template <class Half>
WL_DEVICE void widen_halves(LaneUnits& units) {
  widen_units(units, [](const Unit& unit, int index) {
    return wl::widen(Half{static_cast<uint16_t>(unit.words[index / 2] >> index % 2 * 16)});
  });
}

// Returns a bit for each unit in which a value overflowed.
template <class Half>
WL_DEVICE unsigned narrow_units(LaneUnits& units) {
  unsigned overflows = 0;
  WL_UNROLL
  for (int item = 0; item < kUnitsPerLane; ++item) {
    Unit narrowed = {};
    bool overflowed = false;
    WL_UNROLL
    for (int index = 0; index < 4; ++index) {
      const uint32_t bits = narrow<Half>(wl::bit_cast<float>(units[item].words[index]), overflowed).bits;
      narrowed.words[index / 2] |= bits << index % 2 * 16;
    }
    units[item] = narrowed;
    overflows |= overflowed << item;
  }
  return overflows;
}

}  // namespace replay
