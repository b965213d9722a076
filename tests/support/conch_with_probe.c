// The conch program with the probe back end added, for tests of the server.
#include "api/backends.h"
#include "cli/cli.h"
#include "support/probe_backend.h"

int main(int argc, char **argv) {
  static const conch_backend *backends[64] = {&conch_probe_backend};
  for (size_t i = 0; conch_builtin_backends[i]; i++) backends[i + 1] = conch_builtin_backends[i];
  return conch_cli_main(argc, argv, backends);
}
