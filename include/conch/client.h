/* Runs batches through one model: on a conch or Triton server or, when none answers, in this
 * process.
 *
 *   conch_batch_reset(batch, jet_count);
 *   for each jet:  conch_batch_input(batch, "features", jet, CONCH_FP32, shape, 2, &values);
 *   conch_client_run(client, &batch, 1);
 *   for each jet:  conch_batch_output(batch, "softmax", jet, CONCH_FP32, &scores, &count);
 *
 * A batch is a number of items, such as the jets of an event. Shapes are those of one item, without
 * a batch dimension. Items of equal shape travel as one request; the caller never needs to know.
 *
 * Any thread may use a client, but its calls run one after another: give each busy thread its own.
 * Options and batches belong to one thread at a time. Strings and shapes passed in are copied.
 * Results named `out_` may be NULL if they are not wanted, except for handles and input values.
 *
 * A forked child must create clients of its own: those that it inherited, and their batches, give
 * errors and are not freed. */
#ifndef CONCH_CLIENT_H
#define CONCH_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "conch/conch.h"
#include "conch/error.h"
#include "conch/type.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct conch_client_options conch_client_options;
typedef struct conch_client conch_client;
typedef struct conch_batch conch_batch;

/* ---- Options ----
 * Setters cannot fail: the first mistake is kept, and reported by whatever uses the options. That
 * includes the NULL that conch_client_options_create gives without memory. */

CONCH_API conch_client_options *conch_client_options_create(void);
CONCH_API void conch_client_options_destroy(conch_client_options *options);

/* "grpc://HOST[:8001]" or "http://HOST[:8000]"; without a scheme, gRPC; with TLS, "grpcs://" or
 * "https://". Servers are tried in the order in which they were added, after the preferred one,
 * which need not have been. */
CONCH_API void conch_client_options_add_server(conch_client_options *options, const char *url);
CONCH_API void conch_client_options_prefer_server(conch_client_options *options, const char *url);
/* The paths of PEM files, each of which may be NULL. A server's certificate must name its host and
 * lead to one of `roots`, by default the system's. The other two are for a server that wants a
 * certificate of its clients. They are read when a client is created. */
CONCH_API void conch_client_options_set_tls(conch_client_options *options, const char *roots,
                                            const char *certificate, const char *key);
/* Sent with every request to every server. */
CONCH_API void conch_client_options_add_header(conch_client_options *options, const char *name,
                                               const char *value);

/* A model repository, the model's folder or a bare model file, to run in this process when no
 * server answers or none is listed. It is loaded on first need, once for all clients. A server
 * whose model differs from it is an error. */
CONCH_API void conch_client_options_set_fallback(conch_client_options *options, const char *path);
/* The default, 1, is the caller's thread alone. 0 is one per core. */
CONCH_API void conch_client_options_set_fallback_threads(conch_client_options *options,
                                                         size_t threads);

/* The default, 0, is the highest that is ready. */
CONCH_API void conch_client_options_set_version(conch_client_options *options, int64_t version);
/* Fetches only the outputs that were added. The default is all. */
CONCH_API void conch_client_options_add_output(conch_client_options *options, const char *name);

/* The deadline of each attempt at a call. The default, 0, is none. */
CONCH_API void conch_client_options_set_timeout(conch_client_options *options, double seconds);
/* How often a call is tried on one server before the next has its turn. The default is 3. */
CONCH_API void conch_client_options_set_attempts(conch_client_options *options, unsigned attempts);
/* "gzip", "deflate" or the default, "identity". */
CONCH_API void conch_client_options_set_compression(conch_client_options *options,
                                                    const char *name);
/* Tensors of at least this size go through shared memory if the server proves to see it. The
 * default is where that becomes faster; SIZE_MAX turns it off. */
CONCH_API void conch_client_options_set_shared_memory_threshold(conch_client_options *options,
                                                                size_t bytes);
/* The GPU whose memory conch_batch_cuda_input and conch_batch_cuda_output give. The default is 0.
 */
CONCH_API void conch_client_options_set_cuda_device(conch_client_options *options, unsigned device);
/* Hears of what a call survived, such as a lost server. It must not use the client. */
CONCH_API void conch_client_options_set_warning_handler(
    conch_client_options *options, void (*warn)(void *context, const char *message), void *context);

/* Calls `found` for each version that is ready on each server that answers. Fails if none does. */
CONCH_API conch_error *conch_client_discover(const conch_client_options *options,
                                             void (*found)(void *context, const char *server,
                                                           const char *model, int64_t version),
                                             void *context);

/* ---- Clients ---- */

/* Learns the model's inputs and outputs from the first server that has it, or from the fallback.
 * The options may be destroyed afterwards. */
CONCH_API conch_error *conch_client_create(const conch_client_options *options, const char *model,
                                           conch_client **out_client);
/* After its batches, and not from one of its callbacks. */
CONCH_API void conch_client_destroy(conch_client *client);

/* The name of an input, or of an output that is fetched; NULL past the last. In the shape, -1 is a
 * dimension that varies. What they give lives as long as the client. */
CONCH_API const char *conch_client_describe_input(const conch_client *client, size_t index,
                                                  conch_type *out_type, const int64_t **out_shape,
                                                  size_t *out_rank);
CONCH_API const char *conch_client_describe_output(const conch_client *client, size_t index,
                                                   conch_type *out_type, const int64_t **out_shape,
                                                   size_t *out_rank);

