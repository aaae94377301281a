// Lets every block of a kernel read a counter, such as a step count, which the same kernel then advances.
//
// A block takes a ticket as soon as it has the value, and the block with the last ticket writes the new one.
// Nothing else passes between the blocks, so unlike is_last_block this needs no fence and does not wait for
// their work.
#pragma once

#include <warpline/collectives.cuh>

namespace wl::nn {

struct ReadTickets {
  uint32_t* tickets;
  unsigned blocks;

  // Call from one thread of each block, after a barrier that follows the use of the value, such as a store of
  // it to shared memory.
  WL_DEVICE uint32_t take() const { return blocks == 1 ? 0 : take_relaxed_ticket(tickets, blocks); }

  // Apart from take(), so that the thread can do its work while the ticket is on its way.
  WL_DEVICE bool is_last(uint32_t ticket) const { return ticket == blocks - 1; }
};

}  // namespace wl::nn
