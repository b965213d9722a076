#include "protocol/percent.h"

#include "codec/number.h"

conch_status conch_percent_decode(conch_text encoded, conch_arena *arena, conch_text *out_text) {
  *out_text = encoded;
  if (!encoded.size || !memchr(encoded.data, '%', encoded.size)) return CONCH_OK;
  char *decoded = conch_arena_alloc(arena, encoded.size);
  if (!decoded) return conch_out_of_memory();
  size_t size = 0;
  for (size_t i = 0; i < encoded.size; i++) {
    char c = encoded.data[i];
    if (c == '%') {
      int high = i + 2 < encoded.size ? conch_hex_digit(encoded.data[i + 1]) : -1;
      int low = high < 0 ? -1 : conch_hex_digit(encoded.data[i + 2]);
      if (low < 0 || high + low == 0) {
        return conch_invalid("bad percent-encoding in '%.*s'", CONCH_SHOW(encoded));
      }
      c = (char)(high << 4 | low);
      i += 2;
    }
    decoded[size++] = c;
  }
  *out_text = (conch_text){decoded, size};
  return CONCH_OK;
}

void conch_percent_encode(conch_text text, conch_bytes *out_bytes) {
  static const char digits[] = "0123456789ABCDEF";
  for (size_t i = 0; i < text.size; i++) {
    unsigned char c = (unsigned char)text.data[i];
    bool inner_space = c == ' ' && i > 0 && i + 1 < text.size;
    if (inner_space || (c > ' ' && c <= '~' && c != '%')) {
      conch_bytes_append_char(out_bytes, (char)c);
    } else {
      conch_bytes_append(out_bytes, (char[]){'%', digits[c >> 4], digits[c & 15]}, 3);
    }
  }
}
