// What the targets share.
#include <string.h>

#include "backends/ecal/backend.h"
#include "backends/forest/backend.h"
#include "backends/hcal/backend.h"
#include "backends/objects/backend.h"
#include "backends/pixel/backend.h"
#include "backends/trigger/backend.h"
#include "codec/json_reader.h"
#include "fuzz/targets.h"

bool accepted(conch_status status) {
  if (!status) return true;
  CHECK(conch_status_code(status) != CONCH_CODE_OK && conch_status_message(status)[0]);
  conch_status_free(status);
  return false;
}

bool is_json(conch_text text) {
  conch_arena arena = {0};
  conch_json_reader json = conch_json_read(text, &arena);
  conch_json_skip(&json);
  bool whole = accepted(conch_json_finish(&json));
  conch_arena_clear(&arena);
  return whole;
}

conch_text take_until(conch_text *text, const char *mark) {
  const char *found = text->size ? memmem(text->data, text->size, mark, strlen(mark)) : NULL;
  conch_text taken = {text->data, found ? (size_t)(found - text->data) : text->size};
  size_t passed = found ? taken.size + strlen(mark) : taken.size;
  *text = (conch_text){text->data + passed, text->size - passed};
  return taken;
}

static scratch *folder;

static void remove_folder(void) {
  scratch_destroy(folder);
}

scratch *fuzz_folder(void) {
  if (!folder) {
    folder = scratch_create();
    CHECK(atexit(remove_folder) == 0);
  }
  return folder;
}

void write_file(const char *path, conch_text content) {
  FILE *file = fopen(path, "w");
  CHECK(file && fwrite(content.data, 1, content.size, file) == content.size && fclose(file) == 0);
}

const char *as_file(conch_text content) {
  static const char *path;
  if (!path) path = scratch_path(fuzz_folder(), "input");
  write_file(path, content);
  return path;
}

conch_engine *create_engine_with(conch_engine_options options) {
  static const conch_backend *const backends[] = {&conch_forest_backend,
                                                  &conch_ecal_backend,
                                                  &conch_hcal_backend,
                                                  &conch_pixel_backend,
                                                  &conch_jets_backend,
                                                  &conch_trigger_backend,
                                                  NULL};
  options.backends = backends;
  options.threads = 1;
  options.device_chosen = true;
  options.device = CONCH_DEVICE_CPU;
  conch_engine *engine;
  CHECK(accepted(conch_engine_create(&options, &engine)));
  return engine;
}

conch_engine *create_engine(void) {
  return create_engine_with((conch_engine_options){0});
}
