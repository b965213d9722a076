// Characters of text that is known to be UTF-8.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

// These remove a character from text that is not empty, and return it.
uint32_t conch_take_first_character(conch_text *text);
uint32_t conch_take_last_character(conch_text *text);

size_t conch_count_characters(conch_text text);

typedef bool conch_character_class(uint32_t character);
conch_character_class conch_is_white_space;   // Unicode's property
conch_character_class conch_is_python_space;  // that, and four ASCII separators

conch_text conch_strip_start(conch_text text, conch_character_class *strips);
conch_text conch_strip_end(conch_text text, conch_character_class *strips);

// Where `part` first is, or NULL.
const char *conch_find_text(conch_text text, conch_text part);

conch_text conch_without_byte_order_mark(conch_text text);

static inline conch_text conch_text_between(const char *start, const char *end) {
  return (conch_text){start, (size_t)(end - start)};
}
