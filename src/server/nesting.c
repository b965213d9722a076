#include "server/nesting.h"

conch_status conch_check_nesting(conch_text json, size_t most) {
  size_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; most && i < json.size; i++) {
    char c = json.data[i];
    if (quoted) {
      quoted = c != '"';
      i += c == '\\';
    } else if (c == '"') {
      quoted = true;
    } else if (c == ']' || c == '}') {
      depth -= depth > 0;
    } else if ((c == '[' || c == '{') && ++depth > most) {
      return conch_invalid("the request's JSON has more than %zu levels of nesting", most);
    }
  }
  return CONCH_OK;
}
