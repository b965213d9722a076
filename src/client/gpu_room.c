#include "client/gpu_room.h"

#include "device/queue.h"

enum { ROOM_GRAIN = 2 << 20 };

static void withdraw(conch_gpu_room *room, conch_client *client) {
  if (!room->remote) return;
  pthread_mutex_lock(&client->mutex);
  conch_remote_unregister(room->remote, CONCH_REGION_CUDA, room->name);
  pthread_mutex_unlock(&client->mutex);
  room->remote = NULL;
}

void conch_gpu_room_clear(conch_gpu_room *room, conch_client *client) {
  withdraw(room, client);
  conch_buffer_release(room->memory);
  conch_buffer_release(room->mirror);
  *room = (conch_gpu_room){0};
}

static conch_status allocate(conch_gpu_room *room, int gpu, size_t size) {
  CONCH_TRY(conch_device_open(CONCH_DEVICE_CUDA, gpu, &room->gpu));
  CONCH_TRY(conch_cuda_ipc_create(&room->gpu, size, room->handle, &room->memory));
  room->mirror = conch_buffer_create(size);
  return room->mirror ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_gpu_room_take(conch_gpu_room *room, conch_client *client, size_t size,
                                 void **out_values) {
  if (!room->mirror || size > room->memory->size || room->distrusted) {
    conch_gpu_room_clear(room, client);
    if (size > PTRDIFF_MAX / 2) return conch_out_of_memory();
    CONCH_TRY(
        allocate(room, client->settings->gpu, conch_round_up(size + size / 4 + 1, ROOM_GRAIN)));
  }
  room->size = size;
  room->mirrored = false;
  *out_values = room->memory->handle;
  return CONCH_OK;
}

static void offer(conch_gpu_room *room, conch_client *client) {
  conch_remote *remote = client->current;
  withdraw(room, client);
  room->acquaintance = remote->acquaintance;
  conch_status status = conch_shared_memory_draw_key(room->name);
  conch_region_facts facts = {.name = conch_text_of(room->name),
                              .key = {room->handle, sizeof(room->handle)},
                              .byte_size = room->memory->size,
                              .kind = CONCH_REGION_CUDA,
                              .device_id = room->gpu.index};
  if (!status) status = conch_remote_register(remote, &facts);
  if (status) {
    CONCH_LOG(&client->logger, WARNING, "%s: no CUDA shared memory, so values go by the host: %s",
              remote->address->url, conch_status_message(status));
  } else {
    room->remote = remote;
  }
  conch_status_free(status);
}

conch_client_span conch_gpu_room_locate(conch_gpu_room *room, conch_client *client,
                                        const void *values, size_t size) {
  const conch_remote *remote = client->current;
  if (!size || room->distrusted || !remote || !remote->acquaintance) return (conch_client_span){0};
  if (room->acquaintance != remote->acquaintance) offer(room, client);
  size_t offset = (uintptr_t)values - (uintptr_t)room->mirror->host;
  return room->remote ? (conch_client_span){room->name, offset, size} : (conch_client_span){0};
}

static conch_status copy(conch_gpu_room *room, size_t start, size_t size, bool to_gpu) {
  conch_device_queue *queue;
  CONCH_TRY(conch_device_queue_begin(&room->gpu, &queue));
  conch_device_span span =
      conch_device_span_part(conch_device_queue_use(queue, room->memory), start, size);
  char *mirror = (char *)room->mirror->host + start;
  if (to_gpu) {
    conch_enqueue_write(queue, span, mirror);
  } else {
    conch_enqueue_download(queue, span, mirror);
  }
  conch_status status = conch_device_queue_wait(queue);
  conch_device_queue_abandon(queue);
  return status;
}

conch_status conch_gpu_room_fetch(conch_gpu_room *room) {
  if (!room->shape || room->mirrored) return CONCH_OK;
  CONCH_TRY(copy(room, 0, room->size, false));
  room->mirrored = true;
  return CONCH_OK;
}

conch_status conch_gpu_room_write(conch_gpu_room *room, size_t start, size_t size) {
  return copy(room, start, size, true);
}
