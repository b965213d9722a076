#include "protocol/client_control.h"

#include "codec/number.h"
#include "protocol/client_json.h"

static void write_cuda_region_json(const conch_region_facts *region, conch_json_writer *json) {
  conch_json_begin_object(json);
  conch_json_key(json, "raw_handle");
  conch_json_begin_object(json);
  conch_json_key(json, "b64");
  conch_json_write_base64(json, region->key);
  conch_json_end_object(json);
  conch_json_put_int64(json, "device_id", region->device_id);
  conch_json_key(json, "byte_size");
  conch_json_write_uint64(json, region->byte_size);
  conch_json_end_object(json);
}

static void write_registration(const conch_region_facts *region, bool grpc, conch_bytes *out) {
  bool cuda = region->kind == CONCH_REGION_CUDA;
  if (grpc) {
    conch_proto_encode(cuda ? &conch_cuda_registration_message : &conch_region_message, region,
                       out);
  } else if (cuda) {
    write_cuda_region_json(region, &(conch_json_writer){out});
  } else {
    conch_proto_write_json(&conch_region_message, region, &(conch_json_writer){out});
  }
}

conch_status conch_client_write_control(const conch_call *call, const conch_region_facts *region,
                                        bool grpc, conch_bytes *out_bytes) {
  if (region) {
    write_registration(region, grpc, out_bytes);
  } else if (call->method == CONCH_REPOSITORY_INDEX) {
    if (grpc) {
      conch_proto_encode(&conch_index_query_message, &(conch_index_query){.ready = true},
                         out_bytes);
    } else {
      conch_bytes_append_string(out_bytes, "{\"ready\":true}");
    }
  } else if (grpc) {
    char digits[CONCH_NUMBER_ROOM];
    conch_model_query query = {call->name, {digits}};  // a region's name has the same field
    if (call->version) query.version.size = conch_print_int64(digits, call->version) - digits;
    conch_proto_encode(&conch_model_query_message, &query, out_bytes);
  }
  return conch_bytes_status(out_bytes);
}

conch_status conch_client_read_control(conch_method method, conch_text reply, bool grpc,
                                       conch_arena *arena, conch_control_answer *out_answer) {
  memset(out_answer, 0, sizeof(*out_answer));
  const conch_proto_message *message;
  switch (method) {
  case CONCH_SERVER_METADATA: message = &conch_server_metadata_message; break;
  case CONCH_MODEL_CONFIG: message = &conch_config_reply_message; break;
  case CONCH_REPOSITORY_INDEX: message = &conch_repository_index_message; break;
  default: return CONCH_OK;
  }
  // Over HTTP, a message of one field is sent as that field alone.
  CONCH_TRY(
      grpc ? conch_proto_decode(message, reply, arena, out_answer)
           : conch_client_read_json(message, message->field_count == 1, reply, arena, out_answer));
  if (method != CONCH_MODEL_CONFIG || out_answer->model.config) return CONCH_OK;
  return conch_invalid("the reply has no config");
}