/* Runs the batches, with all their requests in flight together, on the calling thread. The error
 * is that of the first item that failed, and names it; the other items have their results. */
CONCH_API conch_error *conch_client_run(conch_client *client, conch_batch *const *batches,
                                        size_t count);
/* The same on the client's own thread, which calls `done` exactly once unless this call fails.
 * `done` takes the error, and may start more. Until then the batches must be left alone. */
CONCH_API conch_error *conch_client_start(conch_client *client, conch_batch *const *batches,
                                          size_t count,
                                          void (*done)(void *context, conch_error *error),
                                          void *context);

/* ---- Batches ---- */

/* In place of an item's number: all items, which have one shape, end to end. */
#define CONCH_ALL_ITEMS SIZE_MAX

/* It starts with no items. Keep it from event to event, for it reuses its memory. */
CONCH_API conch_error *conch_batch_create(conch_client *client, conch_batch **out_batch);
CONCH_API void conch_batch_destroy(conch_batch *batch);

/* Forgets inputs, parameters and results, and sets the number of items. Mode and minimum lengths
 * stay. A batch of 0 items succeeds and sends nothing. */
CONCH_API conch_error *conch_batch_reset(conch_batch *batch, size_t items);

/* Gives an item its shape, and room for its values, to be filled before the run. The room lasts
 * until the reset. `shape` may be NULL if none of the input's dimensions varies. */
CONCH_API conch_error *conch_batch_input(conch_batch *batch, const char *name, size_t item,
                                         conch_type type, const int64_t *shape, size_t rank,
                                         void **out_values);
/* The same for values that lie elsewhere. They are not copied, and must last through the run. */
CONCH_API conch_error *conch_batch_borrow_input(conch_batch *batch, const char *name, size_t item,
                                                conch_type type, const int64_t *shape, size_t rank,
                                                const void *values);
/* For a CONCH_STRING input: copies one string per element. Without `sizes`, each ends in NUL. */
CONCH_API conch_error *conch_batch_input_strings(conch_batch *batch, const char *name, size_t item,
                                                 const int64_t *shape, size_t rank,
                                                 const char *const *strings, const size_t *sizes);

/* Room in a GPU's memory, in its primary context, for the values of all items, end to end. A server
 * on the same GPU uses them where they lie; otherwise they are copied through the host. The room
 * lasts until the reset. Work that writes an input must be complete before the run. An output's
 * room is asked for before the run, with the shape that every item must then have, and is filled
 * when the run returns. */
CONCH_API conch_error *conch_batch_cuda_input(conch_batch *batch, const char *name, conch_type type,
                                              const int64_t *shape, size_t rank, void **out_values);
CONCH_API conch_error *conch_batch_cuda_output(conch_batch *batch, const char *name,
                                               conch_type type, const int64_t *shape, size_t rank,
                                               void **out_values);

/* Pads every dimension that varies in this input with zeros, at the end, to at least `length`. */
CONCH_API conch_error *conch_batch_set_minimum_length(conch_batch *batch, const char *name,
                                                      int64_t length);

typedef enum conch_batch_mode {
  CONCH_BATCH_AUTOMATIC = 0,   /* the default: one request for each shape, if the model allows */
  CONCH_BATCH_RECTANGULAR = 1, /* every item is padded to the longest */
  CONCH_BATCH_RAGGED = 2       /* one request for each item */
} conch_batch_mode;

CONCH_API conch_error *conch_batch_set_mode(conch_batch *batch, conch_batch_mode mode);

/* Request parameters, such as "priority". A batch with a "sequence_id" is never sent twice. */
CONCH_API conch_error *conch_batch_set_bool(conch_batch *batch, const char *key, bool value);
CONCH_API conch_error *conch_batch_set_integer(conch_batch *batch, const char *key, int64_t value);
CONCH_API conch_error *conch_batch_set_real(conch_batch *batch, const char *key, double value);
CONCH_API conch_error *conch_batch_set_string(conch_batch *batch, const char *key,
                                              const char *value);

/* ---- Results ----
 * They last until the batch's next run or reset. For an item that failed, these give its error. */

/* The values are aligned for their type; the count is of elements. */
CONCH_API conch_error *conch_batch_output(conch_batch *batch, const char *name, size_t item,
                                          conch_type type, const void **out_values,
                                          size_t *out_count);
/* The strings do not end in NUL. */
CONCH_API conch_error *conch_batch_output_strings(conch_batch *batch, const char *name, size_t item,
                                                  const char *const **out_strings,
                                                  const size_t **out_sizes, size_t *out_count);
CONCH_API conch_error *conch_batch_output_shape(conch_batch *batch, const char *name, size_t item,
                                                const int64_t **out_shape, size_t *out_rank);

typedef enum conch_origin_field {
  CONCH_ORIGIN_SERVER = 0,  /* its URL, or "fallback" */
  CONCH_ORIGIN_VERSION = 1, /* of the model */
  CONCH_ORIGIN_HASH = 2,    /* of the model's files; only conch tells */
  CONCH_ORIGIN_DEVICE = 3   /* the one that ran; only conch tells */
} conch_origin_field;

/* What answered one item. NULL if that is not known. */
CONCH_API const char *conch_batch_origin(const conch_batch *batch, size_t item,
                                         conch_origin_field field);

#ifdef __cplusplus
}
#endif

#endif
