#include "files/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/clock.h"

enum { BUFFER_SIZE = 64 << 10, WRITE_BEHIND_SIZE = 4 << 20, MOST_LINKS = 40, NAME_ATTEMPTS = 100 };

struct conch_sink {
  conch_arena arena;
  int descriptor;
  conch_bytes buffer;
  int64_t size;
  size_t unsynced;
  const char *folder;   // NULL for a stream
  const char *target;   // NULL for a stream or a scratch file
  const char *partial;  // the name that the unfinished file has
};

static const char pipe_closed[] = "the reader has closed the pipe";

bool conch_sink_pipe_closed(conch_status status) {
  return conch_status_code(status) == CONCH_CANCELLED &&
         conch_text_ends_with(conch_text_of(conch_status_message(status)), pipe_closed);
}

static conch_status cannot_write(const conch_sink *sink, int error_number) {
  if (error_number == EPIPE) return conch_fail(CONCH_CANCELLED, "%s", pipe_closed);
  if (sink->target || !sink->folder) return conch_fail_errno(error_number, "cannot write");
  return conch_fail_errno(error_number, "cannot write a temporary file in %s", sink->folder);
}

static const char *folder_of(const char *path, conch_arena *arena) {
  const char *slash = strrchr(path, '/');
  return slash ? conch_arena_printf(arena, "%.*s", (int)(slash - path) + (slash == path), path)
               : ".";
}

// The last link may dangle, which is why realpath will not do.
static conch_status follow_links(conch_sink *sink, const char *path) {
  for (int links = 0; links < MOST_LINKS; links++) {
    sink->target = conch_arena_printf(&sink->arena, "%s", path);
    sink->folder = folder_of(path, &sink->arena);
    if (!sink->target || !sink->folder) return conch_out_of_memory();
    char link[PATH_MAX];
    int size = (int)readlink(path, link, sizeof(link));
    if (size <= 0) return CONCH_OK;
    path = link[0] == '/' ? conch_arena_printf(&sink->arena, "%.*s", size, link)
                          : conch_arena_printf(&sink->arena, "%s/%.*s", sink->folder, size, link);
    if (!path) return conch_out_of_memory();
  }
  return cannot_write(sink, ELOOP);
}

typedef struct descriptor_path {
  char text[32];
} descriptor_path;

static descriptor_path path_of_descriptor(int descriptor) {
  descriptor_path path;
  snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", descriptor);
  return path;
}

static bool link_as(const conch_sink *sink, const char *name) {
  return !linkat(AT_FDCWD, path_of_descriptor(sink->descriptor).text, AT_FDCWD, name,
                 AT_SYMLINK_FOLLOW);
}

// Gives the file a hidden name that nothing else has, creating the file if there is none yet.
static conch_status take_hidden_name(conch_sink *sink, mode_t mode) {
  for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
    const char *name = conch_arena_printf(&sink->arena, "%s/.conch-%d-%llx.partial", sink->folder,
                                          (int)getpid(), (unsigned long long)conch_now());
    if (!name) return conch_out_of_memory();
    bool named =
        sink->descriptor >= 0
            ? link_as(sink, name)
            : (sink->descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0;
    if (named) {
      sink->partial = name;
      return CONCH_OK;
    }
    if (errno != EEXIST) break;
  }
  return cannot_write(sink, errno);
}

