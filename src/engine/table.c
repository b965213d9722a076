#include "engine/table.h"

#include <sys/auxv.h>
#include <xxhash.h>

#include "base/memory.h"

enum { FEWEST_BUCKETS = 64 };

conch_table_key conch_table_key_of(conch_text bytes) {
  // From the random bytes that the kernel gives each process, hashed since others use them too.
  uint64_t seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
  return (conch_table_key){bytes, XXH3_64bits_withSeed(bytes.data, bytes.size, seed)};
}

static conch_table_entry **bucket_of(const conch_table *table, uint64_t hash) {
  return &table->buckets[hash & (table->bucket_count - 1)];
}

conch_table_entry *conch_table_find_hash(const conch_table *table, uint64_t hash) {
  conch_table_entry *entry = table->count ? *bucket_of(table, hash) : NULL;
  while (entry && entry->key.hash != hash) entry = entry->next;
  return entry;
}

conch_table_entry *conch_table_find(const conch_table *table, conch_table_key key) {
  conch_table_entry *entry = conch_table_find_hash(table, key.hash);
  while (entry && !conch_text_equal(entry->key.bytes, key.bytes)) entry = entry->next;
  return entry;
}

static void put(conch_table *table, conch_table_entry *entry) {
  conch_table_entry **bucket = bucket_of(table, entry->key.hash);
  entry->next = *bucket;
  *bucket = entry;
  table->count++;
}

static bool grow(conch_table *table) {
  conch_table grown = {.bucket_count = CONCH_MAX(2 * table->bucket_count, (size_t)FEWEST_BUCKETS)};
  grown.buckets = conch_calloc(grown.bucket_count, sizeof(conch_table_entry *));
  if (!grown.buckets) return false;
  for (size_t i = 0; i < table->bucket_count; i++) {
    for (conch_table_entry *entry; (entry = table->buckets[i]);) {
      table->buckets[i] = entry->next;
      put(&grown, entry);
    }
  }
  conch_free(table->buckets);
  *table = grown;
  return true;
}

bool conch_table_add(conch_table *table, conch_table_entry *entry) {
  if (table->count == table->bucket_count && !grow(table)) return false;
  put(table, entry);
  return true;
}

void conch_table_remove(conch_table *table, conch_table_entry *entry) {
  conch_table_entry **place = bucket_of(table, entry->key.hash);
  while (*place != entry) place = &(*place)->next;
  *place = entry->next;
  table->count--;
}

void conch_table_destroy(conch_table *table) {
  conch_free(table->buckets);
}
