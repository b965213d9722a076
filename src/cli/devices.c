// conch devices
#include <stdio.h>

#include "cli/cli.h"
#include "cli/options.h"

static conch_status print_cpu(void) {
  conch_cpu_level level;
  CONCH_TRY(conch_cpu_choose_level(&level));
  const char *used = conch_cpu_level_name(level);
  const char *detected = conch_cpu_level_name(conch_cpu_detect_level());
  size_t cores = conch_cpu_count();
  printf("%-8s%s, %zu core%s", "cpu", used, cores, cores == 1 ? "" : "s");
  if (strcmp(used, detected) != 0) printf(" (CONCH_CPU caps %s)", detected);
  putchar('\n');
  return CONCH_OK;
}

// A device is opened too, so that what it says has passed the known-answer kernel.
static conch_status print_device(conch_device_kind kind, int index) {
  conch_device_facts facts;
  conch_device device;
  CONCH_TRY(conch_device_describe(kind, index, &facts));
  CONCH_TRY(conch_device_open(kind, index, &device));
  printf("%-8s%d: %s, %.1f GiB, %s%s\n", conch_device_kind_name(kind), index, facts.name,
         (double)facts.memory / (1 << 30), facts.driver,
         facts.is_gpu ? "" : " (not a GPU: used only with --device opencl)");
  return CONCH_OK;
}

static void print_failure(conch_device_kind kind, conch_status status) {
  if (status) printf("%-8s%s\n", conch_device_kind_name(kind), conch_status_message(status));
  conch_status_free(status);
}

static void print_devices(conch_device_kind kind) {
  int count;
  print_failure(kind, conch_device_count(kind, &count));
  for (int index = 0; index < count; index++) print_failure(kind, print_device(kind, index));
}

int conch_cli_devices(int argc, char **argv, const conch_backend *const *backends) {
  (void)backends;
  conch_arena arena = {0};
  conch_command_line line = {
      .usage = "conch devices",
      .summary = "Shows the SIMD level and cores that conch will use, and the devices it finds.",
      .tables = (const conch_flag *const[]){NULL}};
  conch_status status = conch_flags_parse(&line, argc, argv, &arena);
  conch_arena_clear(&arena);
  if (status || line.help_shown || (status = print_cpu())) return conch_cli_report(status);
  print_devices(CONCH_DEVICE_OPENCL);
  print_devices(CONCH_DEVICE_CUDA);
  return 0;
}
