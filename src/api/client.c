// The public options and clients.
#include "conch/client.h"

#include "api/backends.h"
#include "api/fork_gate.h"
#include "api/load_options.h"
#include "base/clock.h"
#include "client/call.h"
#include "client/discovery.h"

conch_client_options *conch_client_options_create(void) {
  return conch_settings_create(conch_builtin_backends);
}

void conch_client_options_destroy(conch_client_options *options) {
  conch_settings_destroy(options);
}

// Options that are NULL or hold a mistake take no more settings.
static bool is_sound(const conch_client_options *options) {
  return options && !options->mistake;
}

void conch_client_options_add_server(conch_client_options *options, const char *url) {
  if (is_sound(options)) options->mistake = conch_settings_add_server(options, url, false);
}

void conch_client_options_prefer_server(conch_client_options *options, const char *url) {
  if (is_sound(options)) options->mistake = conch_settings_add_server(options, url, true);
}

void conch_client_options_add_header(conch_client_options *options, const char *name,
                                     const char *value) {
  if (is_sound(options)) options->mistake = conch_settings_add_header(options, name, value);
}

void conch_client_options_set_tls(conch_client_options *options, const char *roots,
                                  const char *certificate, const char *key) {
  conch_tls_files files = {.certificate = certificate, .key = key, .roots = roots};
  if (is_sound(options)) options->mistake = conch_settings_set_tls(options, files);
}

void conch_client_options_set_fallback(conch_client_options *options, const char *path) {
  if (is_sound(options)) options->mistake = conch_settings_set_fallback(options, path);
}

void conch_client_options_set_fallback_threads(conch_client_options *options, size_t threads) {
  if (!is_sound(options)) return;
  if (threads > CONCH_MOST_THREADS)
    options->mistake = conch_invalid("a fallback has at most %d threads", CONCH_MOST_THREADS);
  options->fallback_threads = threads;
}

void conch_client_options_set_version(conch_client_options *options, int64_t version) {
  if (!is_sound(options)) return;
  if (version < 0) options->mistake = conch_invalid("a version cannot be negative");
  options->version = version;
}

void conch_client_options_add_output(conch_client_options *options, const char *name) {
  if (is_sound(options)) options->mistake = conch_settings_add_output(options, name);
}

void conch_client_options_set_timeout(conch_client_options *options, double seconds) {
  if (!is_sound(options)) return;
  if (!(seconds >= 0)) options->mistake = conch_invalid("a timeout must be 0 or more seconds");
  options->timeout = seconds > 0 && seconds < 1e9 ? (int64_t)(seconds * 1e9) : CONCH_NEVER;
}

void conch_client_options_set_attempts(conch_client_options *options, unsigned attempts) {
  if (!is_sound(options)) return;
  if (!attempts) options->mistake = conch_invalid("a call needs at least one attempt");
  options->attempts = attempts;
}

void conch_client_options_set_compression(conch_client_options *options, const char *name) {
  conch_text text = conch_text_of(name);
  if (!is_sound(options) || conch_compression_parse(text, &options->compression)) return;
  options->mistake =
      conch_invalid("compression '%.*s' is not identity, gzip or deflate", CONCH_SHOW(text));
}

void conch_client_options_set_shared_memory_threshold(conch_client_options *options, size_t bytes) {
  if (is_sound(options)) options->shared_memory_threshold = bytes;
}

void conch_client_options_set_cuda_device(conch_client_options *options, unsigned device) {
  if (is_sound(options)) options->gpu = (int)CONCH_MIN(device, INT32_MAX);
}

void conch_client_options_set_warning_handler(conch_client_options *options,
                                              void (*warn)(void *context, const char *message),
                                              void *context) {
  if (!is_sound(options)) return;
  options->warn = warn;
  options->warn_context = context;
}

conch_error *conch_client_discover(const conch_client_options *options,
                                   void (*found)(void *context, const char *server,
                                                 const char *model, int64_t version),
                                   void *context) {
  return found ? conch_discover(options, found, context) : conch_invalid("`found` is NULL");
}

conch_error *conch_client_create(const conch_client_options *options, const char *model,
                                 conch_client **out_client) {
  CONCH_TRY(conch_client_open(options, model, out_client));
  (*out_client)->forks_before = conch_fork_watch();
  return CONCH_OK;
}

void conch_client_destroy(conch_client *client) {
  if (client && client->forks_before == conch_fork_count()) conch_client_close(client);
}

static const char *describe(const conch_signature *signatures, size_t count, size_t index,
                            conch_type *out_type, const int64_t **out_shape, size_t *out_rank) {
  if (index >= count) return NULL;
  if (out_type) *out_type = (conch_type)signatures[index].type;
  if (out_shape) *out_shape = signatures[index].shape;
  if (out_rank) *out_rank = signatures[index].rank;
  return signatures[index].name.data;
}

const char *conch_client_describe_input(const conch_client *client, size_t index,
                                        conch_type *out_type, const int64_t **out_shape,
                                        size_t *out_rank) {
  return describe(client->inputs, client->input_count, index, out_type, out_shape, out_rank);
}

const char *conch_client_describe_output(const conch_client *client, size_t index,
                                         conch_type *out_type, const int64_t **out_shape,
                                         size_t *out_rank) {
  return describe(client->outputs, client->output_count, index, out_type, out_shape, out_rank);
}

conch_error *conch_client_run(conch_client *client, conch_batch *const *batches, size_t count) {
  CONCH_TRY(conch_fork_check(client->forks_before, "a client"));
  return conch_call_run(client, batches, count);
}

conch_error *conch_client_start(conch_client *client, conch_batch *const *batches, size_t count,
                                void (*done)(void *context, conch_error *error), void *context) {
  if (!done) return conch_invalid("`done` is NULL");
  CONCH_TRY(conch_fork_check(client->forks_before, "a client"));
  return conch_call_start(client, batches, count, done, context);
}
