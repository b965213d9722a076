#include "protocol/messages.h"

CONCH_PROTO_MESSAGE(conch_model_query_message, conch_model_query,
                    CONCH_PROTO_SINGLE(conch_model_query, 1, name, STRING),
                    CONCH_PROTO_SINGLE(conch_model_query, 2, version, STRING));

CONCH_PROTO_MESSAGE(conch_index_query_message, conch_index_query,
                    CONCH_PROTO_SINGLE(conch_index_query, 1, repository_name, STRING),
                    CONCH_PROTO_SINGLE(conch_index_query, 2, ready, BOOL));

CONCH_PROTO_MESSAGE(conch_readiness_message, conch_readiness,
                    CONCH_PROTO_SINGLE(conch_readiness, 1, ready, BOOL));

static CONCH_PROTO_NAMES(serving_names, "UNKNOWN", "SERVING", "NOT_SERVING");
CONCH_PROTO_MESSAGE(conch_health_message, conch_health,
                    CONCH_PROTO_ENUM(conch_health, 1, status, serving_names));

CONCH_PROTO_MESSAGE(conch_server_metadata_message, conch_server_metadata,
                    CONCH_PROTO_SINGLE(conch_server_metadata, 1, name, STRING),
                    CONCH_PROTO_SINGLE(conch_server_metadata, 2, version, STRING),
                    CONCH_PROTO_REPEATED(conch_server_metadata, 3, extensions, STRING));

static CONCH_PROTO_MESSAGE(tensor_metadata, conch_tensor_metadata,
                           CONCH_PROTO_SINGLE(conch_tensor_metadata, 1, name, STRING),
                           CONCH_PROTO_SINGLE(conch_tensor_metadata, 2, datatype, STRING),
                           CONCH_PROTO_REPEATED(conch_tensor_metadata, 3, shape, INT64));

CONCH_PROTO_MESSAGE(conch_model_metadata_message, conch_model_metadata,
                    CONCH_PROTO_SINGLE(conch_model_metadata, 1, name, STRING),
                    CONCH_PROTO_REPEATED(conch_model_metadata, 2, versions, STRING),
                    CONCH_PROTO_SINGLE(conch_model_metadata, 3, platform, STRING),
                    CONCH_PROTO_CHILDREN(conch_model_metadata, 4, inputs, tensor_metadata),
                    CONCH_PROTO_CHILDREN(conch_model_metadata, 5, outputs, tensor_metadata));

CONCH_PROTO_MESSAGE(conch_config_reply_message, conch_config_reply,
                    CONCH_PROTO_CHILD(conch_config_reply, 1, config, conch_model_config_message));

static CONCH_PROTO_MESSAGE(model_listing, conch_model_listing,
                           CONCH_PROTO_SINGLE(conch_model_listing, 1, name, STRING),
                           CONCH_PROTO_SINGLE(conch_model_listing, 2, version, STRING),
                           CONCH_PROTO_SINGLE(conch_model_listing, 3, state, STRING),
                           CONCH_PROTO_SINGLE(conch_model_listing, 4, reason, STRING));

CONCH_PROTO_MESSAGE(conch_repository_index_message, conch_repository_index,
                    CONCH_PROTO_CHILDREN(conch_repository_index, 1, models, model_listing));

static CONCH_PROTO_MESSAGE(duration, conch_duration,
                           CONCH_PROTO_SINGLE(conch_duration, 1, count, UINT64),
                           CONCH_PROTO_SINGLE(conch_duration, 2, ns, UINT64));

static CONCH_PROTO_MESSAGE(
    request_durations, conch_request_durations,
    CONCH_PROTO_EMBEDDED(conch_request_durations, 1, success, duration),
    CONCH_PROTO_EMBEDDED(conch_request_durations, 2, fail, duration),
    CONCH_PROTO_EMBEDDED(conch_request_durations, 3, queue, duration),
    CONCH_PROTO_EMBEDDED(conch_request_durations, 4, compute_input, duration),
    CONCH_PROTO_EMBEDDED(conch_request_durations, 5, compute_infer, duration),
    CONCH_PROTO_EMBEDDED(conch_request_durations, 6, compute_output, duration),
    CONCH_PROTO_EMBEDDED(conch_request_durations, 7, cache_hit, duration),
    CONCH_PROTO_EMBEDDED(conch_request_durations, 8, cache_miss, duration));

static CONCH_PROTO_MESSAGE(batch_statistics, conch_batch_statistics,
                           CONCH_PROTO_SINGLE(conch_batch_statistics, 1, batch_size, UINT64),
                           CONCH_PROTO_EMBEDDED(conch_batch_statistics, 2, compute_input, duration),
                           CONCH_PROTO_EMBEDDED(conch_batch_statistics, 3, compute_infer, duration),
                           CONCH_PROTO_EMBEDDED(conch_batch_statistics, 4, compute_output,
                                                duration));

