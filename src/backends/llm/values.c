#include "backends/llm/values.h"

#include "codec/option_value.h"

conch_status conch_llm_parse_boolean(conch_text value, bool *out_value) {
  if (conch_parse_switch(value, out_value)) return CONCH_OK;
  *out_value = conch_text_is_caseless(conch_text_trim(value), "yes");
  if (*out_value || conch_text_is_caseless(conch_text_trim(value), "no")) return CONCH_OK;
  return conch_invalid("'%.*s' is not YES, NO, true or false", CONCH_SHOW(value));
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
