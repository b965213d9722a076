#include "backends/llm/reply_text.h"

#include "codec/utf8.h"

conch_llm_reply_text conch_llm_reply_text_start(char *data, const conch_llm_config *config) {
  return (conch_llm_reply_text){
      .data = data, .stops = config->stop_strings, .keeps_stop = config->include_stop_string};
}

static void append(conch_llm_reply_text *text, const char *bytes, size_t size) {
  memcpy(text->data + text->size, bytes, size);
  text->size += size;
}

// Whether more bytes could make a character of these. Each start that can be completed at all can
// be with the lowest or the highest continuation bytes.
static bool may_be_completed(const char *bytes, size_t size) {
  char low[] = "\x80\x80\x80\x80", high[] = "\xbf\xbf\xbf\xbf";
  memcpy(low, bytes, size);
  memcpy(high, bytes, size);
  return conch_utf8_length(low, low + 4) || conch_utf8_length(high, high + 4);
}

static void give_up_character(conch_llm_reply_text *text) {
  append(text, CONCH_UTF8_REPLACEMENT, strlen(CONCH_UTF8_REPLACEMENT));
  text->unfinished_size = 0;
}

// As Unicode recommends, the longest start of a character that went wrong becomes one U+FFFD.
static void add_byte(conch_llm_reply_text *text, char byte) {
  char *bytes = text->unfinished;
  bytes[text->unfinished_size] = byte;
  if (text->unfinished_size && !may_be_completed(bytes, text->unfinished_size + 1)) {
    give_up_character(text);
    bytes[0] = byte;
  }
  size_t size = ++text->unfinished_size;
  if (conch_utf8_length(bytes, bytes + size)) {
    append(text, bytes, size);
    text->unfinished_size = 0;
  } else if (!may_be_completed(bytes, size)) {
    give_up_character(text);
  }
}

// The stop string that ends first counts, and of those the longest.
static void cut_at_stop(conch_llm_reply_text *text) {
  size_t start = SIZE_MAX, end = SIZE_MAX;
  for (size_t i = 0; i < text->stops.count; i++) {
    conch_text stop = text->stops.items[i];
    const char *found =
        memmem(text->data + text->settled, text->size - text->settled, stop.data, stop.size);
    if (!found) continue;
    size_t at = (size_t)(found - text->data);
    if (at + stop.size > end || (at + stop.size == end && at > start)) continue;
    start = at;
    end = at + stop.size;
  }
  if (end == SIZE_MAX) return;
  text->stopped = true;
  text->settled = text->size = text->keeps_stop ? end : start;
  text->unfinished_size = 0;
}

static bool tail_may_begin_stop(const conch_llm_reply_text *text) {
  size_t size = text->size - text->settled;
  for (size_t i = 0; i < text->stops.count; i++) {
    conch_text stop = text->stops.items[i];
    if (stop.size > size && !memcmp(stop.data, text->data + text->settled, size)) return true;
  }
  return false;
}

void conch_llm_reply_text_add(conch_llm_reply_text *text, conch_text bytes) {
  for (size_t i = 0; i < bytes.size; i++) add_byte(text, bytes.data[i]);
  cut_at_stop(text);
  while (text->settled < text->size && !tail_may_begin_stop(text)) text->settled++;
}

void conch_llm_reply_text_end(conch_llm_reply_text *text) {
  if (text->unfinished_size) {
    give_up_character(text);
    cut_at_stop(text);
  }
  text->settled = text->size;
  text->data[text->size] = '\0';
}
