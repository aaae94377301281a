// Errors, versions and the properties of the one device.
#pragma once

#include "state.h"

cudaError_t cudaPeekAtLastError() {
  const cudaError_t sticky = emulator::context.sticky_error;
  return sticky != cudaSuccess ? sticky : emulator::last_error;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  emulator::last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) {
#define WL_EMULATOR_NAME(name, code, text) \
  if (error == name) return #name;
  WL_EMULATOR_ERRORS(WL_EMULATOR_NAME)
  return "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
#define WL_EMULATOR_TEXT(name, code, text) \
  if (error == name) return text;
  WL_EMULATOR_ERRORS(WL_EMULATOR_TEXT)
  return "unrecognized error code";
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  return cudaRuntimeGetVersion(version);
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return emulator::record(device == 0 ? cudaSuccess : cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  properties->totalGlobalMem = emulator::settings.memory_bytes;
  properties->multiProcessorCount = static_cast<int>(emulator::settings.multiprocessors);
  return cudaSetDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  cudaDeviceProp card;
  const cudaError_t error = cudaGetDeviceProperties(&card, device);
  if (attribute == cudaDevAttrMultiProcessorCount) *value = card.multiProcessorCount;
  if (attribute == cudaDevAttrComputeCapabilityMajor) *value = card.major;
  if (attribute == cudaDevAttrComputeCapabilityMinor) *value = card.minor;
  if (attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin)
    *value = static_cast<int>(card.sharedMemPerBlockOptin);
  if (attribute == cudaDevAttrClusterLaunch) *value = card.clusterLaunch;
  return error;
}

cudaError_t cudaDeviceSynchronize() {
  return emulator::check_blocking_call();
}
