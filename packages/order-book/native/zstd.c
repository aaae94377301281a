// libzstd's streaming decoder, run on Node's thread pool. Only src/io/zstd.ts calls it.
#include <node_api.h>
#include <stdlib.h>
#include <zstd.h>

enum { kDecoder, kInput, kOutput, kArguments };

typedef struct {
  ZSTD_DCtx* decoder;
  ZSTD_inBuffer input;
  ZSTD_outBuffer output;
  size_t result;
  napi_ref held[kArguments];  // Keeps the arguments alive while the pool works on them.
  napi_deferred promise;
  napi_async_work work;
} Step;

static void free_decoder(napi_env env, void* decoder, void* hint) {
  ZSTD_freeDCtx(decoder);
}

static napi_value create(napi_env env, napi_callback_info info) {
  napi_value handle = NULL;
  ZSTD_DCtx* decoder = ZSTD_createDCtx();
  if (decoder == NULL) {
    napi_throw_error(env, NULL, "out of memory for a zstd decoder");
    return NULL;
  }
  napi_create_object(env, &handle);
  napi_wrap(env, handle, decoder, free_decoder, NULL, NULL);
  return handle;
}

// A decoder holds megabytes that the collector cannot see, so thousands of files must not wait for it.
static napi_value release(napi_env env, napi_callback_info info) {
  size_t count = 1;
  napi_value handle;
  void* decoder;
  napi_get_cb_info(env, info, &count, &handle, NULL, NULL);
  if (napi_remove_wrap(env, handle, &decoder) == napi_ok) ZSTD_freeDCtx(decoder);
  return NULL;
}

// libzstd returns at the end of each frame: go on until the input is spent or the output is full.
static void run_step(napi_env env, void* data) {
  Step* step = data;
  do {
    step->result = ZSTD_decompressStream(step->decoder, &step->output, &step->input);
  } while (!ZSTD_isError(step->result) && step->input.pos < step->input.size &&
           step->output.pos < step->output.size);
}

static void set_count(napi_env env, napi_value object, const char* name, size_t count) {
  napi_value value;
  napi_create_double(env, (double)count, &value);
  napi_set_named_property(env, object, name, value);
}

static void finish_step(napi_env env, napi_status status, void* data) {
  Step* step = data;
  napi_value outcome = NULL;
  napi_create_object(env, &outcome);
  set_count(env, outcome, "read", step->input.pos);
  set_count(env, outcome, "written", step->output.pos);
  set_count(env, outcome, "wanted", step->result);
  if (ZSTD_isError(step->result)) {
    napi_value error;
    napi_create_string_utf8(env, ZSTD_getErrorName(step->result), NAPI_AUTO_LENGTH, &error);
    napi_set_named_property(env, outcome, "error", error);
  }
  napi_resolve_deferred(env, step->promise, outcome);
  for (int i = 0; i < kArguments; i++) napi_delete_reference(env, step->held[i]);
  napi_delete_async_work(env, step->work);
  free(step);
}

static napi_value decompress(napi_env env, napi_callback_info info) {
  size_t count = kArguments;
  napi_value arguments[kArguments], name, promise;
  Step* step = calloc(1, sizeof(Step));
  if (step == NULL || napi_get_cb_info(env, info, &count, arguments, NULL, NULL) != napi_ok ||
      napi_unwrap(env, arguments[kDecoder], (void**)&step->decoder) != napi_ok ||
      napi_get_buffer_info(env, arguments[kInput], (void**)&step->input.src, &step->input.size) != napi_ok ||
      napi_get_buffer_info(env, arguments[kOutput], &step->output.dst, &step->output.size) != napi_ok) {
    free(step);
    napi_throw_type_error(env, NULL, "decompress takes a decoder and two buffers");
    return NULL;
  }
  for (int i = 0; i < kArguments; i++) napi_create_reference(env, arguments[i], 1, &step->held[i]);
  napi_create_promise(env, &step->promise, &promise);
  napi_create_string_utf8(env, "zstd", NAPI_AUTO_LENGTH, &name);
  napi_create_async_work(env, NULL, name, run_step, finish_step, step, &step->work);
  napi_queue_async_work(env, step->work);
  return promise;
}

NAPI_MODULE_INIT() {
  const napi_property_descriptor functions[] = {
      {.utf8name = "create", .method = create},
      {.utf8name = "release", .method = release},
      {.utf8name = "decompress", .method = decompress},
  };
  napi_define_properties(env, exports, sizeof functions / sizeof *functions, functions);
  return exports;
}
