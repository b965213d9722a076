#include "protocol/trace_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/pool.h"

struct conch_trace_files {
  const char *path;
  const conch_logger *logger;
  conch_pool *writer;
  atomic_size_t backlog, dropped;

  // The writer's own.
  int descriptor;  // of the main file, once it has been begun
  off_t end;       // where its closing bracket is
  unsigned next_number;
  bool failing;
};

typedef struct delivery {
  conch_task task;
  conch_trace_files *files;
  bool numbered;
  size_t size;
  char text[];  // "[RECORDS]"
} delivery;

static bool write_at(int descriptor, const char *data, size_t size, off_t place) {
  for (ssize_t count; size; data += count, size -= (size_t)count, place += count) {
    count = pwrite(descriptor, data, size, place);
    if (count <= 0) return false;
  }
  return true;
}

// Without O_NONBLOCK, a pipe that no one reads would hold up the shutdown.
static int begin_file(const char *path) {
  return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666);
}

static conch_status write_numbered(conch_trace_files *files, const delivery *records) {
  char path[PATH_MAX], draft[PATH_MAX + sizeof(".partial")];
  snprintf(path, sizeof(path), "%s.%u", files->path, files->next_number++);
  snprintf(draft, sizeof(draft), "%s.partial", path);
  int descriptor = begin_file(draft);
  bool written = descriptor >= 0 && write_at(descriptor, records->text, records->size, 0);
  if (descriptor >= 0) written &= close(descriptor) == 0;
  if (written && rename(draft, path) == 0) return CONCH_OK;
  conch_status status = conch_fail_errno(errno, "cannot write %s", path);
  unlink(draft);
  return status;
}

// The records take the place of the closing bracket, so the file is whole between writes.
static conch_status add_to_main(conch_trace_files *files, delivery *records) {
  if (files->descriptor < 0) files->descriptor = begin_file(files->path);
  if (files->end) records->text[0] = ',';
  if (files->descriptor >= 0 &&
      write_at(files->descriptor, records->text, records->size, files->end)) {
    files->end += (off_t)records->size - 1;
    return CONCH_OK;
  }
  conch_status status = conch_fail_errno(errno, "cannot write %s", files->path);
  if (files->descriptor >= 0 && ftruncate(files->descriptor, files->end) == 0 && files->end) {
    write_at(files->descriptor, "]", 1, files->end);
  }
  return status;
}

static void write_records(conch_task *task) {
  delivery *records = CONCH_CONTAINER_OF(task, delivery, task);
  conch_trace_files *files = records->files;
  conch_status status =
      records->numbered ? write_numbered(files, records) : add_to_main(files, records);
  if (status && !files->failing) {
    CONCH_LOG(files->logger, ERROR, "traces are being lost: %s", conch_status_message(status));
  }
  files->failing = status != CONCH_OK;
  conch_status_free(status);
  size_t size = records->size;
  conch_free(records);
  if (atomic_fetch_sub(&files->backlog, size) != size) return;
  size_t dropped = atomic_exchange(&files->dropped, 0);
  if (dropped) {
    CONCH_LOG(files->logger, WARNING, "dropped %zu bytes of traces, which came too fast", dropped);
  }
}

void conch_trace_files_add(conch_trace_files *files, conch_text records, bool numbered) {
  size_t size = records.size + 2;
  bool fits = atomic_load(&files->backlog) + size <= CONCH_TRACE_BACKLOG;
  delivery *copy = fits ? conch_malloc(sizeof(*copy) + size) : NULL;
  if (!copy) {
    atomic_fetch_add(&files->dropped, size);
    return;
  }
  *copy = (delivery){{.run = write_records}, files, numbered, size};
  copy->text[0] = '[';
  *(char *)mempcpy(copy->text + 1, records.data, records.size) = ']';
  atomic_fetch_add(&files->backlog, size);
  conch_pool_submit(files->writer, &copy->task);
}

conch_status conch_trace_files_create(const char *path, const conch_logger *logger,
                                      conch_trace_files **out_files) {
  conch_trace_files *files = conch_malloc(sizeof(*files));
  if (!files) return conch_out_of_memory();
  *files = (conch_trace_files){path, logger, .descriptor = -1};
  conch_status status = conch_pool_create(1, &files->writer);
  if (status) {
    conch_free(files);
    return status;
  }
  *out_files = files;
  return CONCH_OK;
}

void conch_trace_files_destroy(conch_trace_files *files) {
  if (!files) return;
  conch_pool_destroy(files->writer);
  if (files->descriptor >= 0) close(files->descriptor);
  conch_free(files);
}
