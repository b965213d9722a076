// What a client is told before it starts.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/log.h"
#include "base/status.h"
#include "codec/compress.h"
#include "model/backend.h"
#include "net/tls.h"

typedef struct conch_address {
  const char *url;        // complete: "grpc://[::1]:8001"
  const char *authority;  // "[::1]:8001"
  const char *host, *port;
  bool grpc, secure;
} conch_address;

typedef struct conch_header {
  const char *name, *value;  // the name is in lower case
} conch_header;

// It lives in its own arena, with all that it points to but the back ends.
typedef struct conch_client_options {
  conch_arena arena;
  conch_status mistake;  // the first

  conch_address *servers;  // in the order in which to try them
  size_t server_count;
  conch_header *headers;
  size_t header_count;
  conch_tls_files tls_files;
  conch_tls_context *tls;  // only in a copy, and if a server needs it
  conch_text *outputs;     // none: all
  size_t output_count;
  int64_t version;
  int64_t timeout;  // in nanoseconds, or CONCH_NEVER
  unsigned attempts;
  conch_compression compression;
  size_t shared_memory_threshold;
  int gpu;  // of the batches' CUDA memory
  void (*warn)(void *context, const char *message);
  void *warn_context;

  const char *fallback;  // optional
  size_t fallback_threads;
  const conch_backend *const *backends;
} conch_settings;

// With the defaults; NULL without memory.
CONCH_MUST_USE conch_settings *conch_settings_create(const conch_backend *const *backends);
void conch_settings_destroy(conch_settings *settings);
// One that is ready to connect with. Fails with the settings' mistake, if they have one or are
// NULL.
conch_status conch_settings_copy(const conch_settings *settings, conch_settings **out_copy);

conch_status conch_settings_add_server(conch_settings *settings, const char *url, bool preferred);
conch_status conch_settings_add_header(conch_settings *settings, const char *name,
                                       const char *value);
conch_status conch_settings_set_tls(conch_settings *settings, conch_tls_files files);
conch_status conch_settings_add_output(conch_settings *settings, const char *name);
conch_status conch_settings_set_fallback(conch_settings *settings, const char *path);

// One that hands warnings to the settings' handler.
conch_logger conch_settings_logger(const conch_settings *settings);
