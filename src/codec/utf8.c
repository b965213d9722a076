#include "codec/utf8.h"

static bool is_continuation(char byte) {
  return (byte & 0xc0) == 0x80;
}

size_t conch_utf8_length(const char *at, const char *end) {
  static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  uint8_t first = (uint8_t)*at;
  if (first < 0x80) return 1;
  if (first < 0xc0 || first >= 0xf8) return 0;
  size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  if ((size_t)(end - at) < length) return 0;
  uint32_t value = first & (0x7fu >> length);
  for (size_t i = 1; i < length; i++) {
    if (!is_continuation(at[i])) return 0;
    value = value << 6 | (at[i] & 0x3f);
  }
  return value >= least[length] && conch_is_code_point(value) ? length : 0;
}

static bool eight_are_ascii(const char *at) {
  uint64_t word;
  memcpy(&word, at, 8);
  return (word & 0x8080808080808080) == 0;
}

size_t conch_utf8_valid_prefix(conch_text text) {
  size_t done = 0;
  while (done < text.size) {
    size_t length = text.size - done >= 8 && eight_are_ascii(text.data + done)
                        ? 8
                        : conch_utf8_length(text.data + done, text.data + text.size);
    if (length == 0) break;
    done += length;
  }
  return done;
}

size_t conch_utf8_count(conch_text text) {
  size_t count = 0;
  for (size_t i = 0; i < text.size; i++) count += !is_continuation(text.data[i]);
  return count;
}

char *conch_utf8_put(char *room, uint32_t code_point) {
  static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
  int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
  *room++ = (char)(marks[more] | code_point >> 6 * more);
  while (more-- > 0) *room++ = (char)(0x80 | (code_point >> 6 * more & 0x3f));
  return room;
}

void conch_utf8_append(conch_bytes *out, uint32_t code_point) {
  char *room = conch_bytes_reserve(out, 4);
  if (room) out->size += (size_t)(conch_utf8_put(room, code_point) - room);
}

void conch_utf8_append_repaired(conch_bytes *out, conch_text text) {
  for (;;) {
    size_t valid = conch_utf8_valid_prefix(text);
    conch_bytes_append(out, text.data, valid);
    if (valid == text.size) return;
    conch_bytes_append_string(out, CONCH_UTF8_REPLACEMENT);
    text = (conch_text){text.data + valid + 1, text.size - valid - 1};
  }
}

// The C0 and C1 controls, and U+202A to U+202E and U+2066 to U+2069.
static bool steers(const uint8_t *character, size_t length) {
  if (length == 1) return character[0] < ' ' || character[0] == 0x7f;
  if (length == 2) return character[0] == 0xc2 && character[1] < 0xa0;
  uint32_t bytes = (uint32_t)character[0] << 16 | character[1] << 8 | character[2];
  return (bytes >= 0xe280aa && bytes <= 0xe280ae) || (bytes >= 0xe281a6 && bytes <= 0xe281a9);
}

void conch_utf8_append_visible(conch_bytes *out, conch_text text) {
  for (size_t at = 0, length; at < text.size; at += length) {
    length = conch_utf8_length(text.data + at, text.data + text.size);
    if (length && !steers((const uint8_t *)text.data + at, length)) {
      conch_bytes_append(out, text.data + at, length);
    } else {
      conch_bytes_printf(out, "\\x%02x", (uint8_t)text.data[at]);
      length = 1;
    }
  }
}

conch_status conch_status_locate(conch_status status, const char *start, const char *at) {
  size_t line = 1, column = 1;
  for (const char *next = start; next < at; next++) {
    if (*next == '\r' || *next == '\n') {
      line += !(*next == '\n' && next > start && next[-1] == '\r');
      column = 1;
    } else {
      column += !is_continuation(*next);
    }
  }
  return conch_status_wrap(status, "line %zu, column %zu", line, column);
}
