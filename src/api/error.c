// The public error is base/status.h's, and the public enums have the inner ones' numbers.
#include "conch/error.h"
#include "base/status.h"
#include "conch/type.h"
#include "tensor/dtype.h"

#define SAME_CODE(name) ((int)CONCH_ERROR_##name == (int)CONCH_##name)
_Static_assert(SAME_CODE(CANCELLED) && SAME_CODE(UNKNOWN) && SAME_CODE(INVALID_ARGUMENT) &&
                   SAME_CODE(DEADLINE_EXCEEDED) && SAME_CODE(NOT_FOUND) &&
                   SAME_CODE(ALREADY_EXISTS) && SAME_CODE(PERMISSION_DENIED) &&
                   SAME_CODE(RESOURCE_EXHAUSTED) && SAME_CODE(UNSUPPORTED) && SAME_CODE(INTERNAL) &&
                   SAME_CODE(UNAVAILABLE),
               "codes are converted by a cast");

#define SAME_TYPE(name) ((int)CONCH_##name == (int)CONCH_TYPE_##name)
_Static_assert(SAME_TYPE(BOOL) && SAME_TYPE(UINT8) && SAME_TYPE(UINT16) && SAME_TYPE(UINT32) &&
                   SAME_TYPE(UINT64) && SAME_TYPE(INT8) && SAME_TYPE(INT16) && SAME_TYPE(INT32) &&
                   SAME_TYPE(INT64) && SAME_TYPE(FP16) && SAME_TYPE(FP32) && SAME_TYPE(FP64) &&
                   SAME_TYPE(BF16) && (int)CONCH_STRING == (int)CONCH_TYPE_BYTES,
               "types are converted by a cast");

conch_error_code conch_error_get_code(const conch_error *error) {
  return (conch_error_code)conch_status_code((conch_status)error);
}

const char *conch_error_get_message(const conch_error *error) {
  return conch_status_message((conch_status)error);
}

void conch_error_free(conch_error *error) {
  conch_status_free(error);
}
