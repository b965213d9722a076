// The library never prints: it hands messages to whoever made the logger.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/macros.h"

typedef enum conch_log_level {
  CONCH_LOG_ERROR,
  CONCH_LOG_WARNING,
  CONCH_LOG_INFO,
  CONCH_LOG_VERBOSE,
} conch_log_level;

// What an operator may change while the log is in use. Zeroed, it shows all but verbose messages.
typedef struct conch_log_settings {
  const char *file;                       // NULL for standard error; it never changes
  atomic_bool hidden[CONCH_LOG_VERBOSE];  // by level
  atomic_uint verbosity;
  atomic_bool iso8601;
} conch_log_settings;

typedef struct conch_logger {
  // Called from any thread, and must not block. Control characters in `message` are already
  // escaped, so users' text cannot forge a line. NULL discards everything.
  void (*write)(void *context, conch_log_level level, const char *file, int line,
                const char *message);
  void *context;
  conch_log_level most_detailed;
  conch_log_settings *settings;  // optional: they decide in place of `most_detailed`
} conch_logger;

static inline bool conch_log_shows(const conch_logger *logger, conch_log_level level) {
  conch_log_settings *settings = logger->settings;
  if (!settings) return level <= logger->most_detailed;
  if (level == CONCH_LOG_VERBOSE) {
    return atomic_load_explicit(&settings->verbosity, memory_order_relaxed) > 0;
  }
  return !atomic_load_explicit(&settings->hidden[level], memory_order_relaxed);
}

CONCH_PRINTF(5, 6)
void conch_log_at(const conch_logger *logger, conch_log_level level, const char *file, int line,
                  const char *format, ...);
#define CONCH_LOG(logger, level, ...) \
  conch_log_at(logger, CONCH_LOG_##level, __FILE__, __LINE__, __VA_ARGS__)
