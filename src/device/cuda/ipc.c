// CUDA refuses to open a handle in the process that made it, and old drivers refuse to open one
// twice. So each allocation is mapped once, and all the buffers that name it share that mapping.
#include "device/cuda/ipc.h"

#include "base/memory.h"
#include "device/accelerator/accelerator.h"
#include "device/cuda/context.h"

_Static_assert(sizeof(conch_cuda_handle) == CONCH_CUDA_HANDLE_SIZE, "the handle is CUDA's");

// The driver packs smaller allocations together, and a handle would then expose its neighbours.
enum { DRIVER_PAGE = 2 << 20 };

typedef struct mapping {
  conch_link link;
  conch_accelerator *accelerator;
  conch_cuda_handle handle;
  void *address;
  size_t size, views;
  bool own;
} mapping;

typedef struct view {
  conch_device_buffer base;
  mapping *mapping;
} view;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static conch_list mappings;

static void drop_if_unused(mapping *self) {
  if (self->views) return;
  const conch_cuda_device *device = self->accelerator->handle;
  if (self->address) {
    conch_status_free(self->own ? CONCH_CUDA_CALL_ON(device, cuMemFree_v2, self->address)
                                : CONCH_CUDA_CALL_ON(device, cuIpcCloseMemHandle, self->address));
  }
  conch_list_remove(&mappings, &self->link);
  conch_free(self);
}

static void destroy_view(conch_device_buffer *buffer) {
  view *self = CONCH_CONTAINER_OF(buffer, view, base);
  pthread_mutex_lock(&mutex);
  self->mapping->views--;
  drop_if_unused(self->mapping);
  pthread_mutex_unlock(&mutex);
  conch_free(self);
}

static conch_status add_view(mapping *whole, size_t size, conch_buffer **out_buffer) {
  if (size > whole->size) {
    return conch_invalid("%zu bytes are more than the %zu of the CUDA allocation", size,
                         whole->size);
  }
  view *self = conch_malloc(sizeof(*self));
  if (!self) return conch_out_of_memory();
  *self =
      (view){{{1, NULL, whole->address, size, &whole->accelerator->memory}, destroy_view}, whole};
  whole->views++;
  *out_buffer = &self->base.buffer;
  return CONCH_OK;
}

static mapping *add_mapping(conch_accelerator *accelerator) {
  mapping *self = conch_calloc(1, sizeof(*self));
  if (!self) return NULL;
  self->accelerator = accelerator;
  conch_list_append(&mappings, &self->link);
  return self;
}

static mapping *find_mapping(const conch_accelerator *accelerator, const char *handle) {
  for (conch_link *link = mappings.first; link; link = link->next) {
    mapping *self = CONCH_CONTAINER_OF(link, mapping, link);
    if (self->accelerator == accelerator && !memcmp(&self->handle, handle, sizeof(self->handle)))
      return self;
  }
  return NULL;
}

static conch_status map(mapping *self, const char *handle) {
  const conch_cuda_device *device = self->accelerator->handle;
  memcpy(&self->handle, handle, sizeof(self->handle));
  void *address = NULL, *base = NULL;
  conch_status refusal = CONCH_CUDA_CALL_ON(device, cuIpcOpenMemHandle_v2, &address, self->handle,
                                            NV_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  if (conch_status_code(refusal) == CONCH_INTERNAL) {
    conch_status status = conch_invalid("%s", conch_status_message(refusal));
    conch_status_free(refusal);
    refusal = status;
  }
  CONCH_TRY(conch_status_wrap(refusal, "cannot open the CUDA IPC handle"));
  self->address = address;
  CONCH_TRY(CONCH_CUDA_CALL_ON(device, cuMemGetAddressRange_v2, &base, &self->size, address));
  self->size -= (size_t)((char *)address - (char *)base);
  return CONCH_OK;
}

conch_status conch_cuda_ipc_open(const conch_device *device,
                                 const char handle[CONCH_CUDA_HANDLE_SIZE], size_t size,
                                 conch_buffer **out_buffer) {
  *out_buffer = NULL;
  pthread_mutex_lock(&mutex);
  conch_status status = CONCH_OK;
  mapping *self = find_mapping(device->accelerator, handle);
  if (!self) {
    self = add_mapping(device->accelerator);
    status = self ? map(self, handle) : conch_out_of_memory();
  }
  if (!status) status = add_view(self, size, out_buffer);
  if (self) drop_if_unused(self);
  pthread_mutex_unlock(&mutex);
  return status;
}

static conch_status allocate(mapping *self, size_t size) {
  const conch_cuda_device *device = self->accelerator->handle;
  void *address = NULL;
  size_t padded = CONCH_MAX(size, DRIVER_PAGE);
  CONCH_TRY(conch_status_wrap(CONCH_CUDA_CALL_ON(device, cuMemAlloc_v2, &address, padded),
                              "%zu bytes of cuda memory", size));
  self->address = address;
  self->size = size;
  self->own = true;
  return CONCH_CUDA_CALL_ON(device, cuIpcGetMemHandle, &self->handle, address);
}

conch_status conch_cuda_ipc_create(const conch_device *device, size_t size,
                                   char out_handle[CONCH_CUDA_HANDLE_SIZE],
                                   conch_buffer **out_buffer) {
  *out_buffer = NULL;
  pthread_mutex_lock(&mutex);
  mapping *self = add_mapping(device->accelerator);
  conch_status status = self ? allocate(self, size) : conch_out_of_memory();
  if (!status) status = add_view(self, size, out_buffer);
  if (!status) memcpy(out_handle, &self->handle, sizeof(self->handle));
  if (self) drop_if_unused(self);
  pthread_mutex_unlock(&mutex);
  return status;
}
