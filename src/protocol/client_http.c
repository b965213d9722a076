#include "protocol/client_http.h"

#include "codec/json_reader.h"
#include "codec/number.h"
#include "protocol/http_grammar.h"

static void write_segment(conch_text name, conch_bytes *out) {
  for (size_t i = 0; i < name.size; i++) {
    char c = name.data[i];
    if (conch_http_is_token(c) && !strchr("#%&+^`|", c)) {
      conch_bytes_append_char(out, c);
    } else {
      conch_bytes_printf(out, "%%%02X", (unsigned char)c);
    }
  }
}

void conch_http_write_request_line(const conch_call *call, conch_bytes *out_bytes) {
  static const struct {
    const char *start, *ending;
  } lines[CONCH_METHOD_COUNT] = {
      [CONCH_MODEL_INFER] = {"POST /v2/models/", "/infer"},
      [CONCH_SERVER_METADATA] = {"GET /v2", ""},
      [CONCH_MODEL_CONFIG] = {"GET /v2/models/", "/config"},
      [CONCH_REPOSITORY_INDEX] = {"POST /v2/repository/index", ""},
      [CONCH_SYSTEM_MEMORY_REGISTER] = {"POST /v2/systemsharedmemory/region/", "/register"},
      [CONCH_SYSTEM_MEMORY_UNREGISTER] = {"POST /v2/systemsharedmemory/region/", "/unregister"},
      [CONCH_CUDA_MEMORY_REGISTER] = {"POST /v2/cudasharedmemory/region/", "/register"},
      [CONCH_CUDA_MEMORY_UNREGISTER] = {"POST /v2/cudasharedmemory/region/", "/unregister"},
  };
  conch_bytes_append_text(out_bytes, conch_text_of(lines[call->method].start));
  write_segment(call->name, out_bytes);
  if (call->version) {
    conch_bytes_append_string(out_bytes, "/versions/");
    conch_append_int64(out_bytes, call->version);
  }
  conch_bytes_append_text(out_bytes, conch_text_of(lines[call->method].ending));
  conch_bytes_append_string(out_bytes, " HTTP/1.1\r\n");
}

static conch_status not_http(void) {
  return conch_invalid("the answer is not HTTP/1.1; is this the gRPC port?");
}

static conch_status read_status_line(conch_text line, conch_http_reply_head *head) {
  conch_text version = conch_text_cut(&line, ' ');
  int64_t status;
  if (!conch_parse_int64(conch_text_trim(conch_text_cut(&line, ' ')), &status) || status < 100 ||
      status > 999) {
    return not_http();
  }
  head->status = (int)status;
  head->keep_alive = conch_text_is(version, "HTTP/1.1");
  return CONCH_OK;
}

static bool read_size(conch_text value, int64_t *size) {
  return *size == CONCH_HTTP_ABSENT && conch_parse_int64(value, size) && *size >= 0;
}

static bool read_field(conch_text name, conch_text value, conch_http_reply_head *head) {
  if (conch_text_is_caseless(name, "content-length")) {
    return read_size(value, &head->content_length);
  }
  if (conch_text_is_caseless(name, "inference-header-content-length")) {
    return read_size(value, &head->json_size);
  }
  if (conch_text_is_caseless(name, "content-encoding")) {
    return conch_compression_parse(value, &head->content_encoding);
  }
  if (conch_text_is_caseless(name, "transfer-encoding")) {
    return head->chunked = conch_text_is_caseless(value, "chunked");
  }
  if (conch_text_is_caseless(name, "connection") && conch_text_is_caseless(value, "close")) {
    head->keep_alive = false;
  }
  return true;
}

conch_status conch_http_read_reply_head(conch_text input, conch_http_reply_head *out_head,
                                        size_t *out_size) {
  *out_size = 0;
  if (!input.size) return CONCH_OK;
  if (memcmp(input.data, "HTTP/1.", CONCH_MIN(input.size, (size_t)7)) != 0) return not_http();
  size_t size = CONCH_MIN(input.size, (size_t)CONCH_HTTP_HEAD_LIMIT);
  const char *end = memmem(input.data, size, "\r\n\r\n", 4);
  if (!end) {
    if (size < CONCH_HTTP_HEAD_LIMIT) return CONCH_OK;
    return conch_invalid("the reply's head is above the limit of %zu bytes", size);
  }
  *out_head =
      (conch_http_reply_head){.content_length = CONCH_HTTP_ABSENT, .json_size = CONCH_HTTP_ABSENT};
  conch_text lines = {input.data, (size_t)(end - input.data)};
  CONCH_TRY(read_status_line(conch_text_cut(&lines, '\n'), out_head));
  while (lines.size) {
    conch_text value = conch_text_cut(&lines, '\n'), name = conch_text_cut(&value, ':');
    if (!read_field(name, conch_text_trim(value), out_head)) {
      return conch_invalid("the reply's %.*s cannot be read", CONCH_SHOW(name));
    }
  }
  if (out_head->chunked) out_head->content_length = CONCH_HTTP_ABSENT;
  if (out_head->status < 200 || out_head->status == 204 || out_head->status == 304) {
    out_head->content_length = 0;
    out_head->chunked = false;
  }
  *out_size = (size_t)(end + 4 - input.data);
  return CONCH_OK;
}

static conch_code code_of_status(int status) {
  switch (status) {
  case 400: return CONCH_INVALID_ARGUMENT;
  case 401:
  case 403: return CONCH_PERMISSION_DENIED;
  case 404: return CONCH_NOT_FOUND;
  case 408:
  case 504: return CONCH_DEADLINE_EXCEEDED;
  case 429: return CONCH_RESOURCE_EXHAUSTED;
  case 500: return CONCH_INTERNAL;
  case 501: return CONCH_UNSUPPORTED;
  case 502:
  case 503: return CONCH_UNAVAILABLE;
  default: return CONCH_UNKNOWN;
  }
}

conch_status conch_http_read_error(int status, conch_text body) {
  conch_arena arena = {0};
  conch_json_reader json = conch_json_read(body, &arena);
  conch_text words = {0};
  conch_json_enter_object(&json);
  for (conch_text key; !words.size && conch_json_next_member(&json, &key);) {
    if (conch_text_is(key, "error")) {
      conch_json_read_string(&json, &words);
    } else {
      conch_json_skip(&json);
    }
  }
  conch_code code = code_of_status(status);
  conch_status error =
      words.size ? conch_fail(code, "%.*s", (int)CONCH_MIN(words.size, (size_t)4096), words.data)
                 : conch_fail(code, "HTTP status %d", status);
  conch_arena_clear(&arena);
  return error;
}
