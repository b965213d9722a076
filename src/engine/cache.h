// The response cache's store: counted entries under their whole keys, within a number of bytes, of
// which the one unused for longest goes first. Thread-safe.
#pragma once

#include "base/list.h"
#include "base/status.h"
#include "engine/table.h"
#include "tensor/column.h"

typedef struct conch_cache conch_cache;

// One allocation, with all that it points to. It does not change once it is in the cache.
typedef struct conch_cache_entry {
  conch_buffer buffer;  // all of it; responses hold this and read their values in place
  conch_table_entry in_table;
  conch_link link;
  const void *owner;
  const char *device;
  const conch_column *outputs;
} conch_cache_entry;

// NULL for a capacity of 0.
conch_status conch_cache_create(size_t capacity, conch_cache **out_cache);
void conch_cache_destroy(conch_cache *cache);

// `size` bytes that start with the entry; release its buffer. NULL without memory.
conch_cache_entry *conch_cache_entry_create(size_t size);
// The cache takes a reference of its own, if the entry fits.
void conch_cache_add(conch_cache *cache, conch_cache_entry *entry);
// To be released; NULL if there is none.
conch_cache_entry *conch_cache_find(conch_cache *cache, conch_table_key key);
void conch_cache_forget(conch_cache *cache, const void *owner);
