#include "base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include "base/blocks.h"

enum { GRAIN = 16, FIRST_BLOCK_SIZE = 2048, LARGEST_SHARED_BLOCK_SIZE = 64 << 10 };

typedef struct conch_arena_block {
  _Alignas(GRAIN) struct conch_arena_block *next;
  size_t capacity;
} conch_arena_block;

static void *alloc_in_new_block(conch_arena *arena, size_t size) {
  size_t usual = arena->blocks ? arena->blocks->capacity * 2 : FIRST_BLOCK_SIZE;
  usual = CONCH_MIN(usual, (size_t)LARGEST_SHARED_BLOCK_SIZE);
  size_t capacity;
  conch_arena_block *block =
      conch_block_acquire(CONCH_MAX(usual, sizeof(*block) + size), &capacity);
  if (!block) return NULL;
  *block = (conch_arena_block){arena->blocks, capacity};
  arena->blocks = block;
  char *memory = (char *)(block + 1);
  CONCH_POISON(memory, capacity - sizeof(*block));
  size_t left = (capacity - sizeof(*block) - size) & ~(size_t)(GRAIN - 1);
  if (left > arena->left) {
    arena->next = memory + size;
    arena->left = left;
  }
  return memory;
}

void *conch_arena_alloc(conch_arena *arena, size_t size) {
  if (size > PTRDIFF_MAX / 2) return NULL;
  size_t rounded = conch_round_up(size + (size == 0), GRAIN);
  void *memory = arena->next;
  if (CONCH_LIKELY(rounded <= arena->left)) {
    arena->next += rounded;
    arena->left -= rounded;
  } else if (!(memory = alloc_in_new_block(arena, rounded))) {
    return NULL;
  }
  CONCH_UNPOISON(memory, size);
  return memory;
}

void *conch_arena_calloc(conch_arena *arena, size_t count, size_t size) {
  if (__builtin_mul_overflow(count, size, &size)) return NULL;
  void *memory = conch_arena_alloc(arena, size);
  return memory ? memset(memory, 0, size) : NULL;
}

void *conch_arena_copy(conch_arena *arena, const void *data, size_t size) {
  void *memory = conch_arena_alloc(arena, size);
  return memory && size ? memcpy(memory, data, size) : memory;
}

conch_text conch_arena_copy_text(conch_arena *arena, conch_text text) {
  char *copy = conch_arena_alloc(arena, text.size + 1);
  if (!copy) return (conch_text){0};
  if (text.size) memcpy(copy, text.data, text.size);
  copy[text.size] = '\0';
  return (conch_text){copy, text.size};
}

char *conch_arena_printf(conch_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *text = length < 0 ? NULL : conch_arena_alloc(arena, (size_t)length + 1);
  if (!text) return NULL;
  va_start(arguments, format);
  vsnprintf(text, (size_t)length + 1, format, arguments);
  va_end(arguments);
  return text;
}

void *conch_arena_extend(conch_arena *arena, void *items, size_t count, size_t size) {
  // The capacity is implied: the count rounded up to a power of two.
  if (count & (count - 1)) return items;
  void *grown = conch_arena_calloc(arena, count ? 2 * count : 1, size);
  return grown && count ? memcpy(grown, items, count * size) : grown;
}

void conch_arena_clear(conch_arena *arena) {
  conch_arena_block *block = arena->blocks;
  *arena = (conch_arena){0};
  while (block) {
    conch_arena_block *next = block->next;
    conch_block_release(block, block->capacity);
    block = next;
  }
}

void *conch_arena_create_owner(size_t size) {
  conch_arena arena = {0};
  conch_arena *owner = conch_arena_calloc(&arena, 1, size);
  if (owner) *owner = arena;
  return owner;
}

void conch_arena_destroy_owner(void *owner) {
  if (owner) conch_arena_clear(owner);
}
