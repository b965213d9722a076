#include "codec/json_writer.h"

#include "codec/json_string.h"
#include "codec/number.h"
#include "codec/utf8.h"

// Returns room for `size` bytes, after the comma if one is due, or NULL.
static inline char *start_value(conch_json_writer *writer, size_t size) {
  char *room = conch_bytes_reserve(writer->out, size + 1);
  if (!room) return NULL;
  *room = ',';
  room += writer->after_value;
  writer->after_value = true;
  return room;
}

static inline void end_value(conch_json_writer *writer, const char *end) {
  writer->out->size = (size_t)(end - writer->out->data);
}

void conch_json_write_raw(conch_json_writer *writer, conch_text json) {
  char *room = start_value(writer, json.size);
  if (room) end_value(writer, mempcpy(room, json.data, json.size));
}

void conch_json_begin_object(conch_json_writer *writer) {
  conch_json_write_raw(writer, CONCH_TEXT("{"));
  writer->after_value = false;
}

void conch_json_begin_array(conch_json_writer *writer) {
  conch_json_write_raw(writer, CONCH_TEXT("["));
  writer->after_value = false;
}

void conch_json_end_object(conch_json_writer *writer) {
  conch_bytes_append_char(writer->out, '}');
  writer->after_value = true;
}

void conch_json_end_array(conch_json_writer *writer) {
  conch_bytes_append_char(writer->out, ']');
  writer->after_value = true;
}

// Appends a character that is not plain, and returns its end.
static const char *append_special(conch_bytes *out, const char *at, const char *end) {
  size_t length = conch_utf8_length(at, end);
  const char *escaped = *at ? strchr(conch_json_escaped, *at) : NULL;
  if (length == 0) {
    conch_bytes_append_string(out, CONCH_UTF8_REPLACEMENT);
  } else if (length > 1) {
    conch_bytes_append(out, at, length);
  } else if (escaped) {
    conch_bytes_append_char(out, '\\');
    conch_bytes_append_char(out, conch_json_escape_letters[escaped - conch_json_escaped]);
  } else {
    conch_bytes_printf(out, "\\u%04x", *at);
  }
  return at + CONCH_MAX(length, 1);
}

void conch_json_write_text(conch_json_writer *writer, conch_text text) {
  conch_json_write_raw(writer, CONCH_TEXT("\""));
  const char *at = text.data ? text.data : "", *end = at + text.size;
  for (;;) {
    const char *special = conch_json_skip_plain(at, end);
    conch_bytes_append(writer->out, at, (size_t)(special - at));
    if (special == end) break;
    at = append_special(writer->out, special, end);
  }
  conch_bytes_append_char(writer->out, '"');
}

void conch_json_key_text(conch_json_writer *writer, conch_text key) {
  conch_json_write_text(writer, key);
  conch_bytes_append_char(writer->out, ':');
  writer->after_value = false;
}

void conch_json_write_base64(conch_json_writer *writer, conch_text bytes) {
  static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  char *room = start_value(writer, (bytes.size + 2) / 3 * 4 + 2);
  if (!room) return;
  *room++ = '"';
  for (size_t first = 0; first < bytes.size; first += 3) {
    size_t count = CONCH_MIN(bytes.size - first, 3);
    uint32_t group = 0;
    for (size_t i = 0; i < count; i++) group |= (uint8_t)bytes.data[first + i] << (16 - 8 * i);
    for (size_t i = 0; i < 4; i++)
      *room++ = i <= count ? alphabet[group >> (18 - 6 * i) & 63] : '=';
  }
  *room++ = '"';
  end_value(writer, room);
}

void conch_json_write_null(conch_json_writer *writer) {
  conch_json_write_raw(writer, CONCH_TEXT("null"));
}

void conch_json_write_bool(conch_json_writer *writer, bool value) {
  conch_json_write_raw(writer, value ? CONCH_TEXT("true") : CONCH_TEXT("false"));
}

void conch_json_write_int64(conch_json_writer *writer, int64_t value) {
  char *room = start_value(writer, CONCH_NUMBER_ROOM);
  if (room) end_value(writer, conch_print_int64(room, value));
}

void conch_json_write_uint64(conch_json_writer *writer, uint64_t value) {
  char *room = start_value(writer, CONCH_NUMBER_ROOM);
  if (room) end_value(writer, conch_print_uint64(room, value));
}

void conch_json_write_float(conch_json_writer *writer, float value) {
  char *room = start_value(writer, CONCH_NUMBER_ROOM);
  if (room) end_value(writer, conch_print_float(room, value));
}

void conch_json_write_double(conch_json_writer *writer, double value) {
  char *room = start_value(writer, CONCH_NUMBER_ROOM);
  if (room) end_value(writer, conch_print_double(room, value));
}

void conch_json_write_int64s(conch_json_writer *writer, const int64_t *values, size_t count) {
  conch_json_begin_array(writer);
  for (size_t i = 0; i < count; i++) conch_json_write_int64(writer, values[i]);
  conch_json_end_array(writer);
}
