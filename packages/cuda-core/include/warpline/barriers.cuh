// Barriers for kernels whose warps or blocks have different jobs.
#pragma once

#include "collectives.cuh"

namespace wl::ptx {

// Sends values between the blocks of a cluster without a memory fence, which would cost as much as a launch.
// It lives in the receiver's shared memory, counts the bytes that have arrived, and is used once. Only for
// where wl::has_clusters says so.
struct Mbarrier {
  // One whole warp of the receiving block calls this, before publish_mbarriers(). At most 2^20 - 1 bytes.
  WL_DEVICE void expect(uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
    const bool is_first = lane_index() == 0;
    if (is_first) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address_of(this)) : "memory");
    // The warp as a whole initialises the barrier, which racecheck counts as a write by every lane.
    __syncwarp();
    if (!is_first) return;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_of(this)), "r"(bytes)
                 : "memory");
#endif
  }

  // Stores two floats at the aligned shared address in block `rank`, and counts them at that block's barrier.
  WL_DEVICE void send(float* shared, float first, float second, unsigned rank) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{.reg .u32 target, barrier;\n\t"
        "mapa.shared::cluster.u32 target, %0, %2;\n\t"
        "mapa.shared::cluster.u32 barrier, %1, %2;\n\t"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [target], {%3, %4}, [barrier];}" ::
            "r"(address_of(shared)),
        "r"(address_of(this)), "r"(rank), "f"(first), "f"(second)
        : "memory");
#else
    __trap();
#endif
  }

  // Waits for all the bytes. Every thread of the cluster must call this, or else end without sending more.
  WL_DEVICE void wait() {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{.reg .pred done;\n\t"
        "again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], 0;\n\t"
        "@!done bra again;}" ::"r"(address_of(this))
        : "memory");
#endif
  }

  uint64_t state;

 private:
  static WL_DEVICE uint32_t address_of(const void* shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  }
};

// Every thread of the cluster calls this before the first send().
WL_DEVICE void publish_mbarriers() {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "fence.mbarrier_init.release.cluster;\n\tbarrier.cluster.arrive.relaxed;\n\tbarrier.cluster.wait;" ::
          : "memory");
#endif
}

// A barrier for this many threads of a block, in whole warps. Unlike __syncthreads(), the warps may reach it
// at different places in the code, and others may have ended. It works on every card.
WL_DEVICE void sync_threads(int threads) {
  asm volatile("barrier.sync 1, %0;" ::"r"(threads) : "memory");
}

}  // namespace wl::ptx
