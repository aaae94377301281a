// Makes packed copies of f32 matrices, several in one launch.
#pragma once

#include <warpline/divisor.h>

#include <warpline/launch.cuh>

#include "packed_matrix.cuh"

namespace wl::nn {

struct PackJob {
  PlainMatrix source;
  PackedMatrix target;
  int64_t rows;
  int cols;
  Divisor patches_across;
  unsigned first_block;
  bool transposed;
};

struct PackJobs {
  static constexpr int kCapacity = 12;

  PackJob items[kCapacity];
  int count;
};

// Each warp takes one patch.
inline constexpr int kPackWarps = 8;

template <class T>
WL_DEVICE void pack_kernel(const PreviousKernel& previous, const PackJobs& jobs) {
  int index = 0;
  WL_NO_UNROLL
  while (index + 1 < jobs.count && blockIdx.x >= jobs.items[index + 1].first_block) ++index;
  const PackJob& job = jobs.items[index];
  const unsigned number = (blockIdx.x - job.first_block) * kPackWarps + warp_index();
  const int64_t top = int64_t{job.patches_across.divide(number)} * Patch::kRows;
  const Patch patch(top, job.patches_across.remainder(number) * Patch::kCols, job.rows, job.cols);
  previous.wait(job);
  const bool is_shared = job.target.member_stride == 0;
  if ((top & -kPackedAlignment) >= job.rows || (is_shared && blockIdx.y > 0)) return;
  PatchValues values;
  patch.load(job.source, values);
  if (job.transposed) {
    patch.pack<T, true>(job.target, values);
  } else {
    patch.pack<T, false>(job.target, values);
  }
}

template <class T>
class PackLauncher {
 public:
  PackLauncher(const Stream& stream, int members) : stream_(stream), members_(members) {}

  void add(const PlainMatrix& source, const PackedMatrix& target, int64_t rows, int64_t cols,
           bool transposed) {
    const int64_t across = ceil_div(cols, Patch::kCols);
    const int64_t patches = ceil_div(rows, kPackedAlignment) * (kPackedAlignment / Patch::kRows) * across;
    require(patches <= INT32_MAX - kPackWarps, "too large for one launch");
    if (jobs_.count == PackJobs::kCapacity) flush();
    jobs_.items[jobs_.count++] = {
        source,    target, rows, static_cast<int>(cols), Divisor::of(across), static_cast<unsigned>(blocks_),
        transposed};
    blocks_ += ceil_div(patches, kPackWarps);
  }

  // Launches the jobs that have been added since the last call.
  void flush() {
    launch<pack_kernel<T>, kPackWarps * kWarp>(stream_, {blocks_, members_}, PreviousKernel{}, jobs_);
    jobs_.count = 0;
    blocks_ = 0;
  }

 private:
  const Stream& stream_;
  const int members_;
  PackJobs jobs_{};
  int64_t blocks_ = 0;
};

}  // namespace wl::nn
