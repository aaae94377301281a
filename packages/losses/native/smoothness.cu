// Smoothness on its own, over a contiguous time-major input. Each thread scans four neighbouring elements
// through a segment of time with 16-byte loads, so each input is read, and goes through the sigmoid, about
// once.
#include <warpline/parallel.h>

#include "smoothness.h"

#ifdef WL_CUDA_SOURCE
#include <warpline/partial_results.cuh>

namespace wl::losses {
namespace {

constexpr int kScanThreads = 256;
constexpr int kWarps = kScanThreads / kWarp;
constexpr int kVectorWidth = 4;
constexpr int kStepsInFlight = 4;
constexpr int kBlocksPerProcessor = 8;
constexpr int kMaxColumns = 32;

struct alignas(16) Float4 {
  float values[kVectorWidth];
};

struct TimeScan {
  const Float4* input;
  Float4* gradient;
  int64_t step_vectors, steps, segment_steps;  // the last is the steps per thread
  int cols;
  bool accumulate;
  float inverse_count;
  Scalar<float> weight;
  float* loss;
  Smoothness smoothness;
  PartialResults partials;
};

// Adds the squared changes of each of the four elements to `sums`.
WL_DEVICE void scan_segment(const TimeScan& scan, int64_t vector, const float (&scales)[kVectorWidth],
                            float (&sums)[kVectorWidth]) {
  const int64_t begin = blockIdx.y * scan.segment_steps,
                end = smaller(begin + scan.segment_steps, scan.steps);
  const Float4* input = scan.input + vector;
  const Float4 before = input[larger<int64_t>(begin - 1, 0) * scan.step_vectors],
               start = input[begin * scan.step_vectors];
  Probability here[kVectorWidth];
  float change[kVectorWidth];
  WL_NO_UNROLL
  for (int64_t first = begin; first < end; first += kStepsInFlight) {
    Float4 after[kStepsInFlight], gradients[kStepsInFlight] = {};
    WL_UNROLL
    for (int item = 0; item < kStepsInFlight && first + item < end; ++item) {
      after[item] = input[smaller(first + item + 1, scan.steps - 1) * scan.step_vectors];
      if (scan.accumulate) gradients[item] = scan.gradient[(first + item) * scan.step_vectors + vector];
    }
    WL_UNROLL
    for (int element = 0; element < kVectorWidth && first == begin; ++element) {
      here[element] = Probability::of(start.values[element], scan.smoothness.from_logits);
      change[element] =
          here[element].value - Probability::of(before.values[element], scan.smoothness.from_logits).value;
    }
    WL_UNROLL
    for (int item = 0; item < kStepsInFlight && first + item < end; ++item) {
      WL_UNROLL
      for (int element = 0; element < kVectorWidth; ++element) {
        const Probability next = Probability::of(after[item].values[element], scan.smoothness.from_logits);
        const float next_change = next.value - here[element].value;
        sums[element] += change[element] * change[element];
        gradients[item].values[element] +=
            scales[element] * (change[element] - next_change) * here[element].derivative;
        here[element] = next;
        change[element] = next_change;
      }
      if (scan.gradient) scan.gradient[(first + item) * scan.step_vectors + vector] = gradients[item];
    }
  }
}

WL_DEVICE void post_column_sums(const TimeScan& scan, int first_col, const float (&own)[kVectorWidth]) {
  __shared__ Float4 thread_sums[kScanThreads];
  thread_sums[threadIdx.x] = {{own[0], own[1], own[2], own[3]}};
  __syncthreads();
  const int blocks = gridDim.x * gridDim.y, block = blockIdx.y * gridDim.x + blockIdx.x;
  WL_NO_UNROLL
  for (int offset = warp_index(); offset < scan.cols; offset += kWarps) {
    float sum = 0;
    WL_NO_UNROLL
    for (int at = offset + lane_index() * scan.cols; at < kScanThreads * kVectorWidth;
         at += kWarp * scan.cols) {
      sum += thread_sums[at / kVectorWidth].values[at % kVectorWidth];
    }
    sum = warp_reduce(sum);
    if (lane_index() == 0)
      scan.partials.post(int64_t{(first_col + offset) % scan.cols} * blocks + block, sum);
  }
}

WL_DEVICE void finish(const TimeScan& scan, float weight, float lambda_of_lane) {
  __shared__ float means[kMaxColumns];
  const int blocks = gridDim.x * gridDim.y;
  WL_NO_UNROLL
  for (int col = warp_index(); col < scan.cols; col += kWarps) {
    const float mean = scan.partials.take_sum(col * blocks, blocks) * scan.inverse_count;
    if (lane_index() == 0) means[col] = mean;
  }
  __syncthreads();
  if (warp_index() != 0) return;
  const bool has_column = lane_index() < scan.cols;
  if (has_column && scan.smoothness.raw) scan.smoothness.raw[lane_index()] = means[lane_index()];
  const float sum = warp_reduce(has_column ? lambda_of_lane * means[lane_index()] : 0);
  if (lane_index() == 0 && scan.loss) *scan.loss = weight * sum;
}

WL_DEVICE void scan_kernel(const TimeScan& scan) {
  const bool has_sums = scan.loss || scan.smoothness.raw;
  const uint32_t ticket =
      has_sums && threadIdx.x == 0 ? scan.partials.take_ticket() : PartialResults::kNoTicket;
  const int64_t vector = int64_t{blockIdx.x} * kScanThreads + threadIdx.x;
  const int first_col = blockIdx.x % scan.cols * (kScanThreads * kVectorWidth) % scan.cols;
  const float weight = scan.weight.value();
  const float lambda_of_lane = scan.smoothness.column_weight(smaller(lane_index(), scan.cols - 1));
  float scales[kVectorWidth], sums[kVectorWidth] = {};
  int col = (first_col + threadIdx.x * kVectorWidth) % scan.cols;
  WL_UNROLL
  for (int element = 0; element < kVectorWidth; ++element) {
    scales[element] = 2 * weight * scan.inverse_count * scan.smoothness.column_weight(col);
    col = col + 1 == scan.cols ? 0 : col + 1;
  }
  if (vector < scan.step_vectors) scan_segment(scan, vector, scales, sums);
  if (!has_sums) return;
  post_column_sums(scan, first_col, sums);
  if (scan.partials.is_collector(ticket)) finish(scan, weight, lambda_of_lane);
}

}  // namespace

bool try_smoothness_scan(const Stream& stream, const Samples& samples, const Smoothness& smoothness) {
  const Matrix<const float>& input = samples.input;
  const int64_t step_size = smoothness.step_rows * input.cols;
  if (!samples.is_flat() || input.size() == 0 || smoothness.sequence_rows != input.rows ||
      input.cols > kMaxColumns || step_size % kVectorWidth != 0 || !is_aligned(input.data, sizeof(Float4)) ||
      !is_aligned(samples.gradient.data, sizeof(Float4))) {
    return false;
  }
  const int64_t step_vectors = step_size / kVectorWidth, steps = input.size() / step_size;
  const int64_t blocks = ceil_div(step_vectors, kScanThreads);
  // Short segments cut the latency of a small input. Long ones save a large input from reading their ends
  // twice.
  const int64_t segments = ceil_div(int64_t{stream.processors()} * kBlocksPerProcessor, blocks);
  const int64_t segment_steps =
      larger<int64_t>(ceil_div(steps, segments), blocks * steps <= stream.processors() ? 1 : 2);
  const Grid grid{blocks, ceil_div(steps, segment_steps)};
  const int64_t partials = grid.blocks * grid.blocks_y * input.cols;
  const bool is_too_narrow = step_vectors < kWarp && grid.blocks_y > stream.processors();
  if (is_too_narrow || partials > Stream::scratch_capacity<uint32_t>()) return false;
  const TimeScan scan{reinterpret_cast<const Float4*>(input.data),
                      reinterpret_cast<Float4*>(samples.gradient.data),
                      step_vectors,
                      steps,
                      segment_steps,
                      static_cast<int>(input.cols),
                      samples.gradient && samples.accumulate,
                      inverse_of_count(samples.count),
                      samples.weight,
                      samples.loss.data,
                      smoothness,
                      PartialResults::in(stream, partials)};
  launch<scan_kernel, kScanThreads>(stream, grid, scan);
  return true;
}

}  // namespace wl::losses
#endif
