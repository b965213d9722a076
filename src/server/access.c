#include "server/access.h"

#include <limits.h>
#include <unistd.h>

#include "protocol/http_grammar.h"

static const char *const api_names[CONCH_API_COUNT] = {
    [CONCH_API_INFERENCE] = "inference",
    [CONCH_API_HEALTH] = "health",
    [CONCH_API_METADATA] = "metadata",
    [CONCH_API_MODEL_CONFIG] = "model-config",
    [CONCH_API_STATISTICS] = "statistics",
    [CONCH_API_SHARED_MEMORY] = "shared-memory",
    [CONCH_API_MODEL_REPOSITORY] = "model-repository",
    [CONCH_API_TRACE] = "trace",
    [CONCH_API_LOGGING] = "logging",
};

// A method that is not listed is inference.
static const conch_api apis[CONCH_METHOD_COUNT] = {
    [CONCH_HEALTH_CHECK] = CONCH_API_HEALTH,
    [CONCH_SERVER_LIVE] = CONCH_API_HEALTH,
    [CONCH_SERVER_READY] = CONCH_API_HEALTH,
    [CONCH_MODEL_IS_READY] = CONCH_API_HEALTH,
    [CONCH_SERVER_METADATA] = CONCH_API_METADATA,
    [CONCH_MODEL_METADATA] = CONCH_API_METADATA,
    [CONCH_MODEL_CONFIG] = CONCH_API_MODEL_CONFIG,
    [CONCH_MODEL_STATISTICS] = CONCH_API_STATISTICS,
    [CONCH_REPOSITORY_INDEX] = CONCH_API_MODEL_REPOSITORY,
    [CONCH_OPENAI_MODELS] = CONCH_API_MODEL_REPOSITORY,
    [CONCH_REPOSITORY_LOAD] = CONCH_API_MODEL_REPOSITORY,
    [CONCH_REPOSITORY_UNLOAD] = CONCH_API_MODEL_REPOSITORY,
    [CONCH_SYSTEM_MEMORY_STATUS] = CONCH_API_SHARED_MEMORY,
    [CONCH_SYSTEM_MEMORY_REGISTER] = CONCH_API_SHARED_MEMORY,
    [CONCH_SYSTEM_MEMORY_UNREGISTER] = CONCH_API_SHARED_MEMORY,
    [CONCH_CUDA_MEMORY_STATUS] = CONCH_API_SHARED_MEMORY,
    [CONCH_CUDA_MEMORY_REGISTER] = CONCH_API_SHARED_MEMORY,
    [CONCH_CUDA_MEMORY_UNREGISTER] = CONCH_API_SHARED_MEMORY,
    [CONCH_TRACE_SETTINGS] = CONCH_API_TRACE,
    [CONCH_LOG_SETTINGS] = CONCH_API_LOGGING,
};

// Keys. A rule that is mistyped may have its secret anywhere, so errors quote no part of it.

static conch_status read_key(conch_text rest, bool grpc, conch_arena *arena, conch_key *out_key) {
  conch_text name = conch_text_cut(&rest, '=');
  bool valid = name.size && rest.size && conch_text_trim(rest).size == rest.size;
  for (size_t i = 0; i < name.size; i++) valid &= conch_http_is_token(name.data[i]);
  for (size_t i = 0; i < rest.size; i++) valid &= conch_http_is_text(rest.data[i]);
  if (!valid) return conch_invalid("expected APIS:KEY=VALUE, where KEY and VALUE make a header");
  char *header = conch_arena_printf(arena, "%s%.*s", grpc ? "triton-grpc-protocol-" : "",
                                    (int)name.size, name.data);
  *out_key = (conch_key){header, conch_arena_copy_text(arena, rest)};
  if (!header || !out_key->secret.data) return conch_out_of_memory();
  for (char *c = header; *c; c++) *c = conch_ascii_lower(*c);
  return CONCH_OK;
}

conch_status conch_access_restrict(conch_access *access, conch_text rule, bool grpc,
                                   conch_arena *arena) {
  conch_text names = conch_text_cut(&rule, ':');
  conch_key key = {0};
  CONCH_TRY(read_key(rule, grpc, arena, &key));
  do {
    conch_text name = conch_text_trim(conch_text_cut(&names, ','));
    size_t api = 0;
    while (api < CONCH_API_COUNT && !conch_text_is(name, api_names[api])) api++;
    if (api == CONCH_API_COUNT) {
      return conch_invalid(
          "each API must be one of health, metadata, inference, shared-memory, "
          "model-config, model-repository, statistics, trace and logging");
    }
    if (access->keys[api].header) return conch_invalid("'%s' is restricted twice", api_names[api]);
    access->keys[api] = key;
  } while (names.size);
  return CONCH_OK;
}

