// The scheduler's side of the built-ins; see include/emulator/scheduler.h.
#pragma once

#include "grid.h"

namespace emulator {

inline Warp& current_warp() {
  return running.block->warps[running.thread->id / 32];
}

unsigned lane_id() {
  return running.thread->id % 32;
}

void warp_barrier(unsigned mask, Resolver resolve, void* operands, SourceLocation location) {
  Thread& thread = *running.thread;
  const unsigned lane = lane_id();
  if (!(mask >> lane & 1))
    fail("lane %u is not in its own mask %08x at %s:%d", lane, mask, location.file, location.line);
  thread.location = location;
  thread.mask = mask;
  thread.resolve = resolve;
  current_warp().operands[lane] = operands;
  current_warp().at_warp |= 1u << lane;
  try_release_warp(*running.block, thread.id / 32, lane);
  suspend();
}

void resolve_nothing(unsigned, void* const*) {}

void resolve_shuffle(unsigned lanes, void* const* operands) {
  each_lane(lanes, operands, [&](int, Exchange& lane) {
    const bool present = lanes >> lane.source & 1;
    lane.result = present ? static_cast<Exchange*>(operands[lane.source])->value : kUndefined;
  });
}

void resolve_ballot(unsigned lanes, void* const* operands) {
  unsigned votes = 0;
  each_lane(lanes, operands, [&](int id, Exchange& lane) { votes |= unsigned{lane.value != 0} << id; });
  each_lane(lanes, operands, [&](int, Exchange& lane) { lane.result = votes; });
}

void resolve_match(unsigned lanes, void* const* operands) {
  each_lane(lanes, operands, [&](int, Exchange& lane) {
    each_lane(lanes, operands,
              [&](int id, Exchange& other) { lane.result |= unsigned{lane.value == other.value} << id; });
  });
}

// Each word of an operand holds `values` neighbours along k, which `value` takes out.
template <int values, class Value>
void resolve_mma(unsigned lanes, void* const* operands, const Value& value) {
  if (lanes != ~0u) fail("a tensor core product needs the whole warp, but has lanes %08x", lanes);
  float a[16][8 * values], b[8 * values][8];
  each_lane<Fragments>(lanes, operands, [&](int lane, const Fragments& held) {
    const int g = lane / 4, t = lane % 4;
    for (int part = 0; part < values; ++part) {
      for (int i = 0; i < 4; ++i) a[g + i % 2 * 8][(t + i / 2 * 4) * values + part] = value(held.a[i], part);
      for (int i = 0; i < 2; ++i) b[(t + i * 4) * values + part][g] = value(held.b[i], part);
    }
  });
  float product[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 8 * values; ++k) {
      for (int col = 0; col < 8; ++col) product[row][col] += a[row][k] * b[k][col];
    }
  }
  each_lane<Fragments>(lanes, operands, [&](int lane, const Fragments& held) {
    for (int i = 0; i < 4; ++i) held.c[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  });
}

void resolve_mma_tf32(unsigned lanes, void* const* operands) {
  resolve_mma<1>(lanes, operands, [](uint32_t word, int) { return __uint_as_float(word & kTf32Bits); });
}

void resolve_mma_bf16(unsigned lanes, void* const* operands) {
  resolve_mma<2>(lanes, operands,
                 [](uint32_t word, int part) { return __uint_as_float(word >> 16 * part << 16); });
}

void resolve_matrix_load(unsigned lanes, void* const* operands) {
  if (lanes != ~0u) fail("ldmatrix needs the whole warp, but has lanes %08x", lanes);
  const uint16_t* rows[32];
  each_lane<MatrixLoad>(lanes, operands, [&](int lane, const MatrixLoad& load) {
    if (reinterpret_cast<uintptr_t>(load.row) % 16) fail("a row of ldmatrix is not aligned to 16 bytes");
    rows[lane] = load.row;
  });
  each_lane<MatrixLoad>(lanes, operands, [&](int lane, const MatrixLoad& load) {
    const int g = lane / 4, t = lane % 4;
    for (int i = 0; i < 4; ++i) {
      const auto at = [&](int k) -> uint32_t {
        return load.transposed ? rows[8 * i + k][g] : rows[8 * i + g][k];
      };
      load.words[i] = at(2 * t) | at(2 * t + 1) << 16;
    }
  });
}

BarrierCount block_barrier(bool vote, SourceLocation location) {
  Block& block = *running.block;
  const SourceLocation& others = block.barrier;
  if (block.arrived.threads > 0 &&
      (location.line != others.line ||
       (location.file != others.file && std::strcmp(location.file, others.file) != 0))) {
    fail("divergent barrier: this thread is at %s:%d, others are at %s:%d", location.file, location.line,
         others.file, others.line);
  }
  block.barrier = running.thread->location = location;
  block.arrived.threads += 1;
  block.arrived.votes += vote;
  current_warp().at_block |= 1u << lane_id();
  try_release_block(block);
  suspend();
  return block.released;
}

void* dynamic_shared() {
  return running.block->dynamic_shared;
}

unsigned cluster_rank() {
  return running.block->rank;
}

unsigned cluster_size() {
  return static_cast<unsigned>(volume(running.launch->cluster));
}

void cluster_arrive() {
  if (running.thread->cluster_arrivals > cluster_phase)
    fail("two arrivals at a cluster barrier without a wait");
  running.thread->cluster_arrivals = cluster_phase + 1;
  running.block->cluster_arrived += 1;
}

void cluster_wait(SourceLocation location) {
  if (running.thread->cluster_arrivals <= cluster_phase) return;
  running.thread->location = location;
  current_warp().at_cluster |= 1u << lane_id();
  suspend();
}

void* cluster_map(const void* shared, unsigned rank) {
  if (rank >= cluster_size()) fail("rank %u is outside a cluster of %u blocks", rank, cluster_size());
  const Block& mine = *running.block;
  const Block& other = block_runners[rank]->block;
  if (other.live == 0)
    fail("shared memory of rank %u, which has ended: a last cluster barrier is missing", rank);
  const auto distance = [shared](const char* base) { return uintptr_t(shared) - uintptr_t(base); };
  if (distance(mine.dynamic_shared) <= running.launch->shared_bytes) {
    return other.dynamic_shared + distance(mine.dynamic_shared);
  }
  return reinterpret_cast<void*>(uintptr_t(other.static_shared) + distance(mine.static_shared));
}

void async_copy(void* shared, const void* global, size_t bytes, size_t read) {
  if ((uintptr_t(shared) | uintptr_t(global)) % bytes != 0) {
    fail("misaligned asynchronous copy of %zu bytes from %p to %p", bytes, global, shared);
  }
  std::memset(shared, kPoison, bytes);
  running.thread->copies.push_back({shared, global, bytes, read, running.thread->copy_groups});
}

void async_commit() {
  running.thread->copy_groups += 1;
}

void async_wait(unsigned pending_groups) {
  std::erase_if(running.thread->copies, [&](const AsyncCopy& copy) {
    if (running.thread->copy_groups - copy.group <= pending_groups) return false;
    std::memset(copy.to, 0, copy.bytes);
    if (copy.read > 0) std::memcpy(copy.to, copy.from, copy.read);
    return true;
  });
}

void note_dependency_wait() {
  running.waited_for_dependency = true;
}

}  // namespace emulator
