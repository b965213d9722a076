#include "codec/encoding.h"

#include "codec/utf8.h"

static void advance(conch_text *text, size_t count) {
  text->data += count;
  text->size -= count;
}

static bool is_plain_ascii(char c) {
  return (c >= ' ' && c <= '~') || c == '\t' || c == '\n' || c == '\r';
}

conch_encoding conch_encoding_detect(conch_text *head) {
  static const struct {
    conch_text bytes;
    conch_encoding encoding;
  } marks[] = {
      {{"\xef\xbb\xbf", 3}, CONCH_ENCODING_UTF8},
      {{"\xff\xfe\0\0", 4}, CONCH_ENCODING_UTF32_LE},  // before the mark that it starts with
      {{"\0\0\xfe\xff", 4}, CONCH_ENCODING_UTF32_BE},
      {{"\xff\xfe", 2}, CONCH_ENCODING_UTF16_LE},
      {{"\xfe\xff", 2}, CONCH_ENCODING_UTF16_BE},
  };
  const char *at = head->data;
  for (size_t i = 0; i < CONCH_COUNT_OF(marks); i++) {
    conch_text mark = marks[i].bytes;
    if (head->size < mark.size || memcmp(at, mark.data, mark.size) != 0) continue;
    advance(head, mark.size);
    return marks[i].encoding;
  }
  for (int low = 0; low < 2 && head->size >= 4; low++) {
    if (is_plain_ascii(at[low]) && is_plain_ascii(at[2 + low]) && !at[1 - low] && !at[3 - low]) {
      return low == 0 ? CONCH_ENCODING_UTF16_LE : CONCH_ENCODING_UTF16_BE;
    }
  }
  return CONCH_ENCODING_UTF8;
}

static uint32_t from_windows_1252(uint8_t byte) {
  static const uint16_t unlike_latin_1[32] = {
      0x20ac, 0x0081, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
      0x2039, 0x0152, 0x008d, 0x017d, 0x008f, 0x0090, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
      0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0x009d, 0x017e, 0x0178};
  return byte >> 5 == 4 ? unlike_latin_1[byte - 0x80] : byte;
}

static void convert_narrow(conch_text *input, bool last, conch_bytes *out) {
  while (input->size > 0) {
    size_t valid = conch_utf8_valid_prefix(*input);
    conch_bytes_append(out, input->data, valid);
    advance(input, valid);
    if (input->size < (last ? 1 : 4)) return;
    conch_utf8_append(out, from_windows_1252((uint8_t)*input->data));
    advance(input, 1);
  }
}

static uint32_t read_unit(const char *at, size_t width, bool big_endian) {
  uint32_t unit = 0;
  for (size_t i = 0; i < width; i++) unit = unit << 8 | (uint8_t)at[big_endian ? i : width - 1 - i];
  return unit;
}

static conch_status convert_wide(size_t width, bool big_endian, conch_text *input, bool last,
                                 conch_bytes *out) {
  while (input->size >= width) {
    uint32_t character = read_unit(input->data, width, big_endian);
    size_t size = width;
    if (width == 2 && !conch_is_code_point(character)) {
      if (input->size < 4) break;
      uint32_t joined = conch_join_surrogates(character, read_unit(input->data + 2, 2, big_endian));
      character = joined ? joined : character;
      size = 4;
    }
    if (!conch_is_code_point(character)) {
      return conch_invalid("the UTF-%zu text holds 0x%x, which is no character", 8 * width,
                           character);
    }
    conch_utf8_append(out, character);
    advance(input, size);
  }
  if (!last || input->size == 0) return CONCH_OK;
  return conch_invalid("the UTF-%zu text ends in the middle of a character", 8 * width);
}

conch_status conch_encoding_convert(conch_encoding encoding, conch_text *input, bool last,
                                    conch_bytes *out) {
  if (encoding == CONCH_ENCODING_UTF8) {
    convert_narrow(input, last, out);
  } else {
    size_t width = encoding <= CONCH_ENCODING_UTF16_BE ? 2 : 4;
    bool big_endian = encoding == CONCH_ENCODING_UTF16_BE || encoding == CONCH_ENCODING_UTF32_BE;
    CONCH_TRY(convert_wide(width, big_endian, input, last, out));
  }
  return conch_bytes_status(out);
}

conch_status conch_encoding_to_utf8(conch_text file, conch_arena *arena, conch_text *out_text) {
  conch_encoding encoding = conch_encoding_detect(&file);
  *out_text = file;
  if (encoding == CONCH_ENCODING_UTF8 && conch_utf8_is_valid(file)) return CONCH_OK;
  conch_bytes converted = {0};
  conch_status status = conch_encoding_convert(encoding, &file, true, &converted);
  if (!status) {
    *out_text = conch_arena_copy_text(arena, conch_bytes_text(&converted));
    if (!out_text->data) status = conch_out_of_memory();
  }
  conch_bytes_clear(&converted);
  return status;
}