const conch_key *conch_access_key(const conch_access *access, conch_method method) {
  const conch_key *key = &access->keys[apis[method]];
  return key->header ? key : NULL;
}

bool conch_key_fits(const conch_key *key, conch_text offered) {
  volatile size_t difference = offered.size ^ key->secret.size;  // so that no loop is cut short
  for (size_t i = 0; i < offered.size; i++) {
    difference |= (unsigned char)(offered.data[i] ^ key->secret.data[i % key->secret.size]);
  }
  return difference == 0;
}

// The codes and the words are Triton's.
conch_status conch_key_missing(const conch_key *key, bool grpc) {
  return conch_fail(grpc ? CONCH_UNAVAILABLE : CONCH_PERMISSION_DENIED,
                    "This %s is restricted, expecting header '%s'", grpc ? "protocol" : "API",
                    key->header);
}

// OpenAI's clients send their key as a bearer token.
static bool carries_key(const conch_http_head *head, const conch_key *key) {
  conch_text token = conch_http_field(head, "authorization");
  bool is_bearer = conch_text_is_caseless(conch_text_cut(&token, ' '), "bearer");
  return conch_key_fits(key, conch_http_field(head, key->header)) ||
         (is_bearer && conch_key_fits(key, conch_text_trim(token)));
}

// Web pages. A browser lets any of them post to any address, but says so in headers that the page
// cannot remove. The server has no page of its own, so no origin is a friendly one.

static bool has_field(const conch_http_head *head, const char *name) {
  return conch_http_field(head, name).data != NULL;
}

static bool comes_from_a_page(const conch_http_head *head) {
  conch_text site = conch_http_field(head, "sec-fetch-site");
  return has_field(head, "origin") || (site.data && !conch_text_is(site, "none"));
}

// Whether it is a name that no one else's DNS can point here.
static bool is_local_host(conch_text host, const char *local_name) {
  if (conch_text_starts_with(host, "[")) return true;
  host = conch_text_cut(&host, ':');
  bool numeric = true;
  for (size_t i = 0; i < host.size; i++) numeric &= strchr("0123456789.", host.data[i]) != NULL;
  char own[HOST_NAME_MAX + 1] = "";
  gethostname(own, sizeof(own) - 1);
  return numeric || conch_text_is_caseless(host, "localhost") ||
         conch_text_ends_with(host, ".localhost") || conch_text_is_caseless(host, local_name) ||
         conch_text_is_caseless(host, own);
}

// A page can add such a header too, but then only reads: whatever it posts has an Origin.
static bool comes_through_a_proxy(const conch_http_head *head) {
  static const char *const marks[] = {"forwarded",         "x-forwarded-for", "x-forwarded-host",
                                      "x-forwarded-proto", "x-real-ip",       "via"};
  bool marked = false;
  for (size_t i = 0; i < CONCH_COUNT_OF(marks); i++) marked |= has_field(head, marks[i]);
  return marked;
}

conch_status conch_access_check_http(const conch_access *access, const char *local_name,
                                     conch_method method, const conch_http_head *head) {
  const conch_key *key = conch_access_key(access, method);
  if (key) return carries_key(head, key) ? CONCH_OK : conch_key_missing(key, false);
  if (CONCH_LIKELY(apis[method] < CONCH_API_SHARED_MEMORY) || conch_method_is_openai(method)) {
    return CONCH_OK;
  }
  const char *api = api_names[apis[method]];
  if (comes_from_a_page(head)) {
    return conch_fail(CONCH_PERMISSION_DENIED,
                      "a web page may use the %s API only with a key (--http-restricted-api)", api);
  }
  conch_text host = conch_http_field(head, "host");
  if (!local_name || is_local_host(host, local_name) || comes_through_a_proxy(head)) {
    return CONCH_OK;
  }
  return conch_fail(CONCH_PERMISSION_DENIED,
                    "the %s API of a server on loopback does not answer to Host '%.*s': use "
                    "localhost, or have the proxy add X-Forwarded-For",
                    api, CONCH_SHOW(host));
}
