#include "server/host_meter.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"

// Fewer, as between two scrapers, would say little.
enum { FEWEST_TICKS = 50 };

typedef struct file_start {
  char text[512];
} file_start;

static file_start read_start(const char *path) {
  file_start start = {0};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return start;
  if (read(descriptor, start.text, sizeof(start.text) - 1) < 0) start.text[0] = '\0';
  close(descriptor);
  return start;
}

static uint64_t number_after(const char *text, const char *label) {
  const char *found = strstr(text, label);
  return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

// "cpu USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ..."
static double read_utilization(conch_host_meter *meter) {
  file_start stat = read_start("/proc/stat");
  uint64_t busy = 0, total = 0;
  char *rest = stat.text + strlen("cpu");
  for (int column = 0; column < 8; column++) {
    uint64_t ticks = strtoull(rest, &rest, 10);
    total += ticks;
    if (column != 3 && column != 4) busy += ticks;
  }
  uint64_t total_before = atomic_load(&meter->total);
  if (total >= total_before + FEWEST_TICKS &&
      atomic_compare_exchange_strong(&meter->total, &total_before, total)) {
    double share = ((double)busy - (double)atomic_exchange(&meter->busy, busy)) /
                   (double)(total - total_before);
    atomic_store(&meter->utilization, CONCH_MAX(CONCH_MIN(share, 1.0), 0.0));
  }
  return atomic_load(&meter->utilization);
}

conch_host_reading conch_host_meter_read(conch_host_meter *meter) {
  file_start memory = read_start("/proc/meminfo"), pages = read_start("/proc/self/statm");
  uint64_t total = number_after(memory.text, "MemTotal:") << 10;
  uint64_t available = number_after(memory.text, "MemAvailable:") << 10;
  return (conch_host_reading){
      .utilization = read_utilization(meter),
      .total_bytes = total,
      .used_bytes = total - CONCH_MIN(available, total),
      .process_seconds = (double)conch_read_clock(CLOCK_PROCESS_CPUTIME_ID) / (double)CONCH_SECOND,
      .process_bytes = number_after(pages.text, " ") * (uint64_t)sysconf(_SC_PAGESIZE),
  };
}
