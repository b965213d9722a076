// Each transport turns its request into a question and writes out the answer. What lies between is
// the same for both.
#include "protocol/service.h"

#include "protocol/control.h"
#include "protocol/grpc.h"
#include "protocol/json_values.h"
#include "protocol/log_settings.h"
#include "protocol/openai.h"
#include "protocol/reports.h"
#include "protocol/trace_settings.h"

// A question, its answer, and what the answer points to.
typedef struct exchange {
  conch_arena arena;
  conch_method method;
  conch_text name;
  int64_t version;
  bool only_ready;
  conch_control_request control;
  conch_region_facts region;
  conch_log_message log_changes;
  conch_trace_message trace_changes;

  conch_model *model;
  const conch_proto_message *message;  // the table of the member below
  union {
    conch_readiness readiness;
    conch_health health;
    conch_server_metadata server;
    conch_model_metadata metadata;
    conch_config_reply config;
    conch_repository_index index;
    conch_statistics_reply statistics;
    conch_region_status regions;
    conch_log_message log;
    conch_trace_message trace;
  } answer;
} exchange;

static void exchange_clear(exchange *asked) {
  conch_model_release(asked->model);
  conch_arena_clear(&asked->arena);
}

static conch_status find_model(const conch_service *service, exchange *asked) {
  return conch_engine_find(service->engine, asked->name, asked->version, &asked->model);
}

static bool is_ready(const conch_service *service, exchange *asked) {
  if (asked->method == CONCH_SERVER_LIVE) return true;
  if (service->draining) return false;
  if (asked->method != CONCH_MODEL_IS_READY) {
    return !service->strict_readiness || conch_engine_all_ready(service->engine);
  }
  conch_status status = find_model(service, asked);
  bool found = !status;
  conch_status_free(status);
  return found;
}

static conch_region_kind region_kind(const exchange *asked) {
  return conch_method_is_about_cuda(asked->method) ? CONCH_REGION_CUDA : CONCH_REGION_SYSTEM;
}

static conch_status list_regions(conch_regions *regions, exchange *asked) {
  conch_region_kind kind = region_kind(asked);
  asked->message =
      kind == CONCH_REGION_CUDA ? &conch_cuda_region_status_message : &conch_region_status_message;
  if (!regions) return asked->name.size ? conch_regions_unknown(asked->name) : CONCH_OK;
  conch_region_facts *facts;
  size_t count;
  CONCH_TRY(conch_regions_list(regions, kind, asked->name, &asked->arena, &facts, &count));
  conch_region_entry *entries = CONCH_ARENA_NEW(&asked->arena, conch_region_entry, count);
  if (!entries) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) entries[i] = (conch_region_entry){facts[i].name, &facts[i]};
  asked->answer.regions = (conch_region_status){entries, count};
  return CONCH_OK;
}

static conch_status answer(const conch_service *service, exchange *asked) {
  asked->message = &conch_proto_empty_message;
  switch (asked->method) {
  case CONCH_HEALTH_CHECK:
    asked->message = &conch_health_message;
    asked->answer.health.status = is_ready(service, asked) ? CONCH_SERVING : CONCH_NOT_SERVING;
    return CONCH_OK;
  case CONCH_SERVER_LIVE:
  case CONCH_SERVER_READY:
  case CONCH_MODEL_IS_READY:
    asked->message = &conch_readiness_message;
    asked->answer.readiness.ready = is_ready(service, asked);
    return CONCH_OK;
  case CONCH_SERVER_METADATA:
    asked->message = &conch_server_metadata_message;
    asked->answer.server = *conch_report_server();
    return CONCH_OK;
  case CONCH_MODEL_METADATA:
    asked->message = &conch_model_metadata_message;
    CONCH_TRY(find_model(service, asked));
    return conch_report_model(service->engine, asked->model, asked->version != 0, &asked->arena,
                              &asked->answer.metadata);
  case CONCH_MODEL_CONFIG:
    asked->message = &conch_config_reply_message;
    CONCH_TRY(find_model(service, asked));
    asked->answer.config.config = conch_model_get_config(asked->model);
    return CONCH_OK;
  case CONCH_MODEL_STATISTICS:
    asked->message = &conch_statistics_reply_message;
    return conch_report_statistics(service->engine, asked->name, asked->version, &asked->arena,
                                   &asked->answer.statistics);
  case CONCH_REPOSITORY_INDEX:
    asked->message = &conch_repository_index_message;
    return conch_report_index(service->engine, asked->only_ready, &asked->arena,
                              &asked->answer.index);
  case CONCH_REPOSITORY_LOAD:
  case CONCH_REPOSITORY_UNLOAD:
    return conch_control_carry_out(service->engine, asked->method, &asked->control);
  // Clients list and unregister regions as a matter of course, even where they can have none.
  case CONCH_SYSTEM_MEMORY_STATUS:
  case CONCH_CUDA_MEMORY_STATUS: return list_regions(service->regions, asked);
  case CONCH_SYSTEM_MEMORY_UNREGISTER:
  case CONCH_CUDA_MEMORY_UNREGISTER:
    if (service->regions)
      conch_regions_unregister(service->regions, region_kind(asked), asked->name);
    return CONCH_OK;
  case CONCH_SYSTEM_MEMORY_REGISTER:
  case CONCH_CUDA_MEMORY_REGISTER:
    asked->region.kind = region_kind(asked);
    return service->regions ? conch_regions_register(service->regions, &asked->region)
                            : conch_regions_forbidden();
  case CONCH_TRACE_SETTINGS:
    asked->message = &conch_trace_settings_message;
    if (asked->name.size) CONCH_TRY(find_model(service, asked));
    return conch_trace_settings_apply(service->tracer, asked->name, &asked->trace_changes,
                                      &asked->arena, &asked->answer.trace);
  case CONCH_LOG_SETTINGS:
    asked->message = &conch_log_settings_message;
    return conch_log_settings_apply(conch_engine_logger(service->engine)->settings,
                                    &asked->log_changes, &asked->arena, &asked->answer.log);
  case CONCH_OPENAI_MODELS:
  case CONCH_OPENAI_UNKNOWN:
    return conch_fail(CONCH_NOT_FOUND,
                      "of OpenAI's routes, conch has /v1/models, /v1/completions and "
                      "/v1/chat/completions");
  default: return conch_fail(CONCH_INTERNAL, "an inference needs a model to answer it");
  }
}

