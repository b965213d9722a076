#include "protocol/control.h"

#include "codec/json_reader.h"
#include "codec/proto.h"
#include "protocol/json_values.h"

#define FILE_PREFIX "file:"

enum { MOST_PARAMETERS = 1 << 16 };

// The numbers are the fields'.
typedef enum parameter_kind { NO_VALUE, A_BOOL, AN_INTEGER, A_STRING, SOME_BYTES } parameter_kind;

typedef struct parameter_value {
  parameter_kind kind;
  bool bool_param;
  int64_t int64_param;
  conch_text string_param, bytes_param;
} parameter_value;

typedef struct parameter {
  conch_text key;
  parameter_value *value;
} parameter;

typedef struct wire_request {
  conch_text repository_name, model_name;
  parameter *parameters;
  size_t parameters_count;
} wire_request;

static CONCH_PROTO_MESSAGE(value_message, parameter_value,
                           CONCH_PROTO_ONEOF(parameter_value, 1, bool_param, BOOL, kind),
                           CONCH_PROTO_ONEOF(parameter_value, 2, int64_param, INT64, kind),
                           CONCH_PROTO_ONEOF(parameter_value, 3, string_param, STRING, kind),
                           CONCH_PROTO_ONEOF(parameter_value, 4, bytes_param, BYTES, kind));
static CONCH_PROTO_MESSAGE(parameter_message, parameter,
                           CONCH_PROTO_SINGLE(parameter, 1, key, STRING),
                           CONCH_PROTO_CHILD(parameter, 2, value, value_message));
static CONCH_PROTO_MESSAGE(request_message, wire_request,
                           CONCH_PROTO_SINGLE(wire_request, 1, repository_name, STRING),
                           CONCH_PROTO_SINGLE(wire_request, 2, model_name, STRING),
                           CONCH_PROTO_MAP(wire_request, 3, parameters, parameter_message));

static conch_status add_file(conch_text key, conch_text content, conch_arena *arena,
                             conch_override *override) {
  if (override->file_count == MOST_PARAMETERS) return conch_invalid("too many files");
  conch_override_file *files =
      conch_arena_extend(arena, (void *) override->files, override->file_count, sizeof(*files));
  if (!files) return conch_out_of_memory();
  size_t prefix = strlen(FILE_PREFIX);
  files[override->file_count++] =
      (conch_override_file){{key.data + prefix, key.size - prefix}, content};
  override->files = files;
  return CONCH_OK;
}

static parameter_kind kind_of(conch_text key) {
  if (conch_text_is(key, "config")) return A_STRING;
  if (conch_text_is(key, "unload_dependents")) return A_BOOL;
  return conch_text_starts_with(key, FILE_PREFIX) ? SOME_BYTES : NO_VALUE;
}

static conch_status take_parameter(conch_text key, const parameter_value *value, conch_arena *arena,
                                   conch_control_request *request) {
  parameter_kind kind = kind_of(key);
  if (!kind) {
    return conch_invalid(
        "unknown parameter '%.*s'; there are config, file:PATH and "
        "unload_dependents",
        CONCH_SHOW(key));
  }
  if (value->kind != kind) {
    return conch_invalid("the parameter '%.*s' must be %s", CONCH_SHOW(key),
                         kind == A_BOOL     ? "a bool"
                         : kind == A_STRING ? "a string"
                                            : "bytes");
  }
  if (kind == SOME_BYTES) return add_file(key, value->bytes_param, arena, &request->override);
  if (kind == A_STRING) request->override.config = value->string_param;
  if (kind == A_BOOL) request->unload_dependents = value->bool_param;
  return CONCH_OK;
}

conch_status conch_control_check_repository(conch_text name) {
  if (!name.size) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "conch does not support 'repository_name'");
}

conch_status conch_control_read_grpc(conch_text message, conch_arena *arena,
                                     conch_control_request *out_request) {
  wire_request wire;
  CONCH_TRY(conch_proto_decode(&request_message, message, arena, &wire));
  *out_request = (conch_control_request){wire.model_name};
  CONCH_TRY(conch_control_check_repository(wire.repository_name));
  for (size_t i = 0; i < wire.parameters_count; i++)
    CONCH_TRY(take_parameter(wire.parameters[i].key, wire.parameters[i].value, arena, out_request));
  return CONCH_OK;
}

// A failure of the JSON itself stays in the reader.
static conch_status read_parameters(conch_json_reader *json, conch_control_request *request) {
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    parameter_value value = {kind_of(key)};
    if (value.kind == A_BOOL) conch_json_read_bool(json, &value.bool_param);
    if (value.kind == A_STRING) conch_json_read_string(json, &value.string_param);
    if (value.kind == SOME_BYTES) conch_json_read_base64(json, &value.bytes_param);
    CONCH_TRY(conch_status_wrap(conch_json_status(json), "the parameter '%.*s'", CONCH_SHOW(key)));
    CONCH_TRY(take_parameter(key, &value, json->arena, request));
  }
  return CONCH_OK;
}

conch_status conch_control_read_http(conch_text body, conch_arena *arena,
                                     conch_control_request *request) {
  conch_json_reader json = conch_json_read_body(body, arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    if (conch_text_is(key, "parameters") && conch_json_peek(&json) != CONCH_JSON_NULL) {
      CONCH_TRY(read_parameters(&json, request));
    } else {
      conch_json_skip(&json);
    }
  }
  return conch_json_finish_body(&json);
}

conch_status conch_control_carry_out(conch_engine *engine, conch_method method,
                                     const conch_control_request *request) {
  if (method == CONCH_REPOSITORY_UNLOAD)
    return conch_engine_request_unload(engine, request->model, request->unload_dependents);
  CONCH_TRY(conch_engine_allows_requests(engine));
  conch_status status = conch_engine_request_load(engine, request->model, &request->override);
  if (!status || conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED) return status;
  // As in Triton, whatever the cause: the others would tell a proxy that the route is missing, or
  // that the server is down.
  conch_status refusal = conch_invalid("%s", conch_status_message(status));
  conch_status_free(status);
  return refusal;
}
