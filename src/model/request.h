// What every way in submits to the engine, and what comes back.
//
// The caller fills a request and submits it. `respond` is then called one or more times, the last
// time with `final` set: always, and whatever goes wrong. The calls come in order and never
// overlap, but from any thread, and possibly before the submit returns.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"
#include "tensor/column.h"

typedef struct conch_request conch_request;
typedef struct conch_response conch_response;

typedef enum conch_parameter_kind {
  CONCH_PARAMETER_BOOL = 1,
  CONCH_PARAMETER_INT64,
  CONCH_PARAMETER_STRING,
  CONCH_PARAMETER_DOUBLE,
  CONCH_PARAMETER_UINT64,
} conch_parameter_kind;

typedef struct conch_parameter {
  conch_text key;
  conch_parameter_kind kind;
  union {
    bool boolean;
    int64_t int64;
    conch_text string;
    double real;
    uint64_t uint64;
  };
} conch_parameter;

typedef struct conch_wanted_output {
  conch_text name;
  // Optional: memory for the values, which then must fit in `capacity` bytes. A lone request's back
  // end writes there directly, so after an error the contents are undefined.
  void *destination;  // on the host
  size_t capacity;
  conch_buffer *buffer;  // or in a device's buffer, from `start`
  size_t start;
  bool on_host;  // whatever the request's `takes_memory`
} conch_wanted_output;

static inline bool conch_wanted_output_has_place(const conch_wanted_output *wanted) {
  return wanted->destination || wanted->buffer;
}

// Whether the submitting thread may run the model, which saves two hand-overs.
typedef enum conch_lending {
  CONCH_LEND_NOTHING,
  CONCH_LEND_BRIEFLY,  // an I/O thread: only work measured under about 20 microseconds
  CONCH_LEND_FREELY,   // a caller that would only wait
} conch_lending;

// What made a result. It lives as long as the response.
typedef struct conch_origin {
  conch_text model;
  int64_t version;
  const char *hash;    // of the model's files, in hexadecimal
  const char *device;  // the one that ran; NULL if none did
  const char *server;  // the URL of the one that answered; NULL if this process did
} conch_origin;

// How the engine hears of a change to a request that it holds.
typedef struct conch_request_holder {
  void (*flow_changed)(conch_request *request);
  void (*destroyed)(conch_request *request);
} conch_request_holder;

struct conch_request {
  // Freed with the request. It is the engine's from the submit to the final response.
  conch_arena arena;

  // What these point to must last until the final response. Values are never written to.
  conch_text id;
  conch_column *inputs;  // on the host or a device
  size_t input_count;
  conch_wanted_output *outputs;  // none: the model's default ones, usually all
  size_t output_count;
  conch_parameter *parameters;  // for the back end
  size_t parameter_count;

  uint64_t priority;    // 1 is highest; 0 is the model's default
  uint64_t timeout_us;  // for the time in the queue; 0 is the model's default
  int64_t deadline;     // on conch_now()'s clock; CONCH_NEVER unless set
  conch_lending lending;
  bool takes_streams;                    // without it, a decoupled model refuses the request
  bool any_native_type;                  // inputs may have any of the model's `native_types`
  const conch_memory_ops *takes_memory;  // outputs in this memory are not copied to the host

  // Takes the response. It must not block.
  void (*respond)(conch_response *response);
  void *context;

  // The rest is not the caller's.
  atomic_int references;
  atomic_bool cancelled, paused;
  _Atomic(const conch_request_holder *) holder;
  struct conch_ticket *ticket;
  int64_t waited;  // in an ensemble before it was submitted, which counts towards `timeout_us`
};

struct conch_response {
  conch_arena arena;
  conch_request *request;  // kept alive by the response
  conch_status status;     // an error is always final, and has no outputs
  bool final;              // a decoupled model's final response may have no outputs
  conch_origin origin;
  int64_t busy;           // nanoseconds of its batch's run, in proportion to its entries; if final
  conch_column *outputs;  // in the order asked for; their buffers are kept alive by the response
  size_t output_count;
};

// NULL without memory. The caller's reference is its own: it may release it at any time.
CONCH_MUST_USE conch_request *conch_request_create(void);
conch_request *conch_request_retain(conch_request *request);
void conch_request_release(conch_request *request);

// From any thread, at any time. A queued request ends at once, possibly within this call; a running
// one ends when its back end notices, and may still succeed.
void conch_request_cancel(conch_request *request);
// Asks a streaming model to hold back while the reader is slow, or to go on.
void conch_request_set_paused(conch_request *request, bool paused);

const conch_parameter *conch_request_parameter(const conch_request *request, const char *key);

// From any thread.
void conch_response_free(conch_response *response);
