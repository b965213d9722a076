#include "api/load_warnings.h"

#include <pthread.h>

static void keep(void *context, conch_log_level level, const char *file, int line,
                 const char *message) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // an ensemble's steps load together
  (void)file, (void)line;
  conch_load_warnings *warnings = context;
  if (level != CONCH_LOG_WARNING || warnings->closed) return;
  pthread_mutex_lock(&mutex);
  conch_bytes_printf(&warnings->lines, "%s\n", message);
  pthread_mutex_unlock(&mutex);
}

conch_logger conch_load_warnings_logger(conch_load_warnings *warnings) {
  return (conch_logger){keep, warnings, CONCH_LOG_WARNING};
}

conch_status conch_load_warnings_close(conch_load_warnings *warnings) {
  warnings->closed = true;
  conch_bytes_append_char(&warnings->lines, '\0');
  return conch_bytes_status(&warnings->lines);
}
