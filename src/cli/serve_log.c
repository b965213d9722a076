// Two buffers take turns: lines are added to one while the writer empties the other.
#include "cli/serve_log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

enum { BUFFER_SIZE = 1 << 20, PREFIX_ROOM = 160, NOTICE_ROOM = PREFIX_ROOM + 128 };

struct conch_serve_log {
  conch_log_settings settings;
  int descriptor, process;
  pthread_t writer;
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  char *filling;
  size_t size, dropped;
  bool writing, closing;
  char buffers[2][BUFFER_SIZE + NOTICE_ROOM];
};

static size_t print_prefix(conch_serve_log *log, conch_log_level level, const char *file, int line,
                           char *out_prefix) {
  int64_t now = conch_unix_time();
  struct tm time;
  gmtime_r(&(time_t){now / CONCH_SECOND}, &time);
  char letter = "EWII"[level], stamp[32];
  if (log->settings.iso8601) {
    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", &time);
    return (size_t)snprintf(out_prefix, PREFIX_ROOM, "%s %c %d %.64s:%d] ", stamp, letter,
                            log->process, file, line);
  }
  strftime(stamp, sizeof(stamp), "%m%d %H:%M:%S", &time);
  return (size_t)snprintf(out_prefix, PREFIX_ROOM, "%c%s.%06d %d %.64s:%d] ", letter, stamp,
                          (int)(now % CONCH_SECOND / CONCH_MICROSECOND), log->process, file, line);
}

static void add_line(void *context, conch_log_level level, const char *file, int line,
                     const char *message) {
  conch_serve_log *log = context;
  if (!conch_log_shows(&(conch_logger){.settings = &log->settings}, level)) return;
  char prefix[PREFIX_ROOM];
  size_t prefix_size = print_prefix(log, level, file, line, prefix);
  size_t message_size = strnlen(message, BUFFER_SIZE / 2);
  pthread_mutex_lock(&log->mutex);
  if (log->dropped || prefix_size + message_size >= BUFFER_SIZE - log->size) {
    log->dropped++;
  } else {
    if (!log->size) pthread_cond_broadcast(&log->changed);
    char *end = mempcpy(log->filling + log->size, prefix, prefix_size);
    *(char *)mempcpy(end, message, message_size) = '\n';
    log->size += prefix_size + message_size + 1;
  }
  pthread_mutex_unlock(&log->mutex);
}

// Where the lines would have been. With the mutex held.
static void add_notice_of_dropped_lines(conch_serve_log *log) {
  log->size +=
      print_prefix(log, CONCH_LOG_WARNING, "serve_log.c", __LINE__, log->filling + log->size);
  log->size +=
      (size_t)snprintf(log->filling + log->size, NOTICE_ROOM - PREFIX_ROOM,
                       "dropped %zu log lines, because the log was not being read\n", log->dropped);
  log->dropped = 0;
}

// The thread has signals blocked, so a closed pipe is an error like a full disk: the lines are
// lost.
static void write_all(int descriptor, const char *data, size_t size) {
  while (size) {
    ssize_t count = write(descriptor, data, size);
    if (count < 0 && errno == EAGAIN) {
      poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
    } else if (count > 0) {
      data += count;
      size -= (size_t)count;
    } else if (count == 0 || errno != EINTR) {
      return;
    }
  }
}

static void *write_lines(void *context) {
  conch_serve_log *log = context;
  pthread_mutex_lock(&log->mutex);
  for (;;) {
    while (!log->size && !log->closing) pthread_cond_wait(&log->changed, &log->mutex);
    if (!log->size) break;
    if (log->dropped) add_notice_of_dropped_lines(log);
    const char *full = log->filling;
    size_t size = log->size;
    log->filling = log->buffers[full == log->buffers[0]];
    log->size = 0;
    log->writing = true;
    pthread_mutex_unlock(&log->mutex);
    write_all(log->descriptor, full, size);
    pthread_mutex_lock(&log->mutex);
    log->writing = false;
    pthread_cond_broadcast(&log->changed);
  }
  pthread_mutex_unlock(&log->mutex);
  return NULL;
}

static void free_log(conch_serve_log *log) {
  if (log->settings.file && log->descriptor >= 0) close(log->descriptor);
  pthread_cond_destroy(&log->changed);
  pthread_mutex_destroy(&log->mutex);
  conch_free(log);
}

conch_status conch_serve_log_open(const conch_log_settings *settings, conch_serve_log **out_log) {
  conch_serve_log *log = conch_calloc(1, sizeof(*log));
  if (!log) return conch_out_of_memory();
  log->settings = *settings;
  log->process = getpid();
  log->filling = log->buffers[0];
  pthread_mutex_init(&log->mutex, NULL);
  conch_condition_init(&log->changed);
  log->descriptor = settings->file
                        ? open(settings->file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)
                        : STDERR_FILENO;
  conch_status status = log->descriptor < 0
                            ? conch_fail_errno(errno, "cannot open the log file %s", settings->file)
                            : conch_thread_start("conch-log", write_lines, log, &log->writer);
  if (status) {
    free_log(log);
    return status;
  }
  *out_log = log;
  return CONCH_OK;
}

conch_logger conch_serve_log_logger(conch_serve_log *log) {
  return (conch_logger){add_line, log, .settings = &log->settings};
}

static bool wait_until_written(conch_serve_log *log) {
  int64_t deadline = conch_now() + CONCH_SECOND;
  pthread_mutex_lock(&log->mutex);
  while ((log->size || log->writing) && conch_now() < deadline) {
    conch_condition_wait_until(&log->changed, &log->mutex, deadline);
  }
  bool written = !log->size && !log->writing;
  pthread_mutex_unlock(&log->mutex);
  return written;
}

void conch_serve_log_flush(conch_serve_log *log) {
  wait_until_written(log);
}

void conch_serve_log_close(conch_serve_log *log) {
  if (!wait_until_written(log)) {
    pthread_detach(log->writer);  // it keeps the log, until the process ends
    return;
  }
  pthread_mutex_lock(&log->mutex);
  log->closing = true;
  pthread_cond_broadcast(&log->changed);
  pthread_mutex_unlock(&log->mutex);
  pthread_join(log->writer, NULL);
  free_log(log);
}
