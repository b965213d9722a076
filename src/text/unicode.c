#include "text/unicode.h"

static bool is_continuation(char byte) {
  return (byte & 0xc0) == 0x80;
}

uint32_t conch_take_first_character(conch_text *text) {
  uint32_t character = (uint8_t)text->data[0];
  size_t length = character < 0x80 ? 1 : character < 0xe0 ? 2 : character < 0xf0 ? 3 : 4;
  if (length > 1) character &= 0x7fu >> length;
  for (size_t i = 1; i < length; i++) character = character << 6 | (text->data[i] & 0x3f);
  *text = (conch_text){text->data + length, text->size - length};
  return character;
}

uint32_t conch_take_last_character(conch_text *text) {
  size_t start = text->size - 1;
  while (is_continuation(text->data[start])) start--;
  conch_text last = {text->data + start, text->size - start};
  text->size = start;
  return conch_take_first_character(&last);
}

size_t conch_count_characters(conch_text text) {
  size_t count = 0;
  for (size_t i = 0; i < text.size; i++) count += !is_continuation(text.data[i]);
  return count;
}

bool conch_is_white_space(uint32_t c) {
  if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
  return c == 0x85 || c == 0xa0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 ||
         c == 0x2029 || c == 0x202f || c == 0x205f || c == 0x3000;
}

bool conch_is_python_space(uint32_t c) {
  return conch_is_white_space(c) || (c >= 0x1c && c <= 0x1f);
}

conch_text conch_strip_start(conch_text text, conch_character_class *strips) {
  for (conch_text rest = text; rest.size && strips(conch_take_first_character(&rest));) text = rest;
  return text;
}

conch_text conch_strip_end(conch_text text, conch_character_class *strips) {
  for (conch_text rest = text; rest.size && strips(conch_take_last_character(&rest));) text = rest;
  return text;
}

const char *conch_find_text(conch_text text, conch_text part) {
  if (part.size > text.size) return NULL;
  if (part.size == 0) return text.data ? text.data : "";
  return memmem(text.data, text.size, part.data, part.size);
}

conch_text conch_without_byte_order_mark(conch_text text) {
  if (!conch_text_starts_with(text, "\xef\xbb\xbf")) return text;
  return (conch_text){text.data + 3, text.size - 3};
}
