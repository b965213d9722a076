#include "conch/conch.h"

const char *conch_version(void) {
  return CONCH_VERSION;
}
