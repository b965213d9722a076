#include "protocol/call.h"

#include "codec/number.h"
#include "protocol/percent.h"

typedef enum verbs { GET = 1, POST = 2 } verbs;

// An HTTP path is a start, then perhaps a name, then one of that start's endings.
typedef struct ending {
  conch_text text;
  verbs allowed;
  conch_method method;
} ending;

static const ending server_endings[] = {
    {CONCH_LITERAL(""), GET, CONCH_SERVER_METADATA},
    {CONCH_LITERAL("/health/live"), GET, CONCH_SERVER_LIVE},
    {CONCH_LITERAL("/health/ready"), GET, CONCH_SERVER_READY},
    {CONCH_LITERAL("/models/stats"), GET, CONCH_MODEL_STATISTICS},
    {CONCH_LITERAL("/repository/index"), POST, CONCH_REPOSITORY_INDEX},
    {CONCH_LITERAL("/logging"), GET | POST, CONCH_LOG_SETTINGS},
    {CONCH_LITERAL("/trace/setting"), GET | POST, CONCH_TRACE_SETTINGS},
    {{0}},
};
static const ending model_endings[] = {
    {CONCH_LITERAL("/infer"), POST, CONCH_MODEL_INFER},
    {CONCH_LITERAL(""), GET, CONCH_MODEL_METADATA},
    {CONCH_LITERAL("/ready"), GET, CONCH_MODEL_IS_READY},
    {CONCH_LITERAL("/config"), GET, CONCH_MODEL_CONFIG},
    {CONCH_LITERAL("/stats"), GET, CONCH_MODEL_STATISTICS},
    {CONCH_LITERAL("/generate"), POST, CONCH_MODEL_GENERATE},
    {CONCH_LITERAL("/generate_stream"), POST, CONCH_MODEL_GENERATE_STREAM},
    {CONCH_LITERAL("/trace/setting"), GET | POST, CONCH_TRACE_SETTINGS},
    {{0}},
};
static const ending repository_endings[] = {
    {CONCH_LITERAL("/load"), POST, CONCH_REPOSITORY_LOAD},
    {CONCH_LITERAL("/unload"), POST, CONCH_REPOSITORY_UNLOAD},
    {{0}},
};
static const ending system_memory_endings[] = {
    {CONCH_LITERAL("/status"), GET, CONCH_SYSTEM_MEMORY_STATUS},
    {CONCH_LITERAL("/register"), POST, CONCH_SYSTEM_MEMORY_REGISTER},
    {CONCH_LITERAL("/unregister"), POST, CONCH_SYSTEM_MEMORY_UNREGISTER},
    {{0}},
};
static const ending cuda_memory_endings[] = {
    {CONCH_LITERAL("/status"), GET, CONCH_CUDA_MEMORY_STATUS},
    {CONCH_LITERAL("/register"), POST, CONCH_CUDA_MEMORY_REGISTER},
    {CONCH_LITERAL("/unregister"), POST, CONCH_CUDA_MEMORY_UNREGISTER},
    {{0}},
};
static const ending openai_endings[] = {
    {CONCH_LITERAL("/chat/completions"), POST, CONCH_OPENAI_CHAT},
    {CONCH_LITERAL("/completions"), POST, CONCH_OPENAI_COMPLETION},
    {CONCH_LITERAL("/models"), GET, CONCH_OPENAI_MODELS},
    {{0}},
};
static const ending openai_model_endings[] = {{CONCH_LITERAL(""), GET, CONCH_OPENAI_MODELS}, {{0}}};

// A start that ends in a slash is followed by a name. The first that fits wins, so "stats" is not
// taken for a model.
static const struct {
  conch_text text;
  const ending *endings;
} starts[] = {
    {CONCH_LITERAL("/v2"), server_endings},
    {CONCH_LITERAL("/v2/models/"), model_endings},
    {CONCH_LITERAL("/v2/repository/models/"), repository_endings},
    {CONCH_LITERAL("/v2/systemsharedmemory"), system_memory_endings},
    {CONCH_LITERAL("/v2/systemsharedmemory/region/"), system_memory_endings},
    {CONCH_LITERAL("/v2/cudasharedmemory"), cuda_memory_endings},
    {CONCH_LITERAL("/v2/cudasharedmemory/region/"), cuda_memory_endings},
    {CONCH_LITERAL("/v1"), openai_endings},
    {CONCH_LITERAL("/v1/models/"), openai_model_endings},
};

static inline bool take_prefix(conch_text *rest, conch_text prefix) {
  if (rest->size < prefix.size || memcmp(rest->data, prefix.data, prefix.size) != 0) return false;
  *rest = (conch_text){rest->data + prefix.size, rest->size - prefix.size};
  return true;
}

// Takes what comes before the next slash, which stays. False if that is nothing.
static bool take_segment(conch_text *rest, conch_text *out_segment) {
  const char *slash = memchr(rest->data, '/', rest->size);
  *out_segment = (conch_text){rest->data, slash ? (size_t)(slash - rest->data) : rest->size};
  *rest = (conch_text){rest->data + out_segment->size, rest->size - out_segment->size};
  return out_segment->size > 0;
}

