// What the runtime's handles point to. Each addon has its own copy of the emulator, and reaches the others'
// state only through these.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "settings.h"

namespace emulator {

struct Context {
  std::atomic<cudaError_t> sticky_error = cudaSuccess;
  std::atomic<uint64_t> kernels_run = 0;
};

using Work = std::function<void()>;
using NodeSet = std::vector<size_t>;

struct Node {
  Work work;
  NodeSet parents;
};

struct Capture {
  cudaStream_t origin;
  std::vector<cudaStream_t> streams;
  std::vector<Node> nodes;
  bool invalid = false;
  bool ended = false;
};

inline Context context;
inline thread_local cudaError_t last_error = cudaSuccess;

/** The capture that this host thread began, during which it may not allocate, free or wait. */
inline thread_local std::shared_ptr<Capture> own_capture;

inline cudaError_t record(cudaError_t error) {
  if (error != cudaSuccess) last_error = error;
  return error;
}

inline cudaError_t invalidate_capture(Capture& capture,
                                      cudaError_t error = cudaErrorStreamCaptureUnsupported) {
  capture.invalid = true;
  return record(error);
}

/** The result of a call that needs a working context and no capture on this thread. */
inline cudaError_t check_blocking_call() {
  return own_capture ? invalidate_capture(*own_capture) : record(context.sticky_error);
}

}  // namespace emulator

struct CUstream_st {
  emulator::Context* context = &emulator::context;
  std::shared_ptr<emulator::Capture> capture;
  emulator::NodeSet parents;  // of the next node captured here
};

struct CUevent_st {
  bool timed;
  bool recorded = false;
  std::chrono::steady_clock::time_point time;
  std::shared_ptr<emulator::Capture> capture;
  emulator::NodeSet parents;
};

struct CUgraph_st {
  std::vector<emulator::Node> nodes;
};

struct CUgraphExec_st {
  std::vector<emulator::Node> nodes;
  emulator::OrderPolicy order;
};

namespace emulator {

/** Runs the work now, or adds it to the stream's capture. */
inline cudaError_t submit(cudaStream_t stream, Work work) {
  if (!stream) fail("work on the default stream, which nothing here is ordered with");
  if (const cudaError_t error = stream->context->sticky_error) return record(error);
  if (!stream->capture) {
    work();
    return cudaSuccess;
  }
  if (stream->capture->invalid) return record(cudaErrorStreamCaptureInvalidated);
  stream->capture->nodes.push_back({std::move(work), stream->parents});
  stream->parents = {stream->capture->nodes.size() - 1};
  return cudaSuccess;
}

}  // namespace emulator
