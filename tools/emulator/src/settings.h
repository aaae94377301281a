// The environment variables, read once when the addon loads.
#pragma once

#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace emulator {

enum class Order { forward, reverse, shuffle };

inline uint64_t number_setting(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  return text ? std::strtoull(text, nullptr, 10) : fallback;
}

inline Order order_setting() {
  const char* text = std::getenv("WARPLINE_EMULATOR_ORDER");
  const std::string_view name = text ? text : "forward";
  if (name == "forward") return Order::forward;
  if (name == "reverse") return Order::reverse;
  if (name == "shuffle") return Order::shuffle;
  std::fprintf(stderr, "WARPLINE_EMULATOR_ORDER must be forward, reverse or shuffle, got '%s'\n", text);
  std::abort();
}

inline const struct Settings {
  Order order = order_setting();
  uint64_t seed = number_setting("WARPLINE_EMULATOR_SEED", 1);
  uint64_t multiprocessors = number_setting("WARPLINE_EMULATOR_SMS", 4);
  uint64_t cluster_blocks = number_setting("WARPLINE_EMULATOR_CLUSTER_BLOCKS", 16);
  uint64_t memory_bytes = number_setting("WARPLINE_EMULATOR_MEMORY_MB", 4096) << 20;
  uint64_t crash_at = number_setting("WARPLINE_EMULATOR_CRASH_AT", 0);
} settings;

/** Picks among things that are all free to run next, in the order that the settings ask for. */
class OrderPolicy {
 public:
  size_t index_below(size_t count) {
    if (settings.order == Order::forward) return 0;
    if (settings.order == Order::reverse) return count - 1;
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return (state_ >> 32) % count;
  }

  int bit_of(uint32_t bits) {
    if (settings.order == Order::forward) return std::countr_zero(bits);
    if (settings.order == Order::reverse) return 31 - std::countl_zero(bits);
    const int start = static_cast<int>(index_below(32));
    return (start + std::countr_zero(std::rotr(bits, start))) % 32;
  }

 private:
  uint64_t state_ = settings.seed;
};

/** The byte that fills memory nobody has written: a NaN in every float type, and -1 as an index. */
inline constexpr int kPoison = 0xff;

}  // namespace emulator
