// The mock's memory. An exported allocation moves into a file in memory, which other processes
// open through /proc, so that nothing is left behind.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/list.h"
#include "device/mocks/cuda.h"

// A device address is the host's plus this, which no process can map.
#define DEVICE_OFFSET ((size_t)1 << 60)

enum { INVALID_CONTEXT = 201 };

typedef struct allocation {
  conch_link link;
  char *host;
  size_t size;
  int file;  // -1 until exported
  bool imported;
} allocation;

typedef struct handle {
  char magic[8];
  int process, file;
  ino_t inode;
} handle;

static conch_list allocations;
static size_t bytes_in_use;

static allocation *find(const void *address) {
  for (conch_link *link = allocations.first; link; link = link->next) {
    allocation *each = (allocation *)link;
    if ((uintptr_t)address - DEVICE_OFFSET - (uintptr_t)each->host < each->size) return each;
  }
  return NULL;
}

void *mock_reach(const void *address, size_t size) {
  const allocation *found = find(address);
  if (!found) return NULL;
  size_t start = (uintptr_t)address - DEVICE_OFFSET - (uintptr_t)found->host;
  return size <= found->size - start ? found->host + start : NULL;
}

static int map(int file, size_t size, void **out_address) {
  allocation *fresh = malloc(sizeof(*fresh));
  char *host = mmap(NULL, size, PROT_READ | PROT_WRITE,
                    file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
  if (!fresh || host == MAP_FAILED) abort();
  *fresh = (allocation){.host = host, .size = size, .file = -1, .imported = file >= 0};
  conch_list_append(&allocations, &fresh->link);
  if (!fresh->imported) bytes_in_use += size;
  *out_address = host + DEVICE_OFFSET;
  return 0;
}

// The driver waits for the device first.
static int unmap(void *address, bool imported) {
  allocation *found = find(address);
  if (!found || found->imported != imported) return NV_ERROR_INVALID_VALUE;
  mock_run_all();
  if (!imported) bytes_in_use -= found->size;
  if (found->file >= 0) close(found->file);
  munmap(found->host, found->size);
  conch_list_remove(&allocations, &found->link);
  free(found);
  return 0;
}

int cuMemAlloc_v2(void **out_address, size_t size) {
  MOCK_CALL();
  if (size > MOCK_MEMORY_SIZE - bytes_in_use) return NV_ERROR_OUT_OF_MEMORY;
  return size ? map(-1, size, out_address) : NV_ERROR_INVALID_VALUE;
}

int cuMemFree_v2(void *address) {
  MOCK_CALL();
  return unmap(address, false);
}

// For tests of what is kept and what is given back.
MOCK_EXPORT int cuMemGetInfo_v2(size_t *out_free, size_t *out_total);
int cuMemGetInfo_v2(size_t *out_free, size_t *out_total) {
  MOCK_CALL();
  *out_total = MOCK_MEMORY_SIZE;
  *out_free = MOCK_MEMORY_SIZE - bytes_in_use;
  return 0;
}

int cuMemHostAlloc(void **out_address, size_t size, unsigned flags) {
  MOCK_CALL();
  if (flags) return NV_ERROR_INVALID_VALUE;
  return (*out_address = malloc(size)) ? 0 : NV_ERROR_OUT_OF_MEMORY;
}

int cuMemFreeHost(void *address) {
  MOCK_CALL();
  mock_run_all();
  free(address);
  return 0;
}

int cuMemGetAddressRange_v2(void **out_base, size_t *out_size, void *address) {
  MOCK_CALL();
  const allocation *found = find(address);
  if (!found) return NV_ERROR_INVALID_VALUE;
  *out_base = found->host + DEVICE_OFFSET;
  *out_size = found->size;
  return 0;
}

int cuIpcGetMemHandle(conch_cuda_handle *out_handle, void *address) {
  MOCK_CALL();
  allocation *found = find(address);
  if (!found || found->imported) return NV_ERROR_INVALID_VALUE;
  if (found->file < 0) {
    found->file = memfd_create("mock-cuda", MFD_CLOEXEC);
    if (write(found->file, found->host, found->size) != (ssize_t)found->size ||
        mmap(found->host, found->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, found->file,
             0) == MAP_FAILED) {
      abort();
    }
  }
  struct stat facts;
  fstat(found->file, &facts);
  *out_handle = (conch_cuda_handle){0};
  memcpy(out_handle, &(handle){"mockIPC", getpid(), found->file, facts.st_ino}, sizeof(handle));
  return 0;
}

int cuIpcOpenMemHandle_v2(void **out_address, conch_cuda_handle given, unsigned flags) {
  MOCK_CALL();
  handle named;
  memcpy(&named, &given, sizeof(named));
  if (memcmp(named.magic, "mockIPC", sizeof(named.magic)) != 0 ||
      flags != NV_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) {
    return NV_ERROR_INVALID_VALUE;
  }
  if (named.process == getpid()) return INVALID_CONTEXT;
  char path[64];
  snprintf(path, sizeof(path), "/proc/%d/fd/%d", named.process, named.file);
  struct stat facts;
  int file =
      !stat(path, &facts) && facts.st_ino == named.inode ? open(path, O_RDWR | O_CLOEXEC) : -1;
  if (file < 0) return NV_ERROR_INVALID_VALUE;
  int result = map(file, (size_t)facts.st_size, out_address);
  close(file);
  return result;
}

int cuIpcCloseMemHandle(void *address) {
  MOCK_CALL();
  return unmap(address, true);
}
