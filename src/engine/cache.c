#include "engine/cache.h"

#include <pthread.h>

#include "base/memory.h"

struct conch_cache {
  pthread_mutex_t mutex;
  size_t capacity, used;
  conch_table table;
  conch_list by_use;  // the latest comes last
};

static conch_cache_entry *entry_of(conch_link *link) {
  return CONCH_CONTAINER_OF(link, conch_cache_entry, link);
}

conch_status conch_cache_create(size_t capacity, conch_cache **out_cache) {
  *out_cache = NULL;
  if (!capacity) return CONCH_OK;
  conch_cache *cache = conch_calloc(1, sizeof(*cache));
  if (!cache) return conch_out_of_memory();
  pthread_mutex_init(&cache->mutex, NULL);
  cache->capacity = capacity;
  *out_cache = cache;
  return CONCH_OK;
}

// Each model has forgotten its entries by then.
void conch_cache_destroy(conch_cache *cache) {
  if (!cache) return;
  conch_table_destroy(&cache->table);
  pthread_mutex_destroy(&cache->mutex);
  conch_free(cache);
}

static void destroy_entry(conch_buffer *buffer) {
  conch_free(buffer->host);
}

conch_cache_entry *conch_cache_entry_create(size_t size) {
  static const conch_memory_ops memory = {"response cache", destroy_entry};
  conch_cache_entry *entry = conch_malloc(size);
  if (entry) *entry = (conch_cache_entry){.buffer = {1, entry, NULL, size, &memory}};
  return entry;
}

static void evict(conch_cache *cache, conch_cache_entry *entry, conch_list *evicted) {
  conch_table_remove(&cache->table, &entry->in_table);
  conch_list_remove(&cache->by_use, &entry->link);
  cache->used -= entry->buffer.size;
  conch_list_append(evicted, &entry->link);
}

static void unlock_and_release(conch_cache *cache, conch_list *evicted) {
  pthread_mutex_unlock(&cache->mutex);
  for (conch_link *link; (link = conch_list_pop(evicted));) {
    conch_buffer_release(&entry_of(link)->buffer);
  }
}

// One entry per hash, so that keys, which may be long, are never compared under the mutex.
static conch_cache_entry *find_hash(const conch_cache *cache, uint64_t hash) {
  conch_table_entry *found = conch_table_find_hash(&cache->table, hash);
  return found ? CONCH_CONTAINER_OF(found, conch_cache_entry, in_table) : NULL;
}

void conch_cache_add(conch_cache *cache, conch_cache_entry *entry) {
  size_t size = entry->buffer.size;
  if (size > cache->capacity) return;
  conch_list evicted = {0};
  pthread_mutex_lock(&cache->mutex);
  conch_cache_entry *twin = find_hash(cache, entry->in_table.key.hash);
  if (twin) evict(cache, twin, &evicted);
  while (cache->used > cache->capacity - size)
    evict(cache, entry_of(cache->by_use.first), &evicted);
  if (conch_table_add(&cache->table, &entry->in_table)) {
    conch_buffer_retain(&entry->buffer);
    conch_list_append(&cache->by_use, &entry->link);
    cache->used += size;
  }
  unlock_and_release(cache, &evicted);
}

conch_cache_entry *conch_cache_find(conch_cache *cache, conch_table_key key) {
  pthread_mutex_lock(&cache->mutex);
  conch_cache_entry *entry = find_hash(cache, key.hash);
  if (entry) {
    conch_buffer_retain(&entry->buffer);
    conch_list_remove(&cache->by_use, &entry->link);
    conch_list_append(&cache->by_use, &entry->link);
  }
  pthread_mutex_unlock(&cache->mutex);
  if (!entry || conch_text_equal(entry->in_table.key.bytes, key.bytes)) return entry;
  conch_buffer_release(&entry->buffer);
  return NULL;
}

void conch_cache_forget(conch_cache *cache, const void *owner) {
  conch_list evicted = {0};
  pthread_mutex_lock(&cache->mutex);
  for (conch_link *link = cache->by_use.first, *next; link; link = next) {
    next = link->next;
    if (entry_of(link)->owner == owner) evict(cache, entry_of(link), &evicted);
  }
  unlock_and_release(cache, &evicted);
}
