// The calls of the protocol, and the paths that name them over HTTP and gRPC.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"
#include "protocol/http.h"

// CONCH_TEXT for the initialiser of a constant table.
#define CONCH_LITERAL(text) \
  { text, sizeof(text) - 1 }

typedef enum conch_method {
  // These two are in infer.h.
  CONCH_MODEL_INFER,
  CONCH_MODEL_STREAM_INFER,  // gRPC only
  // These four are HTTP only, and in generate.h and openai.h.
  CONCH_MODEL_GENERATE,
  CONCH_MODEL_GENERATE_STREAM,
  CONCH_OPENAI_COMPLETION,
  CONCH_OPENAI_CHAT,
  // service.h answers all the others.
  CONCH_HEALTH_CHECK,  // gRPC only: grpc.health.v1
  CONCH_SERVER_LIVE,
  CONCH_SERVER_READY,
  CONCH_SERVER_METADATA,
  CONCH_MODEL_IS_READY,
  CONCH_MODEL_METADATA,
  CONCH_MODEL_CONFIG,
  CONCH_MODEL_STATISTICS,
  CONCH_OPENAI_MODELS,   // HTTP only: all, or the one that is named
  CONCH_OPENAI_UNKNOWN,  // any other path under /v1/, which is refused in OpenAI's way
  CONCH_REPOSITORY_INDEX,
  CONCH_REPOSITORY_LOAD,
  CONCH_REPOSITORY_UNLOAD,
  CONCH_SYSTEM_MEMORY_STATUS,
  CONCH_SYSTEM_MEMORY_REGISTER,
  CONCH_SYSTEM_MEMORY_UNREGISTER,
  CONCH_CUDA_MEMORY_STATUS,
  CONCH_CUDA_MEMORY_REGISTER,
  CONCH_CUDA_MEMORY_UNREGISTER,
  CONCH_TRACE_SETTINGS,
  CONCH_LOG_SETTINGS,
  CONCH_METHOD_COUNT,
} conch_method;

// Whether a model answers it.
static inline bool conch_method_is_inference(conch_method method) {
  return method <= CONCH_OPENAI_CHAT;
}

static inline bool conch_method_is_generation(conch_method method) {
  return method >= CONCH_MODEL_GENERATE && method <= CONCH_OPENAI_CHAT;
}

static inline bool conch_method_is_openai(conch_method method) {
  return method == CONCH_OPENAI_COMPLETION || method == CONCH_OPENAI_CHAT ||
         method == CONCH_OPENAI_MODELS || method == CONCH_OPENAI_UNKNOWN;
}

static inline bool conch_method_is_about_cuda(conch_method method) {
  return method >= CONCH_CUDA_MEMORY_STATUS && method <= CONCH_CUDA_MEMORY_UNREGISTER;
}

typedef struct conch_call {
  conch_method method;
  conch_text name;  // of the model or region, decoded; empty if the path has none
  int64_t version;  // 0 if the path has none
  // NULL if the verb fits the path. Otherwise answer 405, with this as `Allow`.
  const char *allow;
  bool posted;  // settings change only then
} conch_call;

// An unknown path is CONCH_NOT_FOUND. HEAD counts as GET: leave out the body of its reply. The name
// points into `path`, or into `arena` if it had to be decoded.
conch_status conch_call_of_http(conch_http_verb verb, conch_text path, conch_arena *arena,
                                conch_call *out_call);

// An unknown path is CONCH_UNSUPPORTED, as gRPC asks.
conch_status conch_method_of_grpc(conch_text path, conch_method *out_method);
// The reverse. NULL for a call that only HTTP has.
const char *conch_grpc_path(conch_method method);

// A version as clients write it. Empty is 0, the highest that is ready.
conch_status conch_version_parse(conch_text text, int64_t *out_version);
