// Times CUDA C++ peers as every workload is timed: many calls in one graph, and the median of its replays.
#pragma once

#include <algorithm>
#include <warpline/launch.cuh>

// Microseconds per call of enqueue(stream).
template <class Enqueue>
float time_in_graph(int calls, const Enqueue& enqueue) {
  constexpr int kReplays = 15;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  wl::check_cuda(cudaStreamCreate(&stream));
  wl::check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  for (int call = 0; call < calls; ++call) enqueue(stream);
  wl::check_cuda(cudaStreamEndCapture(stream, &graph));
  wl::check_cuda(cudaGraphInstantiate(&executable, graph, 0));

  cudaEvent_t events[kReplays + 1];
  for (cudaEvent_t& event : events) {
    wl::check_cuda(cudaEventCreate(&event));
    wl::check_cuda(cudaGraphLaunch(executable, stream));
    wl::check_cuda(cudaEventRecord(event, stream));
  }
  wl::check_cuda(cudaStreamSynchronize(stream));
  float milliseconds[kReplays];
  for (int replay = 0; replay < kReplays; ++replay) {
    wl::check_cuda(cudaEventElapsedTime(&milliseconds[replay], events[replay], events[replay + 1]));
  }
  std::sort(milliseconds, milliseconds + kReplays);
  return milliseconds[kReplays / 2] * 1000 / calls;
}

// Device memory that starts as zeros, and lives as long as the process.
template <class T>
void allocate(T*& data, size_t count) {
  wl::check_cuda(cudaMalloc(&data, count * sizeof(T)));
  wl::check_cuda(cudaMemset(data, 0, count * sizeof(T)));
}
