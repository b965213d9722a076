#include "server/grpc_headers.h"

#include "codec/number.h"
#include "protocol/grpc.h"

enum { MOST_FIELDS = 5 };

typedef struct field_list {
  nghttp2_nv fields[MOST_FIELDS];
  size_t count;
  char code[CONCH_NUMBER_ROOM];
  conch_bytes message;
} field_list;

// Names are always constants. nghttp2 copies a value that is not.
static inline void add(field_list *list, const char *name, conch_text value, bool constant) {
  int flags = NGHTTP2_NV_FLAG_NO_COPY_NAME | (constant ? NGHTTP2_NV_FLAG_NO_COPY_VALUE : 0);
  list->fields[list->count++] =
      (nghttp2_nv){(uint8_t *)name, (uint8_t *)value.data, strlen(name), value.size, flags};
}

static void add_status(field_list *list, conch_status status) {
  if (!status) {
    add(list, "grpc-status", CONCH_TEXT("0"), true);
    return;
  }
  char *end = conch_print_int64(list->code, conch_status_code(status));
  add(list, "grpc-status", (conch_text){list->code, (size_t)(end - list->code)}, false);
  conch_grpc_write_status_message(status, &list->message);
  if (list->message.size && !list->message.failed) {
    add(list, "grpc-message", conch_bytes_text(&list->message), false);
  }
}

bool conch_grpc_submit_headers(nghttp2_session *http2, int32_t id, conch_compression encoding,
                               const nghttp2_data_provider *data) {
  field_list list = {0};
  add(&list, ":status", CONCH_TEXT("200"), true);
  add(&list, "content-type", CONCH_TEXT("application/grpc"), true);
  if (encoding) {
    add(&list, "grpc-encoding", conch_text_of(conch_compression_name(encoding)), true);
    add(&list, "grpc-accept-encoding", CONCH_TEXT(CONCH_GRPC_ACCEPT_ENCODING), true);
  }
  return nghttp2_submit_response(http2, id, list.fields, list.count, data) == 0;
}

bool conch_grpc_submit_trailers(nghttp2_session *http2, int32_t id, conch_status status) {
  field_list list = {0};
  add_status(&list, status);
  int error = nghttp2_submit_trailer(http2, id, list.fields, list.count);
  conch_bytes_clear(&list.message);
  return !error;
}

bool conch_grpc_submit_verdict(nghttp2_session *http2, int32_t id, int http_status,
                               conch_status status) {
  field_list list = {0};
  char digits[CONCH_NUMBER_ROOM];
  char *end = conch_print_int64(digits, http_status);
  add(&list, ":status", (conch_text){digits, (size_t)(end - digits)}, false);
  add(&list, "content-type", CONCH_TEXT("application/grpc"), true);
  add(&list, "grpc-accept-encoding", CONCH_TEXT(CONCH_GRPC_ACCEPT_ENCODING), true);
  add_status(&list, status);
  int error = nghttp2_submit_response(http2, id, list.fields, list.count, NULL);
  conch_bytes_clear(&list.message);
  return !error;
}
