#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void conch_log_at(const conch_logger *logger, conch_log_level level, const char *file, int line,
                  const char *format, ...) {
  if (!logger || !logger->write || !conch_log_shows(logger, level)) return;
  char raw[3072];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(raw, sizeof(raw), format, arguments);
  va_end(arguments);

  char message[4096];
  size_t size = 0;
  for (const char *c = raw; *c && size + sizeof("\\x00") <= sizeof(message); c++) {
    unsigned char byte = (unsigned char)*c;
    if (byte < ' ' || byte == 0x7f) {
      size += (size_t)snprintf(message + size, sizeof(message) - size, "\\x%02x", byte);
    } else {
      message[size++] = *c;
    }
  }
  message[size] = '\0';
  const char *slash = strrchr(file, '/');
  logger->write(logger->context, level, slash ? slash + 1 : file, line, message);
}
