// Who may make which call: Triton's restricted APIs, and a guard against web pages.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "protocol/call.h"
#include "protocol/http.h"

// Triton's groups of calls. Those from CONCH_API_SHARED_MEMORY on control the server.
typedef enum conch_api {
  CONCH_API_INFERENCE,
  CONCH_API_HEALTH,
  CONCH_API_METADATA,
  CONCH_API_MODEL_CONFIG,
  CONCH_API_STATISTICS,
  CONCH_API_SHARED_MEMORY,
  CONCH_API_MODEL_REPOSITORY,
  CONCH_API_TRACE,
  CONCH_API_LOGGING,
  CONCH_API_COUNT,
} conch_api;

// A header that a call must carry. No message ever holds the secret.
typedef struct conch_key {
  const char *header;  // in lower case; NULL if none is needed
  conch_text secret;
} conch_key;

// Of one port. Zeroed, everything is open.
typedef struct conch_access {
  conch_key keys[CONCH_API_COUNT];
} conch_access;

// Adds Triton's "API,API:NAME=SECRET". Over gRPC the header is "triton-grpc-protocol-NAME".
conch_status conch_access_restrict(conch_access *access, conch_text rule, bool grpc,
                                   conch_arena *arena);

// NULL if the method is open to all.
const conch_key *conch_access_key(const conch_access *access, conch_method method);
// The time that it takes depends only on the length of `offered`.
bool conch_key_fits(const conch_key *key, conch_text offered);
CONCH_FAILURE conch_status conch_key_missing(const conch_key *key, bool grpc);

// `local_name` is the address that the port was given, if only this machine can reach it and no
// certificate vouches for its name; otherwise NULL.
conch_status conch_access_check_http(const conch_access *access, const char *local_name,
                                     conch_method method, const conch_http_head *head);
