// Everything that addons pass to each other. Plain C, so that they need not share a compiler or a standard
// library.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Raise on any change to this file, to the fault key or to the random state.
#define WL_ABI 1

#define WL_TENSOR_TAG \
  { 0x776172706c696e65, 0x74656e736f720000 + WL_ABI }
#define WL_SCRATCH_BYTES (8 << 20)
#define WL_COUNTERS 4096

typedef enum wl_dtype { WL_F32, WL_F64, WL_BF16, WL_F16, WL_I32, WL_U32, WL_I64, WL_U64, WL_U8 } wl_dtype;

typedef enum wl_status {
  WL_OK,
  WL_ARGUMENT,
  WL_DISPOSED,
  WL_CAPTURE,
  WL_FAULT,
  WL_OUT_OF_MEMORY,
  WL_DEVICE_ERROR
} wl_status;

typedef struct wl_error {
  char message[512];
} wl_error;

// cols is the last axis, rows the product of the others, and stride the elements from one row to the next.
typedef struct wl_tensor {
  void* data;
  int64_t rows, cols, stride;
  wl_dtype dtype;
} wl_tensor;

typedef struct wl_faults {
  uint64_t* earliest;  // device memory; all ones when there is no fault
  uint32_t* raised;    // mapped memory, so that the host checks it without a copy
  uint64_t site;       // the high bits of the key: which task this is
} wl_faults;

typedef struct wl_stream {
  int32_t is_cuda;
  int32_t capability;  // 90 for sm_90; at most 89 on a device opened as portable
  int32_t processors;  // multiprocessors, or CPU threads
  int32_t max_shared_bytes;
  void* cuda_stream;
  void* scratch;       // WL_SCRATCH_BYTES, undefined at the start of a task
  uint32_t* counters;  // WL_COUNTERS of them, zero at the start of a task, which must leave them zero
  wl_faults faults;
  void* pool;
  void (*parallel_for)(void* pool, int64_t count, void (*body)(void* context, int64_t index), void* context);
} wl_stream;

typedef struct wl_device wl_device;

// What the external in a tensor's `handle` points to.
typedef struct wl_handle {
  wl_tensor tensor;
  wl_device* device;
} wl_handle;

typedef struct wl_operand {
  const wl_handle* handle;
  int32_t written;
} wl_operand;

typedef struct wl_task {
  const char* name;  // must last as long as the process
  void* closure;
  wl_status (*run)(const void* closure, const wl_stream* stream, wl_error* error);
  void (*destroy)(void* closure);
  const wl_operand* operands;
  size_t operand_count;
} wl_task;

struct wl_device {
  int32_t is_cuda;
  const char* id;
  int32_t (*is_live)(const wl_handle* handle);
  // Takes over the closure, even when it fails, and keeps the operands' memory for as long as the task lives.
  wl_status (*submit)(wl_device* device, const wl_task* task, wl_error* error);
};