// HTTP.

static conch_status read_index_json(conch_text body, exchange *asked) {
  conch_json_reader json = conch_json_read_body(body, &asked->arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    if (conch_text_is(key, "ready")) {
      conch_json_read_bool(&json, &asked->only_ready);
    } else {
      conch_json_skip(&json);
    }
  }
  return conch_json_finish_body(&json);
}

// {"b64": "..."}
static void read_handle_json(conch_json_reader *json, conch_text *out_handle) {
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    if (conch_text_is(key, "b64")) {
      conch_json_read_base64(json, out_handle);
    } else {
      conch_json_skip(json);
    }
  }
}

static conch_status read_region_json(conch_text body, exchange *asked) {
  conch_region_facts *region = &asked->region;
  region->name = asked->name;
  bool sized = false, cuda = region_kind(asked) == CONCH_REGION_CUDA;
  conch_json_reader json = conch_json_read_body(body, &asked->arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    if (cuda && conch_text_is(key, "raw_handle")) {
      read_handle_json(&json, &region->key);
    } else if (cuda && conch_text_is(key, "device_id")) {
      conch_json_read_int64(&json, &region->device_id);
    } else if (!cuda && conch_text_is(key, "key")) {
      conch_json_read_string(&json, &region->key);
    } else if (conch_text_is(key, "offset")) {
      conch_json_read_uint64(&json, &region->offset);
    } else if (conch_text_is(key, "byte_size")) {
      sized = conch_json_read_uint64(&json, &region->byte_size);
    } else {
      conch_json_skip(&json);
    }
  }
  CONCH_TRY(conch_json_finish_body(&json));
  return sized ? CONCH_OK : conch_invalid("'byte_size' is missing");
}

static void write_regions_json(const conch_region_status *status, conch_json_writer *json) {
  conch_json_begin_array(json);
  for (size_t i = 0; i < status->regions_count; i++) {
    const conch_region_facts *facts = status->regions[i].value;
    conch_proto_write_json(
        facts->kind == CONCH_REGION_CUDA ? &conch_cuda_region_message : &conch_region_message,
        facts, json);
  }
  conch_json_end_array(json);
}

static void write_unless_empty(conch_json_writer *json, const char *key, conch_text value) {
  if (value.size) conch_json_put_text(json, key, value);
}

static void write_index_json(const conch_repository_index *index, conch_json_writer *json) {
  conch_json_begin_array(json);
  for (size_t i = 0; i < index->models_count; i++) {
    conch_json_begin_object(json);
    write_unless_empty(json, "name", index->models[i].name);
    write_unless_empty(json, "version", index->models[i].version);
    write_unless_empty(json, "state", index->models[i].state);
    write_unless_empty(json, "reason", index->models[i].reason);
    conch_json_end_object(json);
  }
  conch_json_end_array(json);
}

static conch_status read_question_json(conch_text body, exchange *asked) {
  if (asked->method == CONCH_SYSTEM_MEMORY_REGISTER ||
      asked->method == CONCH_CUDA_MEMORY_REGISTER) {
    return read_region_json(body, asked);
  }
  asked->control.model = asked->name;
  if (!conch_text_trim(body).size) return CONCH_OK;
  switch (asked->method) {
  case CONCH_REPOSITORY_INDEX: return read_index_json(body, asked);
  case CONCH_REPOSITORY_LOAD:
  case CONCH_REPOSITORY_UNLOAD:
    return conch_control_read_http(body, &asked->arena, &asked->control);
  case CONCH_LOG_SETTINGS:
    return conch_log_settings_read_json(body, &asked->arena, &asked->log_changes);
  case CONCH_TRACE_SETTINGS:
    return conch_trace_settings_read_json(body, &asked->arena, &asked->trace_changes);
  default: return CONCH_OK;
  }
}

