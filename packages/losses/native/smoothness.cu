// Smoothness on its own, over a contiguous time-major input. A thread walks four neighbouring elements
// through a stretch of time with 16-byte loads, so each input is read, and passes the sigmoid, about once.
#include <warpline/parallel.h>

#include "smoothness.h"

#ifdef WL_CUDA_SOURCE
#include <warpline/partial_results.cuh>

namespace wl::losses {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr int kLanes = 4;
constexpr int kStepsInFlight = 4;
constexpr int kBlocksPerProcessor = 8;
constexpr int kMostColumns = 32;

struct alignas(16) Lanes {
  float values[kLanes];
};

struct Walk {
  const Lanes* input;
  Lanes* gradient;
  int64_t step_lanes, steps, stretch;  // Lanes in a step; steps in all, and for one thread
  int cols;
  bool accumulate;
  float share;
  Scalar<float> weight;
  float* loss;
  Smoothness smoothness;
  PartialResults partials;
};

// Adds each lane's squared changes to `sums`.
WL_DEVICE void walk_stretch(const Walk& walk, int64_t place, const float (&scales)[kLanes],
                            float (&sums)[kLanes]) {
  const int64_t begin = blockIdx.y * walk.stretch, end = smaller(begin + walk.stretch, walk.steps);
  const Lanes* input = walk.input + place;
  const Lanes before = input[larger<int64_t>(begin - 1, 0) * walk.step_lanes],
              start = input[begin * walk.step_lanes];
  Probability here[kLanes];
  float change[kLanes];
  WL_NO_UNROLL
  for (int64_t first = begin; first < end; first += kStepsInFlight) {
    Lanes after[kStepsInFlight], gradients[kStepsInFlight] = {};
    WL_UNROLL
    for (int turn = 0; turn < kStepsInFlight && first + turn < end; ++turn) {
      after[turn] = input[smaller(first + turn + 1, walk.steps - 1) * walk.step_lanes];
      if (walk.accumulate) gradients[turn] = walk.gradient[(first + turn) * walk.step_lanes + place];
    }
    WL_UNROLL
    for (int lane = 0; lane < kLanes && first == begin; ++lane) {
      here[lane] = Probability::of(start.values[lane], walk.smoothness.from_logits);
      change[lane] =
          here[lane].value - Probability::of(before.values[lane], walk.smoothness.from_logits).value;
    }
    WL_UNROLL
    for (int turn = 0; turn < kStepsInFlight && first + turn < end; ++turn) {
      WL_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        const Probability next = Probability::of(after[turn].values[lane], walk.smoothness.from_logits);
        const float next_change = next.value - here[lane].value;
        sums[lane] += change[lane] * change[lane];
        gradients[turn].values[lane] += scales[lane] * (change[lane] - next_change) * here[lane].slope;
        here[lane] = next;
        change[lane] = next_change;
      }
      if (walk.gradient) walk.gradient[(first + turn) * walk.step_lanes + place] = gradients[turn];
    }
  }
}

WL_DEVICE void put_column_sums(const Walk& walk, int first_col, const float (&own)[kLanes]) {
  __shared__ Lanes lanes[kThreads];
  lanes[threadIdx.x] = {{own[0], own[1], own[2], own[3]}};
  __syncthreads();
  const int blocks = gridDim.x * gridDim.y, block = blockIdx.y * gridDim.x + blockIdx.x;
  WL_NO_UNROLL
  for (int offset = warp_index(); offset < walk.cols; offset += kWarps) {
    float sum = 0;
    WL_NO_UNROLL
    for (int at = offset + lane_index() * walk.cols; at < kThreads * kLanes; at += kWarp * walk.cols) {
      sum += lanes[at / kLanes].values[at % kLanes];
    }
    sum = warp_reduce(sum);
    if (lane_index() == 0)
      walk.partials.post(int64_t{(first_col + offset) % walk.cols} * blocks + block, sum);
  }
}

