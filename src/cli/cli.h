// The `conch` program.
#pragma once

#include "model/backend.h"

// `backends` ends with NULL. Returns the exit status.
int conch_cli_main(int argc, char **argv, const conch_backend *const *backends);

// The commands, one to a file. `argv[0]` is the command's name.
int conch_cli_serve(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_check(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_inspect(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_run(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_compare(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_simulate(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_generate(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_chat(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_bench(int argc, char **argv, const conch_backend *const *backends);
int conch_cli_devices(int argc, char **argv, const conch_backend *const *backends);
