// The calls besides inference that a client makes, over either protocol:
//
//   CONCH_SERVER_METADATA           gives a conch_server_metadata
//   CONCH_MODEL_CONFIG              gives a conch_config_reply
//   CONCH_REPOSITORY_INDEX          gives a conch_repository_index of the ready versions
//   CONCH_{SYSTEM,CUDA}_MEMORY_{REGISTER,UNREGISTER}
#pragma once

#include "protocol/call.h"
#include "protocol/messages.h"

typedef union conch_control_answer {
  conch_server_metadata server;
  conch_config_reply model;  // its config is never NULL
  conch_repository_index index;
} conch_control_answer;

// Appends the body, or the message without its frame. `region` is NULL but for a registration.
conch_status conch_client_write_control(const conch_call *call, const conch_region_facts *region,
                                        bool grpc, conch_bytes *out_bytes);

// The answer points into `reply` and `arena`.
conch_status conch_client_read_control(conch_method method, conch_text reply, bool grpc,
                                       conch_arena *arena, conch_control_answer *out_answer);
