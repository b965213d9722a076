#include "backends/llm/values.h"

#include <inttypes.h>

#include "codec/number.h"

conch_status conch_llm_parse_boolean(conch_text value, bool *out_value) {
  static const char *const spellings[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
  for (size_t i = 0; i < CONCH_COUNT_OF(spellings); i++) {
    if (!conch_text_is_caseless(conch_text_trim(value), spellings[i])) continue;
    *out_value = i % 2;
    return CONCH_OK;
  }
  return conch_invalid("'%.*s' is not YES, NO, true or false", CONCH_SHOW(value));
}

conch_status conch_llm_parse_integer(conch_text value, int64_t least, int64_t most,
                                     int64_t *out_value) {
  int64_t number;
  if (!conch_parse_int64(conch_text_trim(value), &number) || number < least || number > most) {
    return conch_invalid("'%.*s' is not a whole number from %" PRId64 " to %" PRId64,
                         CONCH_SHOW(value), least, most);
  }
  *out_value = number;
  return CONCH_OK;
}

conch_status conch_llm_parse_either(conch_text value, const char *first, const char *second,
                                    bool *out_is_second) {
  conch_text word = conch_text_trim(value);
  *out_is_second = conch_text_is_caseless(word, second);
  if (*out_is_second || conch_text_is_caseless(word, first)) return CONCH_OK;
  return conch_invalid("'%.*s' is not %s or %s", CONCH_SHOW(value), first, second);
}

void conch_llm_guess_consider(conch_llm_guess *guess, const char *name) {
  size_t distance = conch_text_distance(guess->key, conch_text_of(name));
  if (distance >= (guess->best ? guess->distance : guess->key.size / 4 + 2)) return;
  guess->best = name;
  guess->distance = distance;
}

conch_status conch_llm_guess_refuse(const conch_llm_guess *guess, const char *kind) {
  if (!guess->best) return conch_invalid("unknown %s '%.*s'", kind, CONCH_SHOW(guess->key));
  return conch_invalid("unknown %s '%.*s'; did you mean %s?", kind, CONCH_SHOW(guess->key),
                       guess->best);
}
