#include "base/bytes.h"

#include <stdint.h>
#include <stdio.h>

#include "base/blocks.h"

char *conch_bytes_grow(conch_bytes *bytes, size_t extra) {
  size_t capacity = 0;
  char *data = NULL;
  if (!bytes->failed && extra <= PTRDIFF_MAX / 2) {
    size_t needed = bytes->size + extra;
    data = conch_block_acquire(CONCH_MAX(needed, 2 * bytes->capacity), &capacity);
  }
  if (!data) {
    bytes->failed = true;
    return NULL;
  }
  if (bytes->data) memcpy(data, bytes->data, bytes->size);
  conch_block_release(bytes->data, bytes->capacity);
  bytes->data = data;
  bytes->capacity = capacity;
  return data + bytes->size;
}

void conch_bytes_printf(conch_bytes *bytes, const char *format, ...) {
  for (size_t wanted = 128;;) {
    char *room = conch_bytes_reserve(bytes, wanted);
    if (!room) return;
    size_t available = bytes->capacity - bytes->size;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(room, available, format, arguments);
    va_end(arguments);
    if (length < 0) {
      bytes->failed = true;
      return;
    }
    if ((size_t)length < available) {
      bytes->size += (size_t)length;
      return;
    }
    wanted = (size_t)length + 1;
  }
}

void conch_bytes_consume(conch_bytes *bytes, size_t count) {
  bytes->size -= count;
  if (count && bytes->size) memmove(bytes->data, bytes->data + count, bytes->size);
}

void conch_bytes_clear(conch_bytes *bytes) {
  conch_block_release(bytes->data, bytes->capacity);
  *bytes = (conch_bytes){0};
}
