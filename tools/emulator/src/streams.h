// Streams and events. Outside a capture all work is done by the time its call returns.
#pragma once

#include "state.h"

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  if (const cudaError_t error = emulator::context.sticky_error) return emulator::record(error);
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (stream->capture) emulator::fail("a stream was destroyed during its capture");
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->capture) return emulator::invalidate_capture(*stream->capture);
  return emulator::record(stream->context->sticky_error);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  if (const cudaError_t error = stream->context->sticky_error) return emulator::record(error);
  if (!event->capture) {
    const bool crosses = stream->capture && event->recorded;
    return crosses ? emulator::invalidate_capture(*stream->capture, cudaErrorStreamCaptureIsolation)
                   : cudaSuccess;
  }
  if (event->capture->ended) return emulator::record(cudaErrorInvalidValue);
  if (!stream->capture) {
    stream->capture = event->capture;
    stream->capture->streams.push_back(stream);
  }
  if (stream->capture != event->capture)
    return emulator::invalidate_capture(*stream->capture, cudaErrorStreamCaptureMerge);
  stream->parents.insert(stream->parents.end(), event->parents.begin(), event->parents.end());
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return emulator::submit(stream, [=] { function(data); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if (const cudaError_t error = emulator::context.sticky_error) return emulator::record(error);
  *event = new CUevent_st{};
  (*event)->timed = !(flags & cudaEventDisableTiming);
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->recorded = true;
  event->time = std::chrono::steady_clock::now();
  event->capture = stream->capture;
  event->parents = stream->parents;
  return emulator::record(stream->context->sticky_error);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->capture) return emulator::invalidate_capture(*event->capture, cudaErrorCapturedEvent);
  return emulator::record(emulator::context.sticky_error);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return cudaEventSynchronize(event);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  for (const cudaEvent_t event : {start, end}) {
    if (!event->timed || !event->recorded) return emulator::record(cudaErrorInvalidResourceHandle);
    if (const cudaError_t error = cudaEventSynchronize(event)) return error;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}
