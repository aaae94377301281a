// The instructions of Hopper's asynchronous matrix pipeline: barriers in shared memory, bulk copies and
// wgmma. Only sm_90a has them all, so only code under WL_WGMMA_PASS may call them.
#pragma once

#include <warpline/config.h>

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define WL_WGMMA_PASS 1

namespace wl::ptx {

WL_DEVICE uint32_t shared_address(const void* shared) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
}

// True in one lane of the warp. The compiler knows that it is only one, and so needs no loop around a bulk
// copy.
WL_DEVICE bool is_elected() {
  uint32_t elected;
  asm volatile("{\n.reg .pred one;\nelect.sync _|one, 0xffffffff;\nselp.u32 %0, 1, 0, one;\n}"
               : "=r"(elected));
  return elected;
}

// An mbarrier. A phase ends when all its arrivals, and all the bytes that they announced, have come.
class Barrier {
 public:
  // A block-wide barrier must follow.
  WL_DEVICE void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  WL_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  WL_DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  // Waits for the end of the latest even or odd phase. Before phase 0, an odd phase counts as ended.
  WL_DEVICE void wait(int parity) {
    asm volatile(
        "{\n.reg .pred ended;\nagain:\n"
        "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra again;\n}" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }

 private:
  uint64_t state_;
};

// Starts a copy of a multiple of 16 aligned bytes, which the barrier counts as they come.
WL_DEVICE void copy_bulk(void* shared, const void* global, int bytes, Barrier* barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(shared)),
      "l"(global), "r"(bytes), "r"(shared_address(barrier))
      : "memory");
}

// Describes an operand in shared memory that consists of core matrices, each 8 rows of 16 bytes in one piece.
// The strides are the bytes between neighbouring core matrices along k, and along the other axis.
WL_DEVICE uint64_t matrix_descriptor(const void* shared, int k_stride, int other_stride) {
  return uint64_t(other_stride >> 4) << 32 | (k_stride >> 4 << 16 | (shared_address(shared) & 0x3ffff) >> 4);
}

WL_DEVICE void prefetch_l1(const void* global) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(global));
}

#define WL_4(sums) "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#define WL_32(sums)                                                                                        \
  WL_4(sums[0]), WL_4(sums[1]), WL_4(sums[2]), WL_4(sums[3]), WL_4(sums[4]), WL_4(sums[5]), WL_4(sums[6]), \
      WL_4(sums[7])
#define WL_LOW                                                                                     \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25," \
  "%26,%27,%28,%29,%30,%31"
#define WL_HIGH                                                                                      \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55," \
  "%56,%57,%58,%59,%60,%61,%62,%63"
// The inputs are numbered after the sums, so each width has its own text for them.
#define WL_WGMMA(types, narrow_inputs, wide_inputs, ...)                                                \
  if constexpr (cols == 64) {                                                                           \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64" types " {" WL_LOW "}, " narrow_inputs            \
                 : WL_32(sums[0])                                                                       \
                 : __VA_ARGS__);                                                                        \
  } else {                                                                                              \
    asm volatile("wgmma.mma_async.sync.aligned.m64n128" types " {" WL_LOW "," WL_HIGH "}, " wide_inputs \
                 : WL_32(sums[0]), WL_32(sums[1])                                                       \
                 : __VA_ARGS__);                                                                        \
  }

// A warpgroup's products, with 64 rows and 64 or 128 columns. Each warp has 16 rows, as results of mma_tf32
// side by side. A group of products lies between begin() and commit(), and has ended after await().
template <int cols>
struct Wgmma {
  using Sums = float[2][8][4];

  // Each of these starts sums += a × b over 32 bytes of k. The 16 bytes of a core matrix's row run along k,
  // unless `a` is transposed, which TF32 does not allow.
  template <bool transposed>
  WL_DEVICE static void bf16(Sums& sums, uint64_t a, uint64_t b) {
    WL_WGMMA("k16.f32.bf16.bf16", "%32, %33, 1, 1, 1, %34, 0;", "%64, %65, 1, 1, 1, %66, 0;", "l"(a), "l"(b),
             "n"(int{transposed}));
  }

  WL_DEVICE static void tf32(Sums& sums, uint64_t a, uint64_t b) {
    WL_WGMMA("k8.f32.tf32.tf32", "%32, %33, 1, 1, 1;", "%64, %65, 1, 1, 1;", "l"(a), "l"(b));
  }

  // Each warp holds its rows of `a` as for mma_tf32, and must not change them until the product has ended.
  WL_DEVICE static void tf32(Sums& sums, const uint32_t (&a)[4], uint64_t b) {
    WL_WGMMA("k8.f32.tf32.tf32", "{%32,%33,%34,%35}, %36, 1, 1, 1;", "{%64,%65,%66,%67}, %68, 1, 1, 1;",
             "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
  }

  WL_DEVICE static void begin(Sums& sums) {
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }

  WL_DEVICE static void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

  // Waits until at most `pending` groups are unfinished.
  template <int pending = 0>
  WL_DEVICE static void await(Sums& sums) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
    pin(sums);
  }

 private:
  // Keeps the compiler from moving uses of the sums across this point.
  WL_DEVICE static void pin(Sums& sums) {
    WL_UNROLL
    for (int half = 0; half < cols / 64; ++half) asm volatile("" : WL_32(sums[half])::"memory");
  }
};

#undef WL_4
#undef WL_32
#undef WL_LOW
#undef WL_HIGH
#undef WL_WGMMA

}  // namespace wl::ptx
#endif
