#include "tensor/shared_memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "tensor/fault_guard.h"

#define OUR_PREFIX "conch-"
// Marks an object whose maker holds a lock on it for as long as it lives.
#define OUR_MODE (S_ISVTX | S_IRUSR | S_IWUSR)

typedef struct mapped {
  conch_buffer buffer;
  char name[NAME_MAX + 2];  // a slash, then the key
  bool linked;              // made here, and still has its name
  int file;                 // open only while its lock matters
  void *mapping;
  size_t mapping_size;
  conch_fault_guard *guard;
} mapped;

static mapped *mapped_of(const conch_buffer *region) {
  return CONCH_CONTAINER_OF(region, mapped, buffer);
}

void conch_shared_memory_unlink(conch_buffer *region) {
  mapped *self = mapped_of(region);
  if (self->linked) shm_unlink(self->name);
  self->linked = false;
}

static void destroy(conch_buffer *region) {
  mapped *self = mapped_of(region);
  conch_shared_memory_unlink(region);
  conch_fault_guard_release(self->guard);
  if (self->mapping) munmap(self->mapping, self->mapping_size);
  if (self->file >= 0) close(self->file);
  conch_free(self);
}

static const conch_memory_ops shared_memory = {.name = "shared memory", .destroy = destroy};

static mapped *create_region(void) {
  mapped *self = conch_calloc(1, sizeof(*self));
  if (!self) return NULL;
  self->buffer = (conch_buffer){.references = 1, .ops = &shared_memory};
  self->file = -1;
  return self;
}

static conch_status map(mapped *self, uint64_t offset, size_t size) {
  size_t slack = offset % (size_t)sysconf(_SC_PAGESIZE);
  self->mapping_size = CONCH_MAX(slack + size, 1);
  void *mapping = mmap(NULL, self->mapping_size, PROT_READ | PROT_WRITE, MAP_SHARED, self->file,
                       (off_t)(offset - slack));
  if (mapping == MAP_FAILED) return conch_fail_errno(errno, "cannot map '%s'", self->name);
  self->mapping = mapping;
  self->buffer.host = (char *)mapping + slack;
  self->buffer.size = size;
  return CONCH_OK;
}

static conch_status hand_over(mapped *self, conch_status status, conch_buffer **out_region) {
  if (status) destroy(&self->buffer);
  *out_region = status ? NULL : &self->buffer;
  return status;
}

conch_status conch_shared_memory_draw_key(char out_key[CONCH_SHARED_KEY_ROOM]) {
  uint64_t random[2];
  if (getrandom(random, sizeof(random), 0) != sizeof(random)) {
    return conch_fail_errno(errno, "cannot draw a key for shared memory");
  }
  snprintf(out_key, CONCH_SHARED_KEY_ROOM, OUR_PREFIX "%016" PRIx64 "%016" PRIx64, random[0],
           random[1]);
  return CONCH_OK;
}

static conch_status make_object(mapped *self, size_t size) {
  self->name[0] = '/';
  CONCH_TRY(conch_shared_memory_draw_key(self->name + 1));
  self->file = shm_open(self->name, O_RDWR | O_CREAT | O_EXCL, OUR_MODE);
  if (self->file < 0) return conch_fail_errno(errno, "cannot make shared memory");
  self->linked = true;
  if (flock(self->file, LOCK_EX | LOCK_NB))
    return conch_fail_errno(errno, "cannot lock shared memory");
  int error = size > PTRDIFF_MAX ? ENOSPC : EINTR;
  while (error == EINTR) error = posix_fallocate(self->file, 0, (off_t)CONCH_MAX(size, 1));
  if (error) return conch_fail_errno(error, "cannot reserve %zu bytes of shared memory", size);
  return map(self, 0, size);
}

static bool is_unlocked(int file) {
  if (flock(file, LOCK_SH | LOCK_NB)) return false;
  flock(file, LOCK_UN);
  return true;
}

// Of clients that were killed before a server heard of their regions.
static void remove_orphans(void) {
  enum { SECONDS_TO_TAKE_THE_LOCK = 60 };
  DIR *folder = opendir("/dev/shm");
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    if (!conch_text_starts_with(conch_text_of(entry->d_name), OUR_PREFIX)) continue;
    int file = openat(dirfd(folder), entry->d_name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0) continue;
    struct stat facts;
    if (!fstat(file, &facts) && facts.st_uid == geteuid() &&
        facts.st_mtime < time(NULL) - SECONDS_TO_TAKE_THE_LOCK &&
        (facts.st_mode & ALLPERMS) == OUR_MODE && is_unlocked(file))
      unlinkat(dirfd(folder), entry->d_name, 0);
    close(file);
  }
  closedir(folder);
}

conch_status conch_shared_memory_create(size_t size, conch_buffer **out_region) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, remove_orphans);
  mapped *self = create_region();
  if (!self) return conch_out_of_memory();
  return hand_over(self, make_object(self, size), out_region);
}

const char *conch_shared_memory_key(const conch_buffer *region) {
  return mapped_of(region)->name + 1;
}

// The system gives out the lowest free number, so a high one means that few are left.
static bool leaves_descriptors_for_others(int file) {
  struct rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)file < limit.rlim_cur / 2;
}

static conch_status open_object(mapped *self, conch_text key, uint64_t offset, uint64_t size) {
  while (conch_text_starts_with(key, "/")) key.data++, key.size--;
  if (!key.size || key.size > NAME_MAX || memchr(key.data, '/', key.size) ||
      memchr(key.data, '\0', key.size)) {
    return conch_invalid("'%.*s' is not a shared memory key", CONCH_SHOW(key));
  }
  snprintf(self->name, sizeof(self->name), "/%.*s", (int)key.size, key.data);
  self->file = shm_open(self->name, O_RDWR | O_NONBLOCK, 0);
  struct stat facts;
  if (self->file < 0 || fstat(self->file, &facts)) {
    return conch_fail_errno(errno, "Unable to open shared memory region: '%s'", self->name);
  }
  uint64_t available = S_ISREG(facts.st_mode) ? (uint64_t)facts.st_size : 0;
  if (offset > available || size > available - offset) {
    return conch_invalid("'%s' has %" PRIu64 " bytes, too few for %" PRIu64 " from offset %" PRIu64,
                         self->name, available, size, offset);
  }
  CONCH_TRY(map(self, offset, size));
  bool watched =
      conch_text_starts_with(key, OUR_PREFIX) &&
      ((facts.st_mode & ALLPERMS) == OUR_MODE || !conch_shared_memory_is_abandoned(&self->buffer));
  if (!watched) {
    close(self->file);  // no one holds a lock, so its end can never be seen
    self->file = -1;
  } else if (!leaves_descriptors_for_others(self->file)) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "too few descriptors are left to keep '%s' open",
                      self->name);
  }
  return conch_fault_guard_create(self->mapping, self->mapping_size, &self->guard);
}

conch_status conch_shared_memory_open(conch_text key, uint64_t offset, uint64_t size,
                                      conch_buffer **out_region) {
  mapped *self = create_region();
  if (!self) return conch_out_of_memory();
  return hand_over(self, open_object(self, key, offset, size), out_region);
}

bool conch_shared_memory_is_broken(const conch_buffer *region) {
  const conch_fault_guard *guard = mapped_of(region)->guard;
  return guard && conch_fault_guard_tripped(guard);
}

bool conch_shared_memory_is_abandoned(const conch_buffer *region) {
  int file = mapped_of(region)->file;
  return file >= 0 && is_unlocked(file);
}