static conch_status answer_http(const conch_service *service, exchange *asked, conch_text body,
                                conch_bytes *out_body, int *out_http_status) {
  if (asked->method == CONCH_OPENAI_MODELS) {
    return conch_openai_write_models(service->engine, asked->name, out_body);
  }
  CONCH_TRY(read_question_json(body, asked));
  CONCH_TRY(answer(service, asked));
  conch_json_writer json = {.out = out_body};
  if (asked->message == &conch_readiness_message) {
    if (!asked->answer.readiness.ready) *out_http_status = 400;
  } else if (asked->method == CONCH_MODEL_CONFIG) {
    conch_proto_write_json(&conch_model_config_message, asked->answer.config.config, &json);
  } else if (asked->method == CONCH_REPOSITORY_INDEX) {
    write_index_json(&asked->answer.index, &json);
  } else if (asked->method == CONCH_SYSTEM_MEMORY_STATUS ||
             asked->method == CONCH_CUDA_MEMORY_STATUS) {
    write_regions_json(&asked->answer.regions, &json);
  } else if (asked->method == CONCH_LOG_SETTINGS) {
    conch_log_settings_write_json(&asked->answer.log, &json);
  } else if (asked->method == CONCH_TRACE_SETTINGS) {
    conch_trace_settings_write_json(&asked->answer.trace, &json);
  } else if (asked->message != &conch_proto_empty_message) {
    conch_proto_write_json(asked->message, &asked->answer, &json);
  }
  return conch_bytes_status(out_body);
}

conch_status conch_service_answer_http(const conch_service *service, const conch_call *call,
                                       conch_text body, conch_outgoing *outgoing,
                                       int *out_http_status) {
  *out_http_status = 200;
  exchange asked = {.method = call->method, .name = call->name, .version = call->version};
  if (!call->posted) body = CONCH_TEXT("");
  conch_status status = answer_http(service, &asked, body, &outgoing->bytes, out_http_status);
  exchange_clear(&asked);
  return status;
}

// gRPC.

static conch_status read_index_query(conch_text message, exchange *asked) {
  conch_index_query query;
  CONCH_TRY(conch_proto_decode(&conch_index_query_message, message, &asked->arena, &query));
  asked->only_ready = query.ready;
  return conch_control_check_repository(query.repository_name);
}

static conch_status read_question(conch_text message, exchange *asked) {
  if (asked->method == CONCH_REPOSITORY_INDEX) return read_index_query(message, asked);
  if (conch_method_changes_models(asked->method))
    return conch_control_read_grpc(message, &asked->arena, &asked->control);
  if (asked->method == CONCH_SYSTEM_MEMORY_REGISTER) {
    return conch_proto_decode(&conch_region_message, message, &asked->arena, &asked->region);
  }
  if (asked->method == CONCH_CUDA_MEMORY_REGISTER) {
    return conch_proto_decode(&conch_cuda_registration_message, message, &asked->arena,
                              &asked->region);
  }
  if (asked->method == CONCH_LOG_SETTINGS) {
    return conch_proto_decode(&conch_log_settings_message, message, &asked->arena,
                              &asked->log_changes);
  }
  if (asked->method == CONCH_TRACE_SETTINGS) {
    conch_status status = conch_proto_decode(&conch_trace_settings_message, message, &asked->arena,
                                             &asked->trace_changes);
    asked->name = asked->trace_changes.model_name;
    return status;
  }
  bool about_region = asked->method == CONCH_SYSTEM_MEMORY_STATUS ||
                      conch_method_is_about_cuda(asked->method) ||
                      asked->method == CONCH_SYSTEM_MEMORY_UNREGISTER;
  bool about_model = asked->method == CONCH_MODEL_IS_READY ||
                     asked->method == CONCH_MODEL_METADATA || asked->method == CONCH_MODEL_CONFIG ||
                     asked->method == CONCH_MODEL_STATISTICS;
  if (!about_model && !about_region) return CONCH_OK;
  conch_model_query query;  // a region's name is in the same field as a model's
  CONCH_TRY(conch_proto_decode(&conch_model_query_message, message, &asked->arena, &query));
  asked->name = query.name;
  return conch_version_parse(query.version, &asked->version);
}

conch_status conch_service_answer_grpc(const conch_service *service, conch_method method,
                                       conch_text message, conch_outgoing *outgoing) {
  exchange asked = {.method = method};
  conch_status status = read_question(message, &asked);
  if (!status) status = answer(service, &asked);
  if (!status) {
    conch_grpc_mark frame = conch_grpc_begin_frame(outgoing);
    conch_proto_encode(asked.message, &asked.answer, &outgoing->bytes);
    status = conch_grpc_end_frame(outgoing, frame);
  }
  exchange_clear(&asked);
  return status;
}
