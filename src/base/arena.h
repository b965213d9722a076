// Memory that is freed all at once, taken from recycled blocks. A zeroed arena is ready to use.
// One thread at a time. Every function that allocates returns NULL on failure or overflow.
#pragma once

#include <stddef.h>

#include "base/macros.h"
#include "base/text.h"

typedef struct conch_arena {
  struct conch_arena_block *blocks;
  char *next;
  size_t left;
} conch_arena;

// Uninitialised, and aligned for any scalar type.
CONCH_MUST_USE void *conch_arena_alloc(conch_arena *arena, size_t size);
CONCH_MUST_USE void *conch_arena_calloc(conch_arena *arena, size_t count, size_t size);
CONCH_MUST_USE void *conch_arena_copy(conch_arena *arena, const void *data, size_t size);
#define CONCH_ARENA_NEW(arena, type, count) ((type *)conch_arena_calloc(arena, count, sizeof(type)))

// The copies end in NUL. On failure `data` is NULL.
CONCH_MUST_USE conch_text conch_arena_copy_text(conch_arena *arena, conch_text text);
CONCH_MUST_USE CONCH_PRINTF(2, 3) char *conch_arena_printf(conch_arena *arena, const char *format,
                                                           ...);

// Makes room for one more item after the `count` of an array that only this function has grown,
// and returns the array, which may have moved. The new item is zeroed.
CONCH_MUST_USE void *conch_arena_extend(conch_arena *arena, void *items, size_t count, size_t size);

// Leaves the arena empty and usable.
void conch_arena_clear(conch_arena *arena);

// For an object that lives in its own arena, whose first member must be that arena.
CONCH_MUST_USE void *conch_arena_create_owner(size_t size);
void conch_arena_destroy_owner(void *owner);
