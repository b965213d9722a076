#include "client/settings.h"

#include "base/clock.h"
#include "codec/number.h"

enum { DEFAULT_ATTEMPTS = 3, DEFAULT_SHARED_MEMORY_THRESHOLD = 16 << 10 };

conch_settings *conch_settings_create(const conch_backend *const *backends) {
  conch_settings *settings = conch_arena_create_owner(sizeof(*settings));
  if (!settings) return NULL;
  settings->timeout = CONCH_NEVER;
  settings->attempts = DEFAULT_ATTEMPTS;
  settings->shared_memory_threshold = DEFAULT_SHARED_MEMORY_THRESHOLD;
  settings->fallback_threads = 1;
  settings->backends = backends;
  return settings;
}

void conch_settings_destroy(conch_settings *settings) {
  if (!settings) return;
  conch_status_free(settings->mistake);
  conch_tls_context_destroy(settings->tls);
  conch_arena_destroy_owner(settings);
}

static conch_status copy_lists(const conch_settings *from, conch_settings *to) {
  for (size_t i = 0; i < from->server_count; i++) {
    CONCH_TRY(conch_settings_add_server(to, from->servers[i].url, false));
  }
  for (size_t i = 0; i < from->header_count; i++) {
    CONCH_TRY(conch_settings_add_header(to, from->headers[i].name, from->headers[i].value));
  }
  for (size_t i = 0; i < from->output_count; i++) {
    CONCH_TRY(conch_settings_add_output(to, from->outputs[i].data));
  }
  CONCH_TRY(conch_settings_set_tls(to, from->tls_files));
  return conch_settings_set_fallback(to, from->fallback);
}

static conch_status prepare_tls(conch_settings *settings) {
  const conch_tls_files *files = &settings->tls_files;
  for (size_t i = 0; i < settings->server_count; i++) {
    if (!settings->servers[i].secure) continue;
    return conch_tls_context_create(files, CONCH_TLS_CLIENT, &settings->tls);
  }
  if (!settings->server_count || (!files->roots && !files->certificate && !files->key))
    return CONCH_OK;
  return conch_invalid("there are TLS files, but no server's URL starts with grpcs:// or https://");
}

conch_status conch_settings_copy(const conch_settings *settings, conch_settings **out_copy) {
  *out_copy = NULL;
  if (settings && settings->mistake) return conch_status_copy(settings->mistake);
  conch_settings *copy = settings ? conch_arena_create_owner(sizeof(*copy)) : NULL;
  if (!copy) return conch_out_of_memory();
  conch_arena arena = copy->arena;
  *copy = *settings;
  copy->arena = arena;
  copy->server_count = copy->header_count = copy->output_count = 0;
  copy->tls = NULL;
  conch_status status = copy_lists(settings, copy);
  if (!status) status = prepare_tls(copy);
  if (status) {
    conch_settings_destroy(copy);
    return status;
  }
  *out_copy = copy;
  return CONCH_OK;
}

// Whether `text` is not empty, and holds only letters, digits and `others`.
static bool is_word(conch_text text, const char *others) {
  for (size_t i = 0; i < text.size; i++) {
    char c = text.data[i], letter = (char)(c | 0x20);
    if ((letter < 'a' || letter > 'z') && (c < '0' || c > '9') && !strchr(others, c)) return false;
  }
  return text.size > 0;
}

static conch_status take_scheme(conch_text *rest, conch_address *address) {
  address->grpc = true;
  const char *end = memmem(rest->data, rest->size, "://", 3);
  if (!end) return CONCH_OK;
  conch_text scheme = {rest->data, (size_t)(end - rest->data)};
  *rest = (conch_text){end + 3, rest->size - scheme.size - 3};
  address->secure = scheme.size && (scheme.data[scheme.size - 1] | 0x20) == 's';
  scheme.size -= address->secure;
  address->grpc = conch_text_is_caseless(scheme, "grpc");
  if (address->grpc || conch_text_is_caseless(scheme, "http")) return CONCH_OK;
  return conch_invalid("expected grpc://, grpcs://, http:// or https://");
}

static conch_status parse_address(conch_text rest, conch_arena *arena, conch_address *address) {
  CONCH_TRY(take_scheme(&rest, address));
  if (conch_text_ends_with(rest, "/")) rest.size--;
  bool bracketed = conch_text_starts_with(rest, "[") && memchr(rest.data, ']', rest.size);
  if (bracketed) conch_text_cut(&rest, '[');
  conch_text host = conch_text_cut(&rest, bracketed ? ']' : ':');
  bool valid = is_word(host, bracketed ? ":.%" : ".-_");
  if (bracketed && rest.size) valid &= !conch_text_cut(&rest, ':').size;
  uint64_t port = address->grpc ? 8001 : 8000;
  if (!valid || (rest.size && !conch_parse_uint64(rest, &port)) || !port || port > UINT16_MAX) {
    return conch_invalid("expected HOST or HOST:PORT, with an IPv6 address in brackets");
  }
  address->host = conch_arena_copy_text(arena, host).data;
  address->url = conch_arena_printf(arena, "%s%s://%s%.*s%s:%u", address->grpc ? "grpc" : "http",
                                    address->secure ? "s" : "", bracketed ? "[" : "",
                                    CONCH_SHOW(host), bracketed ? "]" : "", (unsigned)port);
  if (!address->host || !address->url) return conch_out_of_memory();
  address->authority = strchr(address->url, '/') + 2;
  address->port = strrchr(address->url, ':') + 1;
  return CONCH_OK;
}

