// The protocol's messages other than inference, as structs with the tables of codec/proto.h, which
// give each its protobuf and its JSON form.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "codec/proto.h"
#include "engine/statistics.h"
#include "model/config.h"
#include "protocol/regions.h"

// Requests.

typedef struct conch_model_query {
  conch_text name, version;
} conch_model_query;
extern const conch_proto_message conch_model_query_message;

typedef struct conch_index_query {
  conch_text repository_name;
  bool ready;
} conch_index_query;
extern const conch_proto_message conch_index_query_message;

// Health.

typedef struct conch_readiness {
  bool ready;  // or live
} conch_readiness;
extern const conch_proto_message conch_readiness_message;

typedef struct conch_health {
  enum { CONCH_SERVING = 1, CONCH_NOT_SERVING } status;
} conch_health;
extern const conch_proto_message conch_health_message;

// Metadata.

typedef struct conch_server_metadata {
  conch_text name, version;
  const conch_text *extensions;
  size_t extensions_count;
} conch_server_metadata;
extern const conch_proto_message conch_server_metadata_message;

typedef struct conch_tensor_metadata {
  conch_text name, datatype;
  int64_t *shape;
  size_t shape_count;
} conch_tensor_metadata;

typedef struct conch_model_metadata {
  conch_text name, platform;
  conch_text *versions;
  conch_tensor_metadata *inputs, *outputs;
  size_t versions_count, inputs_count, outputs_count;
} conch_model_metadata;
extern const conch_proto_message conch_model_metadata_message;

// Over HTTP, the config comes without this wrapper.
typedef struct conch_config_reply {
  const conch_model_config *config;
} conch_config_reply;
extern const conch_proto_message conch_config_reply_message;

// The repository. Over HTTP the index is a bare array, without the members that are empty.

typedef struct conch_model_listing {
  conch_text name, version, state, reason;
} conch_model_listing;

typedef struct conch_repository_index {
  conch_model_listing *models;
  size_t models_count;
} conch_repository_index;
extern const conch_proto_message conch_repository_index_message;

// Statistics.

typedef struct conch_request_durations {
  conch_duration success, fail, queue, compute_input, compute_infer, compute_output;
  conch_duration cache_hit, cache_miss;
} conch_request_durations;

typedef struct conch_response_entry {
  conch_text key;  // the responses' place
  const conch_response_statistics *value;
} conch_response_entry;

typedef struct conch_version_statistics {
  conch_text name, version;
  uint64_t last_inference, inference_count, execution_count;
  conch_request_durations inference_stats;
  conch_batch_statistics *batch_stats;
  size_t batch_stats_count;
  void *memory_usage;  // conch does not count it, but Triton's JSON always has it
  conch_response_entry *response_stats;
  size_t memory_usage_count, response_stats_count;
} conch_version_statistics;

typedef struct conch_statistics_reply {
  conch_version_statistics *model_stats;
  size_t model_stats_count;
} conch_statistics_reply;
extern const conch_proto_message conch_statistics_reply_message;

// Shared memory. A system region is described by the same message when registered and when listed.

extern const conch_proto_message conch_region_message, conch_cuda_registration_message,
    conch_cuda_region_message;

typedef struct conch_region_entry {
  conch_text key;
  const conch_region_facts *value;
} conch_region_entry;

typedef struct conch_region_status {
  conch_region_entry *regions;
  size_t regions_count;
} conch_region_status;
extern const conch_proto_message conch_region_status_message, conch_cuda_region_status_message;
