#include "base/status.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/blocks.h"

// Messages quote users' input, so they are cut to a length that any header or log line can carry.
enum { MESSAGE_CAPACITY = 2040 };

struct conch_error {
  conch_code code;
  char message[MESSAGE_CAPACITY];
};

static struct conch_error out_of_memory = {CONCH_RESOURCE_EXHAUSTED, "out of memory"};

conch_status(conch_out_of_memory)(void) {
  return &out_of_memory;
}

static void mark_if_cut(conch_status status, int wanted_length) {
  if (wanted_length < MESSAGE_CAPACITY) return;
  size_t end = MESSAGE_CAPACITY - sizeof("...");
  while (end > 0 && (status->message[end] & 0xc0) == 0x80) end--;  // keep UTF-8 whole
  memcpy(status->message + end, "...", sizeof("..."));
}

static void append_cause(conch_status status, const char *cause) {
  // A long context must not push the cause out altogether.
  size_t length = strlen(status->message);
  size_t kept_for_cause = CONCH_MIN(strlen(cause), (size_t)MESSAGE_CAPACITY / 2) + sizeof(": ");
  length = CONCH_MIN(length, MESSAGE_CAPACITY - kept_for_cause);
  int added = snprintf(status->message + length, MESSAGE_CAPACITY - length, ": %s", cause);
  mark_if_cut(status, (int)length + added);
}

conch_status conch_vfail(conch_code code, const char *format, va_list arguments) {
  conch_status status = conch_block_acquire(sizeof(*status), NULL);
  if (!status) return &out_of_memory;
  status->code = code;
  mark_if_cut(status, vsnprintf(status->message, MESSAGE_CAPACITY, format, arguments));
  return status;
}

conch_status(conch_fail)(conch_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  conch_status status = conch_vfail(code, format, arguments);
  va_end(arguments);
  return status;
}

conch_status(conch_invalid)(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  conch_status status = conch_vfail(CONCH_INVALID_ARGUMENT, format, arguments);
  va_end(arguments);
  return status;
}

static conch_code code_of_errno(int error_number) {
  switch (error_number) {
  case ENOENT: return CONCH_NOT_FOUND;
  case EEXIST: return CONCH_ALREADY_EXISTS;
  case EISDIR:
  case ENOTDIR: return CONCH_INVALID_ARGUMENT;
  case EDQUOT:
  case EMFILE:
  case ENFILE:
  case ENOMEM:
  case ENOSPC: return CONCH_RESOURCE_EXHAUSTED;
  default: return CONCH_UNAVAILABLE;
  }
}

conch_status conch_fail_errno(int error_number, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  conch_status status = conch_vfail(code_of_errno(error_number), format, arguments);
  va_end(arguments);
  char scratch[128];
  if (status != &out_of_memory) {
    append_cause(status, strerror_r(error_number, scratch, sizeof(scratch)));
  }
  return status;
}

conch_status conch_status_wrap(conch_status status, const char *format, ...) {
  if (!status) return CONCH_OK;
  va_list arguments;
  va_start(arguments, format);
  conch_status wrapped = conch_vfail(status->code, format, arguments);
  va_end(arguments);
  if (wrapped == &out_of_memory) return status;
  append_cause(wrapped, status->message);
  conch_status_free(status);
  return wrapped;
}

conch_status conch_status_copy(conch_status status) {
  return status ? conch_fail(status->code, "%s", status->message) : CONCH_OK;
}

void conch_status_free(conch_status status) {
  if (status != &out_of_memory) conch_block_release(status, sizeof(*status));
}

conch_code conch_status_code(conch_status status) {
  return status ? status->code : CONCH_CODE_OK;
}

const char *conch_status_message(conch_status status) {
  return status ? status->message : "";
}
