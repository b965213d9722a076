#include "codec/option_value.h"

#include <inttypes.h>

#include "codec/number.h"

bool conch_parse_switch(conch_text value, bool *out_on) {
  static const char *const words[] = {"false", "true", "off", "on", "0", "1"};
  for (size_t i = 0; i < CONCH_COUNT_OF(words); i++) {
    if (!conch_text_is_caseless(conch_text_trim(value), words[i])) continue;
    *out_on = i % 2;
    return true;
  }
  return false;
}

conch_status conch_parse_in_range(conch_text value, int64_t least, int64_t most,
                                  int64_t *out_number) {
  int64_t number;
  if (!conch_parse_int64(conch_text_trim(value), &number) || number < least || number > most) {
    return conch_invalid("'%.*s' is not a whole number from %" PRId64 " to %" PRId64,
                         CONCH_SHOW(value), least, most);
  }
  *out_number = number;
  return CONCH_OK;
}