WL_DEVICE void finish(const Walk& walk, float weight, float lambda_of_lane) {
  __shared__ float means[kMostColumns];
  const int blocks = gridDim.x * gridDim.y;
  WL_NO_UNROLL
  for (int col = warp_index(); col < walk.cols; col += kWarps) {
    const float mean = walk.partials.take_sum(col * blocks, blocks) * walk.share;
    if (lane_index() == 0) means[col] = mean;
  }
  __syncthreads();
  if (warp_index() != 0) return;
  const bool has_column = lane_index() < walk.cols;
  if (has_column && walk.smoothness.raw) walk.smoothness.raw[lane_index()] = means[lane_index()];
  const float sum = warp_reduce(has_column ? lambda_of_lane * means[lane_index()] : 0);
  if (lane_index() == 0 && walk.loss) *walk.loss = weight * sum;
}

WL_DEVICE void walk_kernel(const Walk& walk) {
  const bool has_sums = walk.loss || walk.smoothness.raw;
  const uint32_t ticket =
      has_sums && threadIdx.x == 0 ? walk.partials.take_ticket() : PartialResults::kNoTicket;
  const int64_t place = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int first_col = blockIdx.x % walk.cols * (kThreads * kLanes) % walk.cols;
  const float weight = walk.weight.value();
  const float lambda_of_lane = walk.smoothness.column_weight(smaller(lane_index(), walk.cols - 1));
  float scales[kLanes], sums[kLanes] = {};
  int col = (first_col + threadIdx.x * kLanes) % walk.cols;
  WL_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    scales[lane] = 2 * weight * walk.share * walk.smoothness.column_weight(col);
    col = col + 1 == walk.cols ? 0 : col + 1;
  }
  if (place < walk.step_lanes) walk_stretch(walk, place, scales, sums);
  if (!has_sums) return;
  put_column_sums(walk, first_col, sums);
  if (walk.partials.is_collector(ticket)) finish(walk, weight, lambda_of_lane);
}

}  // namespace

bool try_walking_smoothness(const Stream& stream, const Samples& samples, const Smoothness& smoothness) {
  const Matrix<const float>& input = samples.input;
  const int64_t step_size = smoothness.step_rows * input.cols;
  if (!samples.is_flat() || input.size() == 0 || smoothness.sequence_rows != input.rows ||
      input.cols > kMostColumns || step_size % kLanes != 0 || !is_aligned(input.data, sizeof(Lanes)) ||
      !is_aligned(samples.gradient.data, sizeof(Lanes))) {
    return false;
  }
  const int64_t step_lanes = step_size / kLanes, steps = input.size() / step_size;
  const int64_t blocks = ceil_div(step_lanes, kThreads);
  // Short stretches cut the wait of a small input; long ones save a large one from reading their ends twice.
  const int64_t stretches = ceil_div(int64_t{stream.processors()} * kBlocksPerProcessor, blocks);
  const int64_t stretch =
      larger<int64_t>(ceil_div(steps, stretches), blocks * steps <= stream.processors() ? 1 : 2);
  const Grid grid{blocks, ceil_div(steps, stretch)};
  const int64_t partials = grid.blocks * grid.blocks_y * input.cols;
  const bool is_too_narrow = step_lanes < kWarp && grid.blocks_y > stream.processors();
  if (is_too_narrow || partials > Stream::scratch_capacity<uint32_t>()) return false;
  const Walk walk{reinterpret_cast<const Lanes*>(input.data),
                  reinterpret_cast<Lanes*>(samples.gradient.data),
                  step_lanes,
                  steps,
                  stretch,
                  static_cast<int>(input.cols),
                  samples.gradient && samples.accumulate,
                  share_of_each(samples.count),
                  samples.weight,
                  samples.loss.data,
                  smoothness,
                  PartialResults::in(stream, partials)};
  launch<walk_kernel, kThreads>(stream, grid, walk);
  return true;
}

}  // namespace wl::losses
#endif
