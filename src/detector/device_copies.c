#include "detector/device_copies.h"

#include "base/blocks.h"
#include "device/queue.h"

typedef struct entry {
  conch_link link;
  const conch_buffer *original;
  const conch_accelerator *accelerator;
  conch_buffer *copy;
  conch_fence *arrival;  // NULL once someone has seen it pass
} entry;

static entry *entry_of(conch_link *link) {
  return link ? CONCH_CONTAINER_OF(link, entry, link) : NULL;
}

static void drop(conch_device_copies *copies, entry *dropped) {
  conch_list_remove(&copies->copies, &dropped->link);
  conch_buffer_release(dropped->copy);
  conch_fence_release(dropped->arrival);
  conch_block_release(dropped, sizeof(*dropped));
}

void conch_device_copies_init(conch_device_copies *copies, size_t most_bytes) {
  *copies = (conch_device_copies){PTHREAD_MUTEX_INITIALIZER, .most_bytes = most_bytes};
}

void conch_device_copies_clear(conch_device_copies *copies) {
  while (copies->copies.first) drop(copies, entry_of(copies->copies.first));
}

static void make_room(conch_device_copies *copies, const conch_device *device, size_t bytes) {
  for (entry *at = entry_of(copies->copies.last), *older; at; at = older) {
    older = entry_of(at->link.previous);
    if (at->accelerator != device->accelerator) continue;
    bytes += at->original->size;
    if (bytes > copies->most_bytes) drop(copies, at);
  }
}

// The copy has a queue of its own, so it does not depend on the fate of the work that asked first.
static conch_status send(const conch_device *device, entry *added) {
  CONCH_TRY(conch_device_allocate(device, added->original->size, &added->copy));
  conch_device_queue *queue;
  CONCH_TRY(conch_device_queue_begin(device, &queue));
  conch_device_span to = conch_device_queue_use(queue, added->copy);
  conch_enqueue_write(queue, conch_device_span_part(to, 0, added->original->size),
                      added->original->host);
  return conch_device_queue_end(queue, &added->arrival);
}

// Leaves the entry last in the list.
static conch_status find_or_send(conch_device_copies *copies, const conch_buffer *original,
                                 const conch_device *device) {
  for (entry *at = entry_of(copies->copies.last); at; at = entry_of(at->link.previous)) {
    if (at->original != original || at->accelerator != device->accelerator) continue;
    conch_list_remove(&copies->copies, &at->link);
    conch_list_append(&copies->copies, &at->link);
    return CONCH_OK;
  }
  make_room(copies, device, original->size);
  entry *added = conch_block_acquire(sizeof(*added), NULL);
  if (!added) return conch_out_of_memory();
  *added = (entry){.original = original, .accelerator = device->accelerator};
  conch_list_append(&copies->copies, &added->link);
  conch_status status = send(device, added);
  if (status) drop(copies, added);
  return status;
}

conch_status conch_device_copies_find(conch_device_copies *copies, conch_buffer *original,
                                      const conch_device *device, conch_buffer **out_copy,
                                      conch_fence **out_arrival) {
  *out_copy = NULL;
  *out_arrival = NULL;
  if (device->kind == CONCH_DEVICE_CPU) {
    *out_copy = conch_buffer_retain(original);
    return CONCH_OK;
  }
  pthread_mutex_lock(&copies->mutex);
  conch_status status = find_or_send(copies, original, device);
  if (!status) {
    const entry *found = entry_of(copies->copies.last);
    *out_copy = conch_buffer_retain(found->copy);
    *out_arrival = conch_fence_retain(found->arrival);
  }
  pthread_mutex_unlock(&copies->mutex);
  return status;
}

void conch_device_copies_settle(conch_device_copies *copies, const conch_buffer *copy,
                                bool arrived) {
  pthread_mutex_lock(&copies->mutex);
  entry *at = entry_of(copies->copies.last);
  while (at && at->copy != copy) at = entry_of(at->link.previous);
  if (at) {
    conch_fence_release(at->arrival);
    at->arrival = NULL;
    if (!arrived) drop(copies, at);
  }
  pthread_mutex_unlock(&copies->mutex);
}
