// Stream capture and graphs. A launch may run the nodes in any order that their edges allow.
#pragma once

#include <algorithm>

#include "state.h"

namespace emulator {

/** Whether every captured node leads to the origin stream's end. */
inline bool joined(const Capture& capture) {
  std::vector<char> reached(capture.nodes.size());
  for (const size_t node : capture.origin->parents) reached[node] = true;
  for (size_t node = reached.size(); node-- > 0;) {
    if (!reached[node]) return false;
    for (const size_t parent : capture.nodes[node].parents) reached[parent] = true;
  }
  return true;
}

inline void run_graph(CUgraphExec_st& graph, const Context& owner) {
  const size_t count = graph.nodes.size();
  std::vector<NodeSet> children(count);
  std::vector<size_t> unfinished_parents(count);
  NodeSet ready;
  for (size_t node = 0; node < count; ++node) {
    for (const size_t parent : graph.nodes[node].parents) children[parent].push_back(node);
    unfinished_parents[node] = graph.nodes[node].parents.size();
    if (unfinished_parents[node] == 0) ready.push_back(node);
  }
  while (!ready.empty() && owner.sticky_error == cudaSuccess) {
    const auto chosen = ready.begin() + graph.order.index_below(ready.size());
    const size_t node = *chosen;
    ready.erase(chosen);
    graph.nodes[node].work();
    for (const size_t child : children[node]) {
      if (--unfinished_parents[child] == 0)
        ready.insert(std::lower_bound(ready.begin(), ready.end(), child), child);
    }
  }
}

}  // namespace emulator

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  if (const cudaError_t error = stream->context->sticky_error) return emulator::record(error);
  if (stream->capture) return emulator::record(cudaErrorIllegalState);
  stream->capture = std::make_shared<emulator::Capture>();
  stream->capture->origin = stream;
  stream->capture->streams.push_back(stream);
  if (mode != cudaStreamCaptureModeRelaxed) emulator::own_capture = stream->capture;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  const std::shared_ptr<emulator::Capture> capture = stream->capture;
  if (!capture) return emulator::record(cudaErrorIllegalState);
  if (capture->origin != stream)
    return emulator::invalidate_capture(*capture, cudaErrorStreamCaptureUnmatched);
  const bool joined = emulator::joined(*capture);
  capture->ended = true;
  emulator::own_capture = nullptr;
  for (const cudaStream_t member : capture->streams) {
    member->capture = nullptr;
    member->parents.clear();
  }
  if (capture->invalid) return emulator::record(cudaErrorStreamCaptureInvalidated);
  if (!joined) return emulator::record(cudaErrorStreamCaptureUnjoined);
  *graph = new CUgraph_st{std::move(capture->nodes)};
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  if (stream->capture) {
    *status = stream->capture->invalid ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  if (nodes) emulator::fail("cudaGraphGetNodes can only count");
  *count = graph->nodes.size();
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  *executable = new CUgraphExec_st{graph->nodes, {}};
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t stream) {
  return cudaStreamQuery(stream);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (stream->capture) return emulator::invalidate_capture(*stream->capture);
  return emulator::submit(stream, [=] { emulator::run_graph(*executable, *stream->context); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
