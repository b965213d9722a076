// libFuzzer's entry. CONCH_FUZZ_TARGET names the target, and it runs in the project's root.
#include <stdint.h>
#include <string.h>

#include "fuzz/targets.h"

static const struct {
  const char *name;
  fuzz_target *run;
} targets[] = {{"http", fuzz_http},
               {"grpc", fuzz_grpc},
               {"control", fuzz_control},
               {"json", fuzz_json},
               {"protobuf", fuzz_protobuf},
               {"config", fuzz_config},
               {"numpy", fuzz_batches},
               {"csv", fuzz_batches},
               {"table", fuzz_table},
               {"forest", fuzz_forest},
               {"treelite", fuzz_forest},
               {"onnx_trees", fuzz_forest},
               {"catboost", fuzz_forest},
               {"tmva", fuzz_forest},
               {"onnx", fuzz_onnx},
               {"conditions", fuzz_conditions},
               {"menu", fuzz_menu},
               {"pixel", fuzz_pixel},
               {"tokenizer", fuzz_tokenizer},
               {"template", fuzz_template},
               {"language_model", fuzz_language_model}};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static fuzz_target *chosen;
  for (size_t i = 0; !chosen && i < CONCH_COUNT_OF(targets); i++) {
    const char *name = getenv("CONCH_FUZZ_TARGET");
    if (name && strcmp(name, targets[i].name) == 0) chosen = targets[i].run;
  }
  CHECK(chosen);
  chosen((conch_text){(const char *)data, size});
  return 0;
}
