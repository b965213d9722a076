// Inference as bytes: requests into a conch_request, and a conch_response out again.
//
// Readers fill a fresh request from its own arena and point into their input wherever they can, so
// the input must last until the last response has been written. Raw values keep whatever alignment
// they came with. What a reader allocates is bounded by a small multiple of the input's size,
// whatever the input claims. The engine, not the reader, checks a request against its model.
//
// Writers append to an outgoing message, which may borrow from the response: see outgoing.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"
#include "base/text.h"
#include "engine/model.h"
#include "model/config.h"
#include "model/request.h"
#include "protocol/outgoing.h"
#include "protocol/spans.h"

// Of each, in one request.
enum { CONCH_MOST_TENSORS = 4096, CONCH_MOST_PARAMETERS = 1024 };

// How one output should travel.
typedef struct conch_output_form {
  bool binary;       // over HTTP: after the JSON rather than in it
  uint64_t classes;  // if not 0, this many of the best scores go in its place
} conch_output_form;

// What a request says that is not for the engine. Keep it until its responses are written; it
// points where the request does.
typedef struct conch_infer_form {
  conch_text model;  // gRPC only; over HTTP the path has these two
  int64_t version;
  bool wants_empty_final;      // a stream should mark the end even with nothing left to send
  conch_output_form unlisted;  // for a request that lists no outputs
  conch_output_form *outputs;  // one for each that it lists
  bool classifies;
  conch_spans spans;  // to be bound before the submit, and released after the last response
} conch_infer_form;

// A request with this bool parameter gets the two after it, as strings, in its responses.
#define CONCH_ORIGIN_PARAMETER "conch_origin"
#define CONCH_HASH_PARAMETER "conch_hash"
#define CONCH_DEVICE_PARAMETER "conch_device"

// `body` is already inflated, and `json_size` is the head's. `config` is consulted only if that is
// 0, when the body is the values of the model's one input.
conch_status conch_infer_read_http(conch_text body, int64_t json_size,
                                   const conch_model_config *config, conch_request *request,
                                   conch_infer_form *out_form);

// How the response's output number `index` should travel.
const conch_output_form *conch_infer_form_of(const conch_response *response,
                                             const conch_infer_form *form, size_t index);
bool conch_infer_is_in_shared_memory(const conch_response *response, size_t index);

// Before a response is written: classifies the outputs that ask for it, and turns the response into
// an error if that fails or its shared memory has broken.
void conch_infer_complete(const conch_model *model, const conch_infer_form *form,
                          conch_response *response);

// The body for a response that succeeded, into an empty message. `out_json_size` is for the reply's
// head: if it is 0 the body is all CONCH_HTTP_JSON, and otherwise CONCH_HTTP_BINARY.
conch_status conch_infer_write_http(const conch_response *response, const conch_infer_form *form,
                                    conch_outgoing *outgoing, size_t *out_json_size);

// A ModelInferRequest, without its frame. Even on failure the form's model and version and the
// request's id are set if they could be read, to count the refusal and to address the error.
conch_status conch_infer_read_grpc(conch_text message, conch_request *request,
                                   conch_infer_form *out_form);
// Whether that would have to parse at most `most` bytes. Raw contents are only pointed at.
bool conch_infer_grpc_parses_at_most(conch_text message, size_t most);

// A framed ModelInferResponse, for a response that succeeded.
conch_status conch_infer_write_grpc(const conch_response *response, conch_outgoing *outgoing);

// A framed ModelStreamInferResponse, for any response, a failed one too. It appends nothing for a
// final response without outputs, unless the request asked for that.
conch_status conch_infer_write_stream(const conch_response *response, const conch_infer_form *form,
                                      conch_outgoing *outgoing);
// The same for a request that never reached a model. `error` is borrowed.
conch_status conch_infer_write_stream_error(conch_text id, conch_status error,
                                            conch_outgoing *outgoing);
