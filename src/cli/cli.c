#include "cli/cli.h"

#include <errno.h>
#include <stdio.h>

#include "base/file.h"
#include "cli/options.h"

static const struct {
  const char *name;
  int (*run)(int argc, char **argv, const conch_backend *const *backends);
  const char *summary;
} commands[] = {
    {"serve", conch_cli_serve, "Serve a model repository over Triton's HTTP and gRPC protocols"},
    {"check", conch_cli_check, "Say which models of a Triton repository will run, and why not"},
    {"inspect", conch_cli_inspect, "Show a model's inputs, outputs, size and method"},
    {"run", conch_cli_run, "Run a file through a model"},
    {"compare", conch_cli_compare, "Compare two results, or a model's on two devices"},
    {"simulate", conch_cli_simulate, "Write simulated detector events with their truth"},
    {"generate", conch_cli_generate, "Print a language model's reply to a prompt"},
    {"chat", conch_cli_chat, "Talk with a language model"},
    {"bench", conch_cli_bench, "Measure a model's throughput and latency"},
    {"devices", conch_cli_devices, "Show the CPU level and the devices found"},
};

static void print_help(FILE *stream) {
  fputs("Usage: conch COMMAND [ARGUMENTS]\n\n", stream);
  for (size_t i = 0; i < CONCH_COUNT_OF(commands); i++) {
    fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
  }
  fputs("\n`conch COMMAND --help` describes a command, and `conch --version` gives the version.\n",
        stream);
}

static int run_command(int argc, char **argv, const conch_backend *const *backends) {
  const char *names[CONCH_COUNT_OF(commands)];
  for (size_t i = 0; i < CONCH_COUNT_OF(commands); i++) {
    if (!strcmp(argv[0], commands[i].name)) return commands[i].run(argc, argv, backends);
    names[i] = commands[i].name;
  }
  if (!strcmp(argv[0], "dataset")) {
    return conch_cli_report(conch_invalid(
        "`conch dataset` comes with the Python package, conch-inference, and its extra `dask`"));
  }
  const char *meant = conch_flags_suggest(conch_text_of(argv[0]), names, CONCH_COUNT_OF(names));
  return conch_cli_report(
      meant ? conch_invalid("unknown command '%s'; did you mean %s?", argv[0], meant)
            : conch_invalid("unknown command '%s'; --help lists the commands", argv[0]));
}

static int dispatch(int argc, char **argv, const conch_backend *const *backends) {
  if (argc < 2) {
    print_help(stderr);
    return CONCH_EXIT_ERROR;
  }
  bool help = !strcmp(argv[1], "help");
  if (help && argc > 2) return run_command(2, (char *[]){argv[2], "--help", NULL}, backends);
  if (help || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
    print_help(stdout);
  } else if (!strcmp(argv[1], "--version")) {
    puts("conch " CONCH_VERSION);
  } else {
    return run_command(argc - 1, argv + 1, backends);
  }
  return 0;
}

int conch_cli_main(int argc, char **argv, const conch_backend *const *backends) {
  if (argc && conch_text_is(conch_path_name(argv[0]), "tritonserver")) {
    return conch_cli_serve(argc, argv, backends);
  }
  int exit_status = dispatch(argc, argv, backends);
  if (!exit_status && fflush(stdout)) {
    return conch_cli_report(conch_fail_errno(errno, "standard output"));
  }
  return exit_status;
}
