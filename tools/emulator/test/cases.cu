// Kernels with known answers, and kernels with known bugs. The first argument names the one to run.
#include <cuda_runtime.h>

#include <cstdio>
#include <map>
#include <string>

namespace {

cudaStream_t stream;

__global__ void warp_operations(int* out) {
  const int lane = threadIdx.x;
  long long prefix = static_cast<long long>(lane) << 32;
  for (int step = 1; step < 32; step *= 2) {
    const long long below = __shfl_up_sync(~0u, prefix, step);
    if (lane >= step) prefix += below;
  }
  const unsigned same = __match_any_sync(~0u, lane / 4);
  const int results[] = {
      static_cast<int>(prefix >> 32),
      static_cast<int>(same),
      __reduce_add_sync(same, lane),
      __shfl_down_sync(~0u, lane, 3, 8),
      __shfl_xor_sync(~0u, lane, 16),
      __shfl_sync(~0u, lane, 9, 4),
      static_cast<int>(__ballot_sync(~0u, lane < 3)),
      static_cast<int>(__fns(0b101100, 0, 2)),
  };
  if (lane != 5) return;
  for (int i = 0; i < 8; ++i) out[i] = results[i];
}

__global__ void block_sums(int* out) {
  __shared__ __align__(16) int values[256];
  if (threadIdx.x >= 256) return;
  values[threadIdx.x] = threadIdx.x + blockIdx.x;
  for (unsigned half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] += values[threadIdx.x + half];
  }
  const int odd = __syncthreads_count(threadIdx.x % 2);
  if (threadIdx.x == 0) atomicAdd(&out[0], values[0]);
  if (threadIdx.x == 7) atomicMax(&out[1], odd);
}

__global__ void cluster_ring(int* out) {
  __shared__ int fixed;
  int* dynamic = static_cast<int*>(emulator::dynamic_shared());
  const unsigned next = (emulator::cluster_rank() + 1) % 4;
  if (threadIdx.x == 33) fixed = blockIdx.x;
  if (threadIdx.x == 1) dynamic[1] = 10 * blockIdx.x;
  emulator::cluster_arrive();
  emulator::cluster_wait({});
  out[blockIdx.x] = *static_cast<int*>(emulator::cluster_map(&fixed, next)) +
                    *static_cast<int*>(emulator::cluster_map(dynamic + 1, next));
  emulator::cluster_arrive();
  emulator::cluster_wait({});
}

__global__ void append_digit(int* out, int digit) {
  out[0] = 10 * out[0] + digit;
}

__global__ void last_writer(int* out) {
  out[0] = 100 * blockIdx.x + threadIdx.x;
}

__global__ void divergent(int*) {
  if (threadIdx.x < 32) __syncthreads();
  if (threadIdx.x >= 32) __syncthreads();
}

__global__ void deadlocked(int*) {
  if (threadIdx.x < 16) __syncwarp();
  __syncthreads();
}

__global__ void misaligned(int* out) {
  *reinterpret_cast<int4*>(out + 1) = make_int4(1, 2, 3, 4);
}

__global__ void out_of_bounds(int* out) {
  out[0] = out[8];
}

__global__ void past_shared(int* out) {
  __shared__ int values[32];
  values[threadIdx.x] = 1;
  out[0] = values[0];
}

__global__ void long_shift(int* out) {
  out[0] = 1u << blockDim.x;
}

template <class Kernel, class... Arguments>
void launch(Kernel kernel, cudaLaunchConfig_t config, Arguments... arguments) {
  if (!config.stream) config.stream = stream;
  if (const cudaError_t error = cudaLaunchKernelEx(&config, kernel, arguments...)) {
    std::printf("%s ", cudaGetErrorName(error));
  }
}

void forked_graph(int* out, bool join) {
  cudaStream_t side;
  cudaEvent_t event;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  launch(append_digit, {}, out, 1);
  cudaEventRecord(event, stream);
  cudaStreamWaitEvent(side, event);
  launch(append_digit, {}, out, 2);
  launch(append_digit, {.stream = side}, out, 3);
  cudaEventRecord(event, side);
  if (join) cudaStreamWaitEvent(stream, event);
  launch(append_digit, {}, out, 4);
  cudaGraph_t graph;
  if (const cudaError_t error = cudaStreamEndCapture(stream, &graph)) {
    std::printf("%s ", cudaGetErrorName(error));
    return;
  }
  cudaGraphExec_t executable;
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
  cudaGraphLaunch(executable, stream);
}

}  // namespace

int main(int, char** arguments) {
  int* out;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(reinterpret_cast<void**>(&out), 8 * sizeof(int));
  cudaMemsetAsync(out, 0, 8 * sizeof(int), stream);
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension, {.clusterDim = {4, 1, 1}}};

  const std::map<std::string, std::function<void()>> cases = {
      {"warp",
       [&] {
         launch(warp_operations, {1, 32}, out);
       }},
      {"block",
       [&] {
         launch(block_sums, {6, 300}, out);
       }},
      {"cluster",
       [&] {
         launch(cluster_ring, {8, 64, 8, stream, &cluster, 1}, out);
       }},
      {"graph", [&] { forked_graph(out, true); }},
      {"unjoined", [&] { forked_graph(out, false); }},
      {"race",
       [&] {
         launch(last_writer, {3, 64}, out);
       }},
      {"too_many_threads",
       [&] {
         launch(last_writer, {1, 1025}, out);
       }},
      {"too_much_shared",
       [&] {
         launch(last_writer, {1, 1, 48 * 1024 + 1}, out);
       }},
      {"divergent",
       [&] {
         launch(divergent, {1, 64}, out);
       }},
      {"deadlocked",
       [&] {
         launch(deadlocked, {1, 64}, out);
       }},
      {"misaligned", [&] { launch(misaligned, {}, out); }},
      {"past_shared",
       [&] {
         launch(past_shared, {1, 33}, out);
       }},
      {"long_shift",
       [&] {
         launch(long_shift, {1, 32}, out);
       }},
      {"out_of_bounds", [&] { launch(out_of_bounds, {}, out); }},
  };
  cases.at(arguments[1])();
  for (int i = 0; i < 8; ++i) std::printf("%d ", out[i]);
  return cudaFree(out);
}
