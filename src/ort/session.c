#include "ort/session.h"

#include "base/file.h"
#include "base/memory.h"
#include "ort/large_blocks.h"

conch_status conch_ort_pairs_set(conch_ort_pairs *pairs, conch_arena *arena, conch_text key,
                                 conch_text value) {
  size_t index = 0;
  while (index < pairs->count && !conch_text_is(key, pairs->keys[index])) index++;
  if (index == pairs->count) {
    pairs->keys = conch_arena_extend(arena, pairs->keys, index, sizeof(*pairs->keys));
    pairs->values = conch_arena_extend(arena, pairs->values, index, sizeof(*pairs->values));
    if (!pairs->keys || !pairs->values) return conch_out_of_memory();
    pairs->count++;
  }
  pairs->keys[index] = conch_arena_copy_text(arena, key).data;
  pairs->values[index] = conch_arena_copy_text(arena, value).data;
  return pairs->keys[index] && pairs->values[index] ? CONCH_OK : conch_out_of_memory();
}

// NVIDIA's two providers each have an object for their options.
typedef struct provider_functions {
  OrtStatus *(*create)(OrtProviderOptions **);
  OrtStatus *(*update)(OrtProviderOptions *, OrtStrings, OrtStrings, size_t);
  OrtStatus *(*append)(OrtSessionOptions *, const OrtProviderOptions *);
  void (*release)(OrtProviderOptions *);
} provider_functions;

static OrtStatus *append_with(provider_functions functions, const conch_ort_pairs *pairs,
                              OrtSessionOptions *target) {
  OrtProviderOptions *options;
  OrtStatus *failure = functions.create(&options);
  if (failure) return failure;
  failure = functions.update(options, pairs->keys, pairs->values, pairs->count);
  if (!failure) failure = functions.append(target, options);
  functions.release(options);
  return failure;
}

static OrtStatus *append_provider(const conch_ort_api *api, const conch_ort_provider *provider,
                                  OrtSessionOptions *target) {
  provider_functions cuda = {api->CreateCUDAProviderOptions, api->UpdateCUDAProviderOptions,
                             api->SessionOptionsAppendExecutionProvider_CUDA_V2,
                             api->ReleaseCUDAProviderOptions};
  provider_functions tensorrt = {
      api->CreateTensorRTProviderOptions, api->UpdateTensorRTProviderOptions,
      api->SessionOptionsAppendExecutionProvider_TensorRT_V2, api->ReleaseTensorRTProviderOptions};
  const conch_ort_pairs *pairs = &provider->options;
  if (strcmp(provider->name, "CUDA") == 0) return append_with(cuda, pairs, target);
  if (strcmp(provider->name, "TensorRT") == 0) return append_with(tensorrt, pairs, target);
  return api->SessionOptionsAppendExecutionProvider(target, provider->name, pairs->keys,
                                                    pairs->values, pairs->count);
}

static conch_status set_threads(conch_ort_session *session, const conch_ort_options *options,
                                OrtSessionOptions *target) {
  const conch_ort *ort = session->ort;
  const char *spins = options->spins ? "1" : "0";
  CONCH_ORT_TRY(ort, SetIntraOpNumThreads, target, options->intra_op_threads);
  CONCH_ORT_TRY(ort, SetInterOpNumThreads, target, options->inter_op_threads);
  CONCH_ORT_TRY(ort, SetSessionExecutionMode, target, options->parallel);
  CONCH_ORT_TRY(ort, AddSessionConfigEntry, target, "session.intra_op.allow_spinning", spins);
  CONCH_ORT_TRY(ort, AddSessionConfigEntry, target, "session.inter_op.allow_spinning", "0");
  CONCH_ORT_TRY(ort, AddSessionConfigEntry, target, "session.force_spinning_stop", "1");
  CONCH_ORT_TRY(ort, SessionOptionsSetCustomCreateThreadFn, target, conch_ort_thread_start);
  CONCH_ORT_TRY(ort, SessionOptionsSetCustomJoinThreadFn, target, conch_ort_thread_join);
  return CONCH_ORT_CALL(ort, SessionOptionsSetCustomThreadCreationOptions, target,
                        &session->helper_scope);
}

static conch_status set_memory(const conch_ort *ort, const conch_ort_options *options,
                               OrtSessionOptions *target) {
  if (!options->plans_memory) CONCH_ORT_TRY(ort, DisableMemPattern, target);
  if (!options->recycles_memory) CONCH_ORT_TRY(ort, DisableCpuMemArena, target);
  if (ort->limits_memory) {
    return CONCH_ORT_CALL(ort, AddSessionConfigEntry, target, "session.use_env_allocators", "1");
  }
  CONCH_LOG(options->logger, WARNING,
            "model '%.*s': ONNX Runtime did not take conch's allocator, so memory has no limit",
            CONCH_SHOW(options->model));
  return CONCH_OK;
}

static conch_status set_extensions(const conch_ort *ort, const conch_ort_options *options,
                                   OrtSessionOptions *target) {
  for (size_t i = 0; i < options->provider_count; i++) {
    const conch_ort_provider *provider = &options->providers[i];
    conch_status status = conch_ort_status(ort, append_provider(&ort->api, provider, target));
    CONCH_TRY(conch_status_wrap(status, "execution provider '%s' (--onnxruntime picks the build)",
                                provider->name));
  }
  for (size_t i = 0; i < options->operator_library_count; i++) {
    CONCH_ORT_TRY(ort, RegisterCustomOpsLibrary_V2, target, options->operator_libraries[i]);
  }
  return CONCH_OK;
}

