// The one error type. NULL is success and costs nothing; anything else is owned by whoever holds
// it, and gains context as it rises: "model 'm': model.txt: line 7: expected a number".
#pragma once

#include <stdarg.h>

#include "base/macros.h"

// The numbers are gRPC's.
typedef enum conch_code {
  CONCH_CODE_OK = 0,
  CONCH_CANCELLED = 1,
  CONCH_UNKNOWN = 2,
  CONCH_INVALID_ARGUMENT = 3,
  CONCH_DEADLINE_EXCEEDED = 4,
  CONCH_NOT_FOUND = 5,
  CONCH_ALREADY_EXISTS = 6,
  CONCH_PERMISSION_DENIED = 7,
  CONCH_RESOURCE_EXHAUSTED = 8,
  CONCH_UNSUPPORTED = 12,
  CONCH_INTERNAL = 13,
  CONCH_UNAVAILABLE = 14,
} conch_code;

typedef struct conch_error *conch_status;
#define CONCH_OK ((conch_status)NULL)

#define CONCH_FAILURE __attribute__((cold, returns_nonnull, warn_unused_result))

// These never return success: without memory for the message they give conch_out_of_memory().
CONCH_FAILURE CONCH_PRINTF(2, 3) conch_status conch_fail(conch_code code, const char *format, ...);
CONCH_FAILURE CONCH_PRINTF(2, 0) conch_status
    conch_vfail(conch_code code, const char *format, va_list arguments);
CONCH_FAILURE CONCH_PRINTF(1, 2) conch_status conch_invalid(const char *format, ...);
// The message is followed by ": " and the system's text for `error_number`.
CONCH_FAILURE CONCH_PRINTF(2, 3) conch_status
    conch_fail_errno(int error_number, const char *format, ...);
CONCH_FAILURE conch_status conch_out_of_memory(void);

#if defined(__clang_analyzer__)  // it overlooks returns_nonnull
static inline conch_status conch_known_failure(conch_status status) {
  if (!status) __builtin_unreachable();
  return status;
}
#define conch_fail(...) conch_known_failure(conch_fail(__VA_ARGS__))
#define conch_invalid(...) conch_known_failure(conch_invalid(__VA_ARGS__))
#define conch_out_of_memory() conch_known_failure(conch_out_of_memory())
#endif

// Takes `status` and returns it with "CONTEXT: " in front. Success passes through.
CONCH_MUST_USE CONCH_PRINTF(2, 3) conch_status
    conch_status_wrap(conch_status status, const char *format, ...);
CONCH_MUST_USE conch_status conch_status_copy(conch_status status);
void conch_status_free(conch_status status);

conch_code conch_status_code(conch_status status);
const char *conch_status_message(conch_status status);

#define CONCH_TRY(expression)                          \
  do {                                                 \
    conch_status tried_ = (expression);                \
    if (CONCH_UNLIKELY(tried_ != NULL)) return tried_; \
  } while (0)