static CONCH_PROTO_MESSAGE(
    response_statistics, conch_response_statistics,
    CONCH_PROTO_EMBEDDED(conch_response_statistics, 1, compute_infer, duration),
    CONCH_PROTO_EMBEDDED(conch_response_statistics, 2, compute_output, duration),
    CONCH_PROTO_EMBEDDED(conch_response_statistics, 3, success, duration),
    CONCH_PROTO_EMBEDDED(conch_response_statistics, 4, fail, duration),
    CONCH_PROTO_EMBEDDED(conch_response_statistics, 5, empty_response, duration),
    CONCH_PROTO_EMBEDDED(conch_response_statistics, 6, cancel, duration));

static CONCH_PROTO_MESSAGE(response_entry, conch_response_entry,
                           CONCH_PROTO_SINGLE(conch_response_entry, 1, key, STRING),
                           CONCH_PROTO_CHILD(conch_response_entry, 2, value, response_statistics));

static CONCH_PROTO_MESSAGE(
    version_statistics, conch_version_statistics,
    CONCH_PROTO_SINGLE(conch_version_statistics, 1, name, STRING),
    CONCH_PROTO_SINGLE(conch_version_statistics, 2, version, STRING),
    CONCH_PROTO_SINGLE(conch_version_statistics, 3, last_inference, UINT64),
    CONCH_PROTO_SINGLE(conch_version_statistics, 4, inference_count, UINT64),
    CONCH_PROTO_SINGLE(conch_version_statistics, 5, execution_count, UINT64),
    CONCH_PROTO_EMBEDDED(conch_version_statistics, 6, inference_stats, request_durations),
    CONCH_PROTO_CHILDREN(conch_version_statistics, 7, batch_stats, batch_statistics),
    CONCH_PROTO_CHILDREN(conch_version_statistics, 8, memory_usage, conch_proto_empty_message),
    CONCH_PROTO_MAP(conch_version_statistics, 9, response_stats, response_entry));

CONCH_PROTO_MESSAGE(conch_statistics_reply_message, conch_statistics_reply,
                    CONCH_PROTO_CHILDREN(conch_statistics_reply, 1, model_stats,
                                         version_statistics));

CONCH_PROTO_MESSAGE(conch_region_message, conch_region_facts,
                    CONCH_PROTO_SINGLE(conch_region_facts, 1, name, STRING),
                    CONCH_PROTO_SINGLE(conch_region_facts, 2, key, STRING),
                    CONCH_PROTO_SINGLE(conch_region_facts, 3, offset, UINT64),
                    CONCH_PROTO_SINGLE(conch_region_facts, 4, byte_size, UINT64));

static CONCH_PROTO_MESSAGE(region_entry, conch_region_entry,
                           CONCH_PROTO_SINGLE(conch_region_entry, 1, key, STRING),
                           CONCH_PROTO_CHILD(conch_region_entry, 2, value, conch_region_message));
CONCH_PROTO_MESSAGE(conch_region_status_message, conch_region_status,
                    CONCH_PROTO_MAP(conch_region_status, 1, regions, region_entry));

CONCH_PROTO_MESSAGE(conch_cuda_registration_message, conch_region_facts,
                    CONCH_PROTO_SINGLE(conch_region_facts, 1, name, STRING),
                    CONCH_PROTO_SINGLE(conch_region_facts, 2, key, BYTES),
                    CONCH_PROTO_SINGLE(conch_region_facts, 3, device_id, INT64),
                    CONCH_PROTO_SINGLE(conch_region_facts, 4, byte_size, UINT64));

CONCH_PROTO_MESSAGE(conch_cuda_region_message, conch_region_facts,
                    CONCH_PROTO_SINGLE(conch_region_facts, 1, name, STRING),
                    CONCH_PROTO_SINGLE(conch_region_facts, 2, device_id, INT64),
                    CONCH_PROTO_SINGLE(conch_region_facts, 3, byte_size, UINT64));

static CONCH_PROTO_MESSAGE(cuda_region_entry, conch_region_entry,
                           CONCH_PROTO_SINGLE(conch_region_entry, 1, key, STRING),
                           CONCH_PROTO_CHILD(conch_region_entry, 2, value,
                                             conch_cuda_region_message));
CONCH_PROTO_MESSAGE(conch_cuda_region_status_message, conch_region_status,
                    CONCH_PROTO_MAP(conch_region_status, 1, regions, cuda_region_entry));
