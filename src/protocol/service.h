// Every call but inference, answered from the engine at once. Thread-safe. An I/O thread may call
// it, except to load, unload or list models, which reads their files.
#pragma once

#include <stdbool.h>

#include "base/status.h"
#include "base/text.h"
#include "engine/engine.h"
#include "protocol/call.h"
#include "protocol/outgoing.h"
#include "protocol/regions.h"
#include "protocol/tracer.h"

// Cheap to make for each call.
typedef struct conch_service {
  conch_engine *engine;
  conch_regions *regions;  // NULL for a client that may not use shared memory
  conch_tracer *tracer;
  bool strict_readiness;  // the server is ready only if no model is unavailable
  bool draining;          // it is live, but neither it nor any model is ready
} conch_service;

// Both append to `outgoing` without borrowing.

// The body is CONCH_HTTP_JSON, or empty. `out_http_status` is 200, or 400 for "not ready".
conch_status conch_service_answer_http(const conch_service *service, const conch_call *call,
                                       conch_text body, conch_outgoing *outgoing,
                                       int *out_http_status);

// Takes a message without its frame, and gives a framed one.
conch_status conch_service_answer_grpc(const conch_service *service, conch_method method,
                                       conch_text message, conch_outgoing *outgoing);
