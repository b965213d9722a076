/* Errors. A function that can fail returns NULL, or an error that the caller must free. */
#ifndef CONCH_ERROR_H
#define CONCH_ERROR_H

#include "conch/conch.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct conch_error conch_error;

/* The numbers are gRPC's. Later versions may add more of them. */
typedef enum conch_error_code {
  CONCH_ERROR_NONE = 0,
  CONCH_ERROR_CANCELLED = 1,
  CONCH_ERROR_UNKNOWN = 2,
  CONCH_ERROR_INVALID_ARGUMENT = 3,
  CONCH_ERROR_DEADLINE_EXCEEDED = 4,
  CONCH_ERROR_NOT_FOUND = 5,
  CONCH_ERROR_ALREADY_EXISTS = 6,
  CONCH_ERROR_PERMISSION_DENIED = 7,
  CONCH_ERROR_RESOURCE_EXHAUSTED = 8,
  CONCH_ERROR_UNSUPPORTED = 12,
  CONCH_ERROR_INTERNAL = 13,
  CONCH_ERROR_UNAVAILABLE = 14
} conch_error_code;

/* All three take NULL too. The message lives as long as the error. */
CONCH_API conch_error_code conch_error_get_code(const conch_error *error);
CONCH_API const char *conch_error_get_message(const conch_error *error);
CONCH_API void conch_error_free(conch_error *error);

#ifdef __cplusplus
}
#endif

#endif
