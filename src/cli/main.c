#include "api/backends.h"
#include "cli/cli.h"

int main(int argc, char **argv) {
  return conch_cli_main(argc, argv, conch_builtin_backends);
}
