#include "cli/triton_flags.h"

typedef enum weight {
  TUNING,   // no client can tell
  FEATURE,  // some could, unless it is switched off
  SERVICE,  // a port would stay closed
} weight;

#define THREADS "--threads sets the number of threads"
#define MEMORY "conch takes memory as it needs it"
#define BUILT_IN "conch's back ends, agent and cache are built in"
#define NO_RATE_LIMITER "conch has no rate limiter"
#define NO_FORWARDING "headers are not passed to models"
#define NO_SAGEMAKER "conch has no SageMaker port"
#define NO_VERTEX "conch has no Vertex AI port"

static const struct {
  const char *name, *why;
  weight weight;
  bool is_switch;
} known[] = {
    {"http-thread-count", THREADS},
    {"grpc-infer-thread-count", THREADS},
    {"buffer-manager-thread-count", THREADS},
    {"host-policy", "conch follows the affinity mask that it is started with"},
    {"grpc-infer-allocation-pool-size", MEMORY},
    {"grpc-max-response-pool-size", MEMORY},
    {"pinned-memory-pool-byte-size", MEMORY},
    {"cuda-memory-pool-byte-size", MEMORY},
    {"cuda-virtual-address-size", MEMORY},
    {"model-load-gpu-limit", MEMORY},
    {"grpc-infer-response-compression-level", "a reply is compressed as its request was"},
    {"grpc-http2-max-pings-without-data", "it limits only the pings that a client sends"},
    {"backend-directory", BUILT_IN},
    {"repoagent-directory", BUILT_IN},
    {"cache-directory", BUILT_IN},
    {"min-supported-compute-capability", "conch tries any GPU that it finds"},
    {"enable-peer-access", "conch copies between GPUs through the host", .is_switch = true},
    {"allow-gpu-metrics", "conch has no GPU metrics", .is_switch = true},
    {"metrics-interval-ms", "metrics are read when they are asked for"},
    {"model-load-retry-count", "a load is tried once"},
    {"rate-limit", NO_RATE_LIMITER},
    {"rate-limit-resource", NO_RATE_LIMITER},
    {"http-header-forward-pattern", NO_FORWARDING, FEATURE},
    {"grpc-header-forward-pattern", NO_FORWARDING, FEATURE},
    {"model-namespacing", "a model's name must be unique in all repositories", FEATURE, true},
    {"allow-sagemaker", NO_SAGEMAKER, SERVICE, true},
    {"sagemaker-port", NO_SAGEMAKER},
    {"sagemaker-safe-port-range", NO_SAGEMAKER},
    {"sagemaker-thread-count", NO_SAGEMAKER},
    {"allow-vertex-ai", NO_VERTEX, SERVICE, true},
    {"vertex-ai-port", NO_VERTEX},
    {"vertex-ai-thread-count", NO_VERTEX},
    {"vertex-ai-default-model", NO_VERTEX},
};
_Static_assert(CONCH_COUNT_OF(known) <= CONCH_MOST_TRITON_FLAGS, "the table needs more room");

void conch_triton_flags_init(conch_triton_flags *self) {
  *self = (conch_triton_flags){0};
  for (size_t i = 0; i < CONCH_COUNT_OF(known); i++) {
    self->switched_on[i] = true;
    self->flags[i] = (conch_flag){known[i].name, .given = &self->given[i],
                                  .boolean = known[i].is_switch ? &self->switched_on[i] : NULL};
  }
}

static weight weight_of(const conch_triton_flags *self, size_t index) {
  return self->given[index] && self->switched_on[index] ? known[index].weight : TUNING;
}

conch_status conch_triton_flags_check(const conch_triton_flags *self) {
  for (size_t i = 0; i < CONCH_COUNT_OF(known); i++) {
    if (weight_of(self, i) == SERVICE)
      return conch_fail(CONCH_UNSUPPORTED, "--%s: %s", known[i].name, known[i].why);
  }
  return CONCH_OK;
}

void conch_triton_flags_note(const conch_triton_flags *self, const conch_logger *logger) {
  for (size_t i = 0; i < CONCH_COUNT_OF(known); i++) {
    if (!self->given[i]) continue;
    conch_log_at(logger, weight_of(self, i) == TUNING ? CONCH_LOG_INFO : CONCH_LOG_WARNING,
                 __FILE__, __LINE__, "--%s has no effect: %s", known[i].name, known[i].why);
  }
}