static conch_status configure(conch_ort_session *session, const conch_ort_options *options,
                              OrtSessionOptions *target) {
  const conch_ort *ort = session->ort;
  CONCH_ORT_TRY(ort, SetSessionGraphOptimizationLevel, target, options->level);
  CONCH_TRY(set_threads(session, options, target));
  CONCH_TRY(set_memory(ort, options, target));
  const conch_ort_pairs *entries = &options->entries;
  for (size_t i = 0; i < entries->count; i++) {
    CONCH_ORT_TRY(ort, AddSessionConfigEntry, target, entries->keys[i], entries->values[i]);
  }
  if (options->optimized_path) {
    CONCH_ORT_TRY(ort, SetOptimizedModelFilePath, target, options->optimized_path);
  }
  return set_extensions(ort, options, target);
}

static conch_status add_weight(const conch_ort *ort, const conch_ort_weight *weight,
                               OrtSessionOptions *target) {
  OrtValue *value;
  CONCH_ORT_TRY(ort, CreateTensorWithDataAsOrtValue, ort->allocator.host_memory,
                (void *)weight->data.data, weight->data.size, weight->shape, weight->rank,
                weight->element_type, &value);
  conch_status status =
      CONCH_ORT_CALL(ort, AddExternalInitializers, target, &weight->name, &value, 1);
  ort->api.ReleaseValue(value);
  return status;
}

static conch_status add_data_file(const conch_ort *ort, const char *path, const char *name,
                                  conch_arena *arena, OrtSessionOptions *target,
                                  conch_text *out_content) {
  const char *file = conch_path_beside(path, name, arena);
  if (!file) return conch_out_of_memory();
  CONCH_TRY(conch_file_read(file, PTRDIFF_MAX, out_content));
  char *data = (char *)out_content->data;
  return CONCH_ORT_CALL(ort, AddExternalInitializersFromFilesInMemory, target, &name, &data,
                        &out_content->size, 1);
}

static conch_status load_file(conch_ort_session *session, const char *path,
                              const conch_ort_options *options, OrtSessionOptions *target) {
  const conch_ort *ort = session->ort;
  // Releases without this function follow every link themselves.
  size_t count = ort->api.AddExternalInitializersFromFilesInMemory ? options->data_file_count : 0;
  conch_arena arena = {0};
  conch_text *contents = CONCH_ARENA_NEW(&arena, conch_text, count);
  if (!contents) return conch_out_of_memory();
  conch_status status = CONCH_OK;
  for (size_t i = 0; i < count && !status; i++)
    status = add_data_file(ort, path, options->data_files[i], &arena, target, &contents[i]);
  if (!status)
    status = CONCH_ORT_CALL(ort, CreateSession, ort->environment, path, target, &session->handle);
  for (size_t i = 0; i < count; i++) conch_file_free(contents[i]);
  conch_arena_clear(&arena);
  return status;
}

static conch_status load_image(conch_ort_session *session, const conch_ort_image *image,
                               OrtSessionOptions *target) {
  const conch_ort *ort = session->ort;
  for (size_t i = 0; i < image->weight_count; i++) {
    const conch_ort_weight *weight = &image->weights[i];
    CONCH_TRY(conch_status_wrap(add_weight(ort, weight, target), "tensor '%.256s'", weight->name));
  }
  return CONCH_ORT_CALL(ort, CreateSessionFromArray, ort->environment, image->proto.data,
                        image->proto.size, target, &session->handle);
}

static conch_status load(conch_ort_session *session, const char *path, const conch_ort_image *image,
                         const conch_ort_options *options) {
  OrtSessionOptions *target;
  CONCH_ORT_TRY(session->ort, CreateSessionOptions, &target);
  conch_status status = configure(session, options, target);
  if (!status)
    status = image ? load_image(session, image, target) : load_file(session, path, options, target);
  session->ort->api.ReleaseSessionOptions(target);
  return status;
}

static conch_status create(const conch_ort *ort, const char *path, const conch_ort_image *image,
                           const conch_ort_options *options, conch_ort_session **out_session) {
  conch_ort_session *session = conch_calloc(1, sizeof(*session));
  if (!session) return conch_out_of_memory();
  conch_ort_scope loading = {.logger = options->logger, .model = options->model};
  session->ort = ort;
  session->run_scope = loading;
  session->run_scope.running = true;
  session->run_scope.recycles = options->recycles_memory;
  session->run_scope.memory_limit = options->memory_limit;
  session->helper_scope = session->run_scope;
  session->helper_scope.helps = true;
  // A refusal is an exception, which ONNX Runtime catches only on threads that run whole nodes.
  if (!options->parallel) session->helper_scope.memory_limit = 0;

  conch_ort_scope_enter(&loading);
  conch_status status = load(session, path, image, options);
  conch_ort_scope_leave();
  if (status) {
    conch_free(session);
    return status;
  }
  *out_session = session;
  return CONCH_OK;
}

conch_status conch_ort_session_create(const conch_ort *ort, const char *path,
                                      const conch_ort_options *options,
                                      conch_ort_session **out_session) {
  return create(ort, path, NULL, options, out_session);
}

conch_status conch_ort_session_create_from(const conch_ort *ort, const conch_ort_image *image,
                                           const conch_ort_options *options,
                                           conch_ort_session **out_session) {
  return create(ort, NULL, image, options, out_session);
}

void conch_ort_session_destroy(conch_ort_session *session) {
  if (!session) return;
  session->ort->api.ReleaseSession(session->handle);
  conch_ort_large_blocks_trim();
  conch_free(session);
}