conch_status conch_settings_add_server(conch_settings *settings, const char *url, bool preferred) {
  conch_address address = {.url = ""};
  conch_text text = url ? conch_text_trim(conch_text_of(url)) : CONCH_TEXT("");
  conch_status status = parse_address(text, &settings->arena, &address);
  if (status) return conch_status_wrap(status, "server '%.*s'", CONCH_SHOW(text));
  size_t place = 0, count = settings->server_count;
  while (place < count && strcmp(settings->servers[place].url, address.url) != 0) place++;
  if (place == count) {
    conch_address *servers =
        conch_arena_extend(&settings->arena, settings->servers, count, sizeof(address));
    if (!servers) return conch_out_of_memory();
    settings->servers = servers;
    settings->server_count++;
  }
  for (; preferred && place; place--) settings->servers[place] = settings->servers[place - 1];
  settings->servers[place] = address;
  return CONCH_OK;
}

static conch_status check_header(conch_text name, conch_text value) {
  static const char *const own[] = {
      "connection",        "expect",  "host",           "keep-alive", "te",
      "transfer-encoding", "upgrade", "accept-encoding"};
  if (!is_word(name, "-_.")) return conch_invalid("a name has only letters, digits and '-_.'");
  bool reserved = conch_text_starts_with(name, "content-") ||
                  conch_text_starts_with(name, "grpc-") ||
                  conch_text_starts_with(name, "inference-header-");
  for (size_t i = 0; i < CONCH_COUNT_OF(own); i++) reserved |= conch_text_is(name, own[i]);
  if (reserved) return conch_invalid("it belongs to the protocol");
  for (size_t i = 0; i < value.size; i++) {
    if (value.data[i] < ' ' || value.data[i] > '~') {
      return conch_invalid("a value has only printable ASCII");
    }
  }
  return CONCH_OK;
}

conch_status conch_settings_add_header(conch_settings *settings, const char *name,
                                       const char *value) {
  conch_arena *arena = &settings->arena;
  conch_text lower = conch_arena_copy_text(arena, conch_text_of(name));
  conch_text text = conch_arena_copy_text(arena, conch_text_trim(conch_text_of(value)));
  conch_header *headers =
      conch_arena_extend(arena, settings->headers, settings->header_count, sizeof(*headers));
  if (!lower.data || !text.data || !headers) return conch_out_of_memory();
  for (char *c = (char *)lower.data; *c; c++) *c = conch_ascii_lower(*c);
  conch_status status = check_header(lower, text);
  if (status) return conch_status_wrap(status, "header '%.*s'", CONCH_SHOW(lower));
  headers[settings->header_count++] = (conch_header){lower.data, text.data};
  settings->headers = headers;
  return CONCH_OK;
}

conch_status conch_settings_set_tls(conch_settings *settings, conch_tls_files files) {
  const char **paths[] = {&files.certificate, &files.key, &files.roots};
  for (size_t i = 0; i < CONCH_COUNT_OF(paths); i++) {
    conch_text path = conch_text_of(*paths[i]);
    *paths[i] = path.size ? conch_arena_copy_text(&settings->arena, path).data : NULL;
    if (path.size && !*paths[i]) return conch_out_of_memory();
  }
  settings->tls_files = files;
  return CONCH_OK;
}

conch_status conch_settings_add_output(conch_settings *settings, const char *name) {
  if (!name) return conch_invalid("an output needs a name");
  for (size_t i = 0; i < settings->output_count; i++) {
    if (strcmp(settings->outputs[i].data, name) == 0) return CONCH_OK;
  }
  conch_text copy = conch_arena_copy_text(&settings->arena, conch_text_of(name));
  conch_text *outputs =
      conch_arena_extend(&settings->arena, settings->outputs, settings->output_count, sizeof(copy));
  if (!copy.data || !outputs) return conch_out_of_memory();
  outputs[settings->output_count++] = copy;
  settings->outputs = outputs;
  return CONCH_OK;
}

conch_status conch_settings_set_fallback(conch_settings *settings, const char *path) {
  settings->fallback =
      path ? conch_arena_copy_text(&settings->arena, conch_text_of(path)).data : NULL;
  return path && !settings->fallback ? conch_out_of_memory() : CONCH_OK;
}

static void pass_on(void *context, conch_log_level level, const char *file, int line,
                    const char *message) {
  (void)level, (void)file, (void)line;
  const conch_settings *settings = context;
  settings->warn(settings->warn_context, message);
}

conch_logger conch_settings_logger(const conch_settings *settings) {
  return (conch_logger){settings->warn ? pass_on : NULL, (void *)settings, CONCH_LOG_WARNING};
}
