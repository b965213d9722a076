// Turns a program into machine code for one GPU.
#include <stdio.h>

#include "base/memory.h"
#include "device/accelerator/driver.h"
#include "device/cuda/context.h"
#include "device/cuda/nvrtc.h"

// cmake/kernels.cmake gives nvcc the same.
#define NVRTC_OPTIONS \
  "--std=c++20", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-w"

void conch_cuda_append_recipe(const conch_program *program, conch_bytes *recipe) {
  static const char *const options[] = {NVRTC_OPTIONS};
  for (size_t i = 0; i < CONCH_COUNT_OF(options); i++)
    conch_bytes_append_string(recipe, options[i]);
  conch_bytes_append_text(recipe, conch_packed_bytes(program->cuda));
  conch_bytes_append_text(recipe, conch_packed_bytes(program->ptx));
}

static conch_status link_ptx(const conch_cuda_device *device, const char *name, const char *ptx,
                             conch_bytes *binary) {
  if (!*ptx) return conch_fail(CONCH_UNAVAILABLE, "conch was built without nvcc");
  char log[2048] = "";
  int options[] = {NV_JIT_ERROR_LOG_BUFFER, NV_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(sizeof(log) - 1)};  // NOLINT(performance-no-int-to-ptr)
  void *link = NULL, *code = NULL;
  size_t size = 0;
  CONCH_TRY(CONCH_CUDA_CALL_ON(device, cuLinkCreate_v2, 2, options, values, &link));
  conch_status status = CONCH_CUDA_CALL_ON(device, cuLinkAddData_v2, link, NV_JIT_INPUT_PTX, ptx,
                                           strlen(ptx) + 1, name, 0, NULL, NULL);
  if (!status) status = CONCH_CUDA_CALL_ON(device, cuLinkComplete, link, &code, &size);
  if (!status) conch_bytes_append(binary, code, size);
  (void)CONCH_CUDA_RESULT_ON(device, cuLinkDestroy, link);
  return status ? conch_with_build_log(status, log) : conch_bytes_status(binary);
}

static conch_status explain(const conch_nvrtc *api, void *unit, int result) {
  conch_status status =
      conch_fail(CONCH_INTERNAL, "the build failed (%s)", api->nvrtcGetErrorString(result));
  size_t size = 0;
  char *log = unit && !api->nvrtcGetProgramLogSize(unit, &size) ? conch_calloc(size + 1, 1) : NULL;
  if (log && !api->nvrtcGetProgramLog(unit, log)) status = conch_with_build_log(status, log);
  conch_free(log);
  return status;
}

// NVRTC gives machine code, which a driver that is older than it still takes.
static conch_status compile_source(const conch_cuda_device *device, const char *name,
                                   const char *source, conch_bytes *binary) {
  // Version 12 comes first, since 13 has dropped the GPUs that most need this way.
  static const char *const files[] = {"libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so", NULL};
  static const char *const names[] = {CONCH_NVRTC_FUNCTIONS(CONCH_SYMBOL_NAME) NULL};
  conch_nvrtc api;
  CONCH_TRY(conch_status_wrap(conch_symbols_load(files, names, &api),
                              "install NVRTC, from CUDA 12 or later"));
  char target[32];
  snprintf(target, sizeof(target), "--gpu-architecture=sm_%d", device->architecture);
  const char *const options[] = {NVRTC_OPTIONS, target};
  void *unit = NULL;
  size_t size = 0;
  int result = api.nvrtcCreateProgram(&unit, source, name, 0, NULL, NULL);
  if (!result) result = api.nvrtcCompileProgram(unit, CONCH_COUNT_OF(options), options);
  if (!result) result = api.nvrtcGetCUBINSize(unit, &size);
  char *room = result ? NULL : conch_bytes_reserve(binary, size);
  if (room && !(result = api.nvrtcGetCUBIN(unit, room))) binary->size += size;
  conch_status status = result ? explain(&api, unit, result) : conch_bytes_status(binary);
  if (unit) api.nvrtcDestroyProgram(&unit);
  return status;
}

conch_status conch_cuda_compile(const conch_cuda_device *device, const conch_program *program,
                                conch_bytes *binary) {
  conch_bytes text = {0};
  conch_status refusal = conch_unpack_text(program->ptx, &text), status = CONCH_OK;
  if (!refusal) refusal = link_ptx(device, program->name, text.data, binary);
  conch_bytes_clear(&text);
  if (!refusal) return CONCH_OK;
  status = conch_unpack_text(program->cuda, &text);
  if (!status) status = compile_source(device, program->name, text.data, binary);
  status = conch_status_wrap(status, "from PTX: %s; from source", conch_status_message(refusal));
  conch_bytes_clear(&text);
  conch_status_free(refusal);
  return status;
}
