#include "device/accelerator/symbols.h"

#include <dlfcn.h>
#include <string.h>

conch_status conch_symbols_load(const char *const *files, const char *const *names,
                                void *out_table) {
  void *library;
  while (!(library = dlopen(*files, RTLD_LAZY | RTLD_LOCAL))) {
    if (!*++files) return conch_fail(CONCH_UNAVAILABLE, "%s", dlerror());
  }
  for (size_t i = 0; names[i]; i++) {
    // As if it were linked: a profiler or simulator in LD_PRELOAD comes first.
    void *address = dlsym(RTLD_DEFAULT, names[i]) ?: dlsym(library, names[i]);
    if (!address) return conch_fail(CONCH_UNAVAILABLE, "%s lacks %s", *files, names[i]);
    memcpy((char *)out_table + i * sizeof(address), &address, sizeof(address));
  }
  return CONCH_OK;
}