static const ending *match(conch_text path, conch_text start, const ending *endings,
                           conch_text *out_name, conch_text *out_version) {
  *out_name = *out_version = CONCH_TEXT("");
  if (!take_prefix(&path, start)) return NULL;
  if (start.data[start.size - 1] == '/' && !take_segment(&path, out_name)) return NULL;
  if (endings == model_endings && take_prefix(&path, CONCH_TEXT("/versions/")) &&
      !take_segment(&path, out_version)) {
    return NULL;
  }
  for (; endings->text.data; endings++) {
    if (conch_text_equal(path, endings->text)) return endings;
  }
  return NULL;
}

static const char *allow_instead(conch_http_verb verb, verbs allowed) {
  if ((verb == CONCH_HTTP_GET || verb == CONCH_HTTP_HEAD) && (allowed & GET)) return NULL;
  if (verb == CONCH_HTTP_POST && (allowed & POST)) return NULL;
  return allowed == POST ? "POST" : allowed == GET ? "GET, HEAD" : "GET, HEAD, POST";
}

conch_status conch_call_of_http(conch_http_verb verb, conch_text path, conch_arena *arena,
                                conch_call *out_call) {
  *out_call = (conch_call){.posted = verb == CONCH_HTTP_POST};
  for (size_t i = 0; i < CONCH_COUNT_OF(starts); i++) {
    conch_text name, version;
    const ending *found = match(path, starts[i].text, starts[i].endings, &name, &version);
    if (!found) continue;
    out_call->method = found->method;
    out_call->allow = allow_instead(verb, found->allowed);
    CONCH_TRY(conch_percent_decode(name, arena, &out_call->name));
    conch_status status = conch_version_parse(version, &out_call->version);
    if (conch_status_code(status) != CONCH_INVALID_ARGUMENT) return status;
    conch_status_free(status);  // for Triton, such a path is no route at all
    break;
  }
  if (conch_text_starts_with(path, "/v1/")) {
    out_call->method = CONCH_OPENAI_UNKNOWN;
    return CONCH_OK;
  }
  return conch_fail(CONCH_NOT_FOUND, "there is nothing at '%.*s'", CONCH_SHOW(path));
}

#define INFERENCE(name) CONCH_LITERAL("/inference.GRPCInferenceService/" name)

static const conch_text grpc_paths[CONCH_METHOD_COUNT] = {
    [CONCH_MODEL_INFER] = INFERENCE("ModelInfer"),
    [CONCH_MODEL_STREAM_INFER] = INFERENCE("ModelStreamInfer"),
    [CONCH_HEALTH_CHECK] = CONCH_LITERAL("/grpc.health.v1.Health/Check"),
    [CONCH_SERVER_LIVE] = INFERENCE("ServerLive"),
    [CONCH_SERVER_READY] = INFERENCE("ServerReady"),
    [CONCH_SERVER_METADATA] = INFERENCE("ServerMetadata"),
    [CONCH_MODEL_IS_READY] = INFERENCE("ModelReady"),
    [CONCH_MODEL_METADATA] = INFERENCE("ModelMetadata"),
    [CONCH_MODEL_CONFIG] = INFERENCE("ModelConfig"),
    [CONCH_MODEL_STATISTICS] = INFERENCE("ModelStatistics"),
    [CONCH_REPOSITORY_INDEX] = INFERENCE("RepositoryIndex"),
    [CONCH_REPOSITORY_LOAD] = INFERENCE("RepositoryModelLoad"),
    [CONCH_REPOSITORY_UNLOAD] = INFERENCE("RepositoryModelUnload"),
    [CONCH_SYSTEM_MEMORY_STATUS] = INFERENCE("SystemSharedMemoryStatus"),
    [CONCH_SYSTEM_MEMORY_REGISTER] = INFERENCE("SystemSharedMemoryRegister"),
    [CONCH_SYSTEM_MEMORY_UNREGISTER] = INFERENCE("SystemSharedMemoryUnregister"),
    [CONCH_CUDA_MEMORY_STATUS] = INFERENCE("CudaSharedMemoryStatus"),
    [CONCH_CUDA_MEMORY_REGISTER] = INFERENCE("CudaSharedMemoryRegister"),
    [CONCH_CUDA_MEMORY_UNREGISTER] = INFERENCE("CudaSharedMemoryUnregister"),
    [CONCH_TRACE_SETTINGS] = INFERENCE("TraceSetting"),
    [CONCH_LOG_SETTINGS] = INFERENCE("LogSettings"),
};

conch_status conch_method_of_grpc(conch_text path, conch_method *out_method) {
  for (int method = 0; path.size && method < CONCH_METHOD_COUNT; method++) {
    if (conch_text_equal(path, grpc_paths[method])) {
      *out_method = (conch_method)method;
      return CONCH_OK;
    }
  }
  return conch_fail(CONCH_UNSUPPORTED, "there is no method '%.*s'", CONCH_SHOW(path));
}

const char *conch_grpc_path(conch_method method) {
  return grpc_paths[method].data;
}

conch_status conch_version_parse(conch_text text, int64_t *out_version) {
  *out_version = 0;
  if (!text.size) return CONCH_OK;
  if (text.data[0] < '0' || !conch_parse_int64(text, out_version)) {
    return conch_invalid("invalid model version '%.*s': expected a number", CONCH_SHOW(text));
  }
  if (*out_version) return CONCH_OK;
  return conch_fail(CONCH_NOT_FOUND, "version 0 is not found: versions count from 1");
}
