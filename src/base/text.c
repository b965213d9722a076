#include "base/text.h"

#include <stdint.h>

#include "base/macros.h"

int conch_text_compare(conch_text a, conch_text b) {
  size_t common = CONCH_MIN(a.size, b.size);
  int order = common ? memcmp(a.data, b.data, common) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool conch_text_is_caseless(conch_text text, const char *string) {
  for (size_t i = 0; i < text.size; i++) {
    if (!string[i] || conch_ascii_lower(text.data[i]) != conch_ascii_lower(string[i])) return false;
  }
  return !string[text.size];
}

bool conch_text_starts_with(conch_text text, const char *prefix) {
  size_t size = strlen(prefix);
  return text.size >= size && conch_text_is((conch_text){text.data, size}, prefix);
}

bool conch_text_ends_with(conch_text text, const char *suffix) {
  size_t size = strlen(suffix);
  if (size == 0) return true;
  return text.size >= size && memcmp(text.data + text.size - size, suffix, size) == 0;
}

static bool is_space(char c) {
  return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

conch_text conch_text_trim(conch_text text) {
  while (text.size && is_space(text.data[0])) text.data++, text.size--;
  while (text.size && is_space(text.data[text.size - 1])) text.size--;
  return text;
}

conch_text conch_text_cut(conch_text *rest, char separator) {
  conch_text head = *rest;
  if (!head.size) return head;
  const char *found = memchr(head.data, separator, head.size);
  if (found) head.size = (size_t)(found - head.data);
  size_t consumed = head.size + (found != NULL);
  rest->data += consumed;
  rest->size -= consumed;
  return head;
}

size_t conch_text_distance(conch_text a, conch_text b) {
  enum { LONGEST_NAME = 64 };
  if (a.size >= LONGEST_NAME || b.size >= LONGEST_NAME) return SIZE_MAX;
  unsigned char cost[LONGEST_NAME][LONGEST_NAME];
  for (size_t i = 0; i <= a.size; i++) {
    for (size_t j = 0; j <= b.size; j++) {
      int best = (int)(i + j);
      if (i && j) {
        best = CONCH_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
        best = CONCH_MIN(best, cost[i - 1][j - 1] + (a.data[i - 1] != b.data[j - 1]));
      }
      if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1]) {
        best = CONCH_MIN(best, cost[i - 2][j - 2] + 1);
      }
      cost[i][j] = (unsigned char)best;
    }
  }
  return cost[a.size][b.size];
}
