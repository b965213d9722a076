// A growing run of bytes in a recycled block; zeroed, it is ready to use. A failure to grow sticks,
// so a writer appends freely and checks once at the end.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/status.h"
#include "base/text.h"

typedef struct conch_bytes {
  char *data;
  size_t size, capacity;
  bool failed;
} conch_bytes;

char *conch_bytes_grow(conch_bytes *bytes, size_t extra);

// Returns room for `extra` bytes after `size`, or NULL. The caller adds what it used to `size`.
static inline char *conch_bytes_reserve(conch_bytes *bytes, size_t extra) {
  if (CONCH_LIKELY(bytes->data && extra <= bytes->capacity - bytes->size)) {
    return bytes->data + bytes->size;
  }
  return conch_bytes_grow(bytes, extra);
}

static inline void conch_bytes_append(conch_bytes *bytes, const void *data, size_t size) {
  char *room = size ? conch_bytes_reserve(bytes, size) : NULL;
  if (!room) return;
  memcpy(room, data, size);
  bytes->size += size;
}

static inline void conch_bytes_append_char(conch_bytes *bytes, char c) {
  conch_bytes_append(bytes, &c, 1);
}

static inline void conch_bytes_append_text(conch_bytes *bytes, conch_text text) {
  conch_bytes_append(bytes, text.data, text.size);
}

static inline void conch_bytes_append_string(conch_bytes *bytes, const char *string) {
  conch_bytes_append(bytes, string, strlen(string));
}

// Not for floats, which printf writes in the locale's way.
CONCH_PRINTF(2, 3) void conch_bytes_printf(conch_bytes *bytes, const char *format, ...);

static inline conch_text conch_bytes_text(const conch_bytes *bytes) {
  return (conch_text){bytes->data, bytes->size};
}

static inline conch_status conch_bytes_status(const conch_bytes *bytes) {
  return bytes->failed ? conch_out_of_memory() : CONCH_OK;
}

// Removes the first `count` bytes.
void conch_bytes_consume(conch_bytes *bytes, size_t count);
// Gives the memory back, and leaves `bytes` empty and usable.
void conch_bytes_clear(conch_bytes *bytes);
