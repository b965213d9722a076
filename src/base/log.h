// The library never prints: it hands messages to whoever made the logger.
#pragma once

#include "base/macros.h"

typedef enum conch_log_level {
  CONCH_LOG_ERROR,
  CONCH_LOG_WARNING,
  CONCH_LOG_INFO,
  CONCH_LOG_VERBOSE,
} conch_log_level;

typedef struct conch_logger {
  // Called from any thread, and must not block. Control characters in `message` are already
  // escaped, so users' text cannot forge a line. NULL discards everything.
  void (*write)(void *context, conch_log_level level, const char *file, int line,
                const char *message);
  void *context;
  conch_log_level most_detailed;
} conch_logger;

CONCH_PRINTF(5, 6)
void conch_log_at(const conch_logger *logger, conch_log_level level, const char *file, int line,
                  const char *format, ...);
#define CONCH_LOG(logger, level, ...) \
  conch_log_at(logger, CONCH_LOG_##level, __FILE__, __LINE__, __VA_ARGS__)
