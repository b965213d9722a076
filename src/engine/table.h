// An intrusive hash table, for keys that clients choose. Zeroed, it is empty. It has no lock.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"
#include "base/text.h"

typedef struct conch_table_key {
  conch_text bytes;  // they must last while the entry is in a table
  uint64_t hash;
} conch_table_key;

typedef struct conch_table_entry {
  conch_table_key key;
  struct conch_table_entry *next;
} conch_table_entry;

typedef struct conch_table {
  conch_table_entry **buckets;
  size_t bucket_count, count;
} conch_table;

// The hash is seeded anew in each process, so which keys share a bucket cannot be foreseen.
conch_table_key conch_table_key_of(conch_text bytes);

// NULL if there is none.
conch_table_entry *conch_table_find(const conch_table *table, conch_table_key key);
// The first with that hash, for a caller that compares long keys outside its lock.
conch_table_entry *conch_table_find_hash(const conch_table *table, uint64_t hash);
// False without memory.
CONCH_MUST_USE bool conch_table_add(conch_table *table, conch_table_entry *entry);
void conch_table_remove(conch_table *table, conch_table_entry *entry);
// The entries stay their owner's.
void conch_table_destroy(conch_table *table);