static conch_status create_file(conch_sink *sink, mode_t mode) {
  sink->descriptor = open(sink->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  // Naming it later needs /proc.
  if (sink->descriptor >= 0 && access(path_of_descriptor(sink->descriptor).text, F_OK)) {
    close(sink->descriptor);
    sink->descriptor = -1;
  }
  return sink->descriptor >= 0 ? CONCH_OK : take_hidden_name(sink, mode);
}

// Such as /dev/stdout, which must be appended to and not replaced when it leads to a file.
static bool is_standard_output(const struct stat *file) {
  struct stat output;
  return !fstat(STDOUT_FILENO, &output) && output.st_dev == file->st_dev &&
         output.st_ino == file->st_ino;
}

static conch_status open_target(conch_sink *sink, const char *path) {
  struct stat old;
  bool dash = !strcmp(path, "-"), exists = !dash && !stat(path, &old);
  if (!dash && !exists && (errno != ENOENT || !*path)) return cannot_write(sink, errno);
  bool standard = dash || (exists && is_standard_output(&old));
  if (standard || (exists && !S_ISREG(old.st_mode))) {
    sink->descriptor = standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                                : open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return sink->descriptor < 0 ? cannot_write(sink, errno) : CONCH_OK;
  }
  if (exists && access(path, W_OK)) return cannot_write(sink, errno);
  CONCH_TRY(follow_links(sink, path));
  CONCH_TRY(create_file(sink, exists ? 0600 : 0666));
  if (exists) {
    // Only some users may give a file away, and only some file systems have modes.
    if (fchown(sink->descriptor, old.st_uid, old.st_gid)) errno = 0;
    fchmod(sink->descriptor, old.st_mode & 0777);
  }
  return CONCH_OK;
}

static conch_status open_scratch(conch_sink *sink, const conch_sink *near) {
  const char *folder = near && near->folder ? near->folder : getenv("TMPDIR");
  sink->folder = conch_arena_printf(&sink->arena, "%s", folder && *folder ? folder : "/tmp");
  if (!sink->folder) return conch_out_of_memory();
  CONCH_TRY(create_file(sink, 0600));
  if (sink->partial) unlink(sink->partial);
  sink->partial = NULL;
  return CONCH_OK;
}

static conch_status create(const char *path, const conch_sink *near, conch_sink **out_sink) {
  conch_sink *sink = conch_arena_create_owner(sizeof(*sink));
  if (!sink) return conch_out_of_memory();
  sink->descriptor = -1;
  conch_status status = path ? open_target(sink, path) : open_scratch(sink, near);
  if (status) {
    conch_sink_close(sink);
    return status;
  }
  *out_sink = sink;
  return CONCH_OK;
}

conch_status conch_sink_open(const char *path, conch_sink **out_sink) {
  return create(path, NULL, out_sink);
}

conch_status conch_sink_open_scratch(const conch_sink *near, conch_sink **out_sink) {
  return create(NULL, near, out_sink);
}

void conch_sink_close(conch_sink *sink) {
  if (!sink) return;
  if (sink->descriptor >= 0) close(sink->descriptor);
  if (sink->partial) unlink(sink->partial);
  conch_bytes_clear(&sink->buffer);
  conch_arena_destroy_owner(sink);
}

// Has the disk begin on what the commit will wait for.
static void write_behind(conch_sink *sink, size_t written) {
  if (!sink->target || (sink->unsynced += written) < WRITE_BEHIND_SIZE) return;
  sink->unsynced = 0;
  sync_file_range(sink->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static conch_status write_all(conch_sink *sink, const char *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = write(sink->descriptor, data + done, size - done);
    if (count >= 0) {
      done += (size_t)count;
      write_behind(sink, (size_t)count);
    } else if (errno == EAGAIN) {
      poll(&(struct pollfd){.fd = sink->descriptor, .events = POLLOUT}, 1, -1);
    } else if (errno != EINTR) {
      return cannot_write(sink, errno);
    }
  }
  return CONCH_OK;
}

static conch_status flush(conch_sink *sink) {
  size_t size = sink->buffer.size;
  sink->buffer.size = 0;
  return write_all(sink, sink->buffer.data, size);
}

conch_status conch_sink_write(conch_sink *sink, const void *data, size_t size) {
  sink->size += (int64_t)size;
  if (sink->buffer.size + size > BUFFER_SIZE) CONCH_TRY(flush(sink));
  if (size > BUFFER_SIZE) return write_all(sink, data, size);
  conch_bytes_append(&sink->buffer, data, size);
  return conch_bytes_status(&sink->buffer);
}

static conch_status publish(conch_sink *sink) {
  if (!sink->partial && link_as(sink, sink->target)) return CONCH_OK;
  if (!sink->partial) CONCH_TRY(take_hidden_name(sink, 0));
  int error_number = rename(sink->partial, sink->target) ? errno : 0;
  if (error_number) unlink(sink->partial);
  sink->partial = NULL;
  return error_number ? cannot_write(sink, error_number) : CONCH_OK;
}

conch_status conch_sink_commit(conch_sink *sink) {
  CONCH_TRY(flush(sink));
  if (!sink->target) return CONCH_OK;
  // A network file system may report a full disk no sooner than this.
  if (fdatasync(sink->descriptor) && errno != EINVAL) return cannot_write(sink, errno);
  // Replacing takes two steps, and a signal between them would leave the hidden name.
  sigset_t all, saved;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &saved);
  conch_status status = publish(sink);
  pthread_sigmask(SIG_SETMASK, &saved, NULL);
  return status;
}

int64_t conch_sink_size(const conch_sink *sink) {
  return sink->size;
}

bool conch_sink_is_file(const conch_sink *sink) {
  return sink->folder != NULL;
}

conch_status conch_sink_rewrite_start(conch_sink *sink, const void *data, size_t size) {
  CONCH_TRY(flush(sink));
  if (lseek(sink->descriptor, 0, SEEK_SET) < 0) return cannot_write(sink, errno);
  CONCH_TRY(write_all(sink, data, size));
  return lseek(sink->descriptor, 0, SEEK_END) < 0 ? cannot_write(sink, errno) : CONCH_OK;
}

conch_status conch_sink_region(conch_sink *sink, conch_region *out_region) {
  *out_region = (conch_region){sink->descriptor, 0, sink->size};
  return flush(sink);
}

const char *conch_sink_partial_path(const conch_sink *sink) {
  return sink->partial;
}
