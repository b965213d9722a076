// The conch program with the probe back end added, for tests of the server.
#include "backends/forest/backend.h"
#include "backends/onnx/backend.h"
#include "cli/cli.h"
#include "support/probe_backend.h"

int main(int argc, char **argv) {
  static const conch_backend *const backends[] = {&conch_onnx_backend, &conch_forest_backend,
                                                  &conch_probe_backend, NULL};
  return conch_cli_main(argc, argv, backends);
}
