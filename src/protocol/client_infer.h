// Inference as a client sees it: a request into bytes, and a reply out of them.
//
// Writers fill an empty message, without gRPC's frame, and borrow large values. Readers point into
// their input, whatever its alignment. The caller checks the outputs' sizes against their shapes.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "model/request.h"
#include "protocol/outgoing.h"

// Where a tensor's values lie, if not in the message.
typedef struct conch_client_span {
  const char *region;  // NULL: in the message
  size_t offset, size;
} conch_client_span;

typedef struct conch_client_request {
  conch_text model;
  int64_t version;  // 0: the highest that is ready
  const conch_column *inputs;
  const conch_text *outputs;
  const conch_client_span *input_spans, *output_spans;  // one for each
  size_t input_count, output_count;
  const conch_parameter *parameters;
  size_t parameter_count;
  bool wants_origin;  // only for a server that lists the extension "conch_origin"
} conch_client_request;

typedef struct conch_client_reply {
  conch_text version, hash, device;  // empty if the server did not say
  conch_column *outputs;             // those in shared memory have no values
  size_t output_count;
} conch_client_reply;

conch_status conch_client_write_grpc(const conch_client_request *request, conch_outgoing *outgoing);
conch_status conch_client_read_grpc(conch_text message, conch_arena *arena,
                                    conch_client_reply *out_reply);

// The sizes are Inference-Header-Content-Length; a reply's may be CONCH_HTTP_ABSENT.
conch_status conch_client_write_http(const conch_client_request *request, conch_outgoing *outgoing,
                                     size_t *out_json_size);
conch_status conch_client_read_http(conch_text body, int64_t json_size, conch_arena *arena,
                                    conch_client_reply *out_reply);

// Fills a fresh request for an engine in this process, as a server would have read it. It points
// where `request` does, and ignores spans.
conch_status conch_client_write_local(const conch_client_request *request, conch_request *local);

// For the two wire formats.

enum { CONCH_SPAN_PARAMETERS = 3 };
// Returns how many there are: none for values in the message.
size_t conch_client_span_parameters(const conch_client_span *span,
                                    conch_parameter out_parameters[CONCH_SPAN_PARAMETERS]);
extern const conch_parameter conch_client_origin_parameter;
// Keeps the value if the key is one that a reply has a place for.
void conch_client_take_parameter(conch_text key, conch_text value, conch_client_reply *reply);
