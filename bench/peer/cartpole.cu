// CartPole's step of examples/cartpole.ts, written by hand. Given a number of environments, it prints
// the microseconds per step, timed as every workload is. packages/kernel/bench/peers.ts builds and runs it.
#include <warpline/philox.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>
#include <warpline/collectives.cuh>

#include "timing.cuh"

constexpr int kThreads = 256, kTimeLimit = 500, kCalls = 200;
constexpr float kGravity = 9.8f, kPoleMass = 0.1f, kTotalMass = 1.1f, kHalfLength = 0.5f, kSeconds = 0.02f;

struct Worlds {
  int count;
  float4 *state, *obs, *next;
  int *age, *action;
  float* reward;
  uint8_t *terminated, *truncated;
  uint64_t* random;  // the seed, and the number of calls
  uint32_t* blocks_done;
};

__device__ float4 move(float4 state, float force) {
  const auto [x, speed, angle, spin] = state;
  float sin, cos;
  sincosf(angle, &sin, &cos);
  const float push = (force + kPoleMass * kHalfLength * spin * spin * sin) / kTotalMass;
  const float spin_up =
      (kGravity * sin - cos * push) / (kHalfLength * (4.f / 3 - kPoleMass / kTotalMass * cos * cos));
  const float speed_up = push - kPoleMass * kHalfLength / kTotalMass * spin_up * cos;
  return {x + kSeconds * speed, speed + kSeconds * speed_up, angle + kSeconds * spin,
          spin + kSeconds * spin_up};
}

__device__ float4 initial_state(const wl::Draws& draws, int row) {
  const wl::Bits128 bits = draws.bits(row);
  const auto small = [&](int word) { return 0.1f * wl::unit_float(bits.words[word]) - 0.05f; };
  return {small(0), small(1), small(2), small(3)};
}

__device__ void step(const Worlds& worlds) {
  const int row = blockIdx.x * kThreads + threadIdx.x;
  const wl::Draws draws = {worlds.random[0], worlds.random[1]};
  if (row < worlds.count) {
    const float4 state = worlds.state[row];
    const int age = worlds.age[row] + 1;
    const float4 next = move(state, worlds.action[row] == 1 ? 10 : -10);
    const bool terminated = fabsf(next.x) > 2.4f || fabsf(next.z) > 0.20943951f,
               truncated = age == kTimeLimit;
    worlds.state[row] = terminated || truncated ? initial_state(draws, row) : next;
    worlds.age[row] = terminated || truncated ? 0 : age;
    worlds.obs[row] = state;
    worlds.next[row] = next;
    worlds.reward[row] = 1;
    worlds.terminated[row] = terminated;
    worlds.truncated[row] = truncated;
  }
  if (wl::is_last_block(worlds.blocks_done) && threadIdx.x == 0) worlds.random[1] = draws.call + 1;
}

int main(int, char** arguments) {
  Worlds worlds = {std::atoi(arguments[1])};
  const auto allocate_rows = [&](auto&... arrays) { (allocate(arrays, worlds.count), ...); };
  allocate_rows(worlds.state, worlds.obs, worlds.next, worlds.age, worlds.action, worlds.reward,
                worlds.terminated, worlds.truncated);
  allocate(worlds.random, 2);
  allocate(worlds.blocks_done, 1);

  cudaDeviceProp properties;
  wl::check_cuda(cudaGetDeviceProperties(&properties, 0));
  const float microseconds = time_in_graph(kCalls, [&](cudaStream_t stream) {
    const wl_stream raw = {
        .is_cuda = 1, .capability = 10 * properties.major + properties.minor, .cuda_stream = stream};
    wl::launch<step, kThreads>(wl::Stream(raw), {wl::ceil_div(worlds.count, kThreads)}, worlds);
  });
  // The cart is always pushed left, so every pole must have fallen within the last few steps.
  std::vector<int> ages(worlds.count);
  wl::check_cuda(cudaMemcpy(ages.data(), worlds.age, ages.size() * sizeof(int), cudaMemcpyDefault));
  const int oldest = *std::max_element(ages.begin(), ages.end());
  wl::require(oldest > 0 && oldest < 12, "the step is wrong");
  std::printf("%f\n", microseconds);
}
