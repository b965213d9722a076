#include "backends/pixel/rig.h"

#include "backends/pixel/backend.h"

conch_status rig_open(rig *out_rig) {
  static const conch_backend *const backends[] = {&conch_pixel_backend, NULL};
  static const conch_setting triplets = {{"min_hits", 8}, {"3", 1}};
  conch_engine_options options = {backends, .threads = 1, .settings = &triplets,
                                  .setting_count = 1};
  *out_rig = (rig){0};
  CONCH_TRY(conch_engine_create(&options, &out_rig->engine));
  return conch_engine_load_path(out_rig->engine, "examples/models/pixel", &out_rig->model);
}

void rig_close(rig *self) {
  if (self->model) conch_model_release(self->model);
  if (self->engine) conch_engine_destroy(self->engine);
}

static conch_status fill(conch_request *request, const void *event, size_t size,
                         const char *const *names) {
  while (names[request->output_count]) request->output_count++;
  request->outputs = CONCH_ARENA_NEW(&request->arena, conch_wanted_output, request->output_count);
  request->inputs = CONCH_ARENA_NEW(&request->arena, conch_column, 1);
  int64_t *shape = conch_arena_copy(&request->arena, (int64_t[]){1, (int64_t)size}, 16);
  if (!request->outputs || !request->inputs || !shape) return conch_out_of_memory();
  for (size_t i = 0; names[i]; i++) request->outputs[i].name = conch_text_of(names[i]);
  request->inputs[request->input_count++] =
      (conch_column){CONCH_TEXT("PixelRaw"), CONCH_TYPE_UINT8,      .rank = 2,
                     .shape = shape,         .data = (void *)event, .size = size};
  return CONCH_OK;
}

conch_status rig_run(const rig *self, const void *event, size_t size, const char *const *names,
                     conch_response **out_response) {
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  conch_status status = fill(request, event, size, names);
  if (!status) status = conch_model_infer(self->model, request, out_response);
  conch_request_release(request);
  return status;
}
