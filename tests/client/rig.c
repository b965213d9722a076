#include "client/rig.h"

#include <stdio.h>

#include "client/settings.h"
#include "support/probe_backend.h"

static const conch_backend *const backends[] = {&conch_probe_backend, NULL};

#define IN_OUT                                                         \
  "backend: 'probe' input {name: 'IN' data_type: TYPE_INT32 dims: -1}" \
  " output {name: 'OUT' data_type: TYPE_INT32 dims: -1}"

static void write_models(scratch *files) {
  scratch_write(files, "one/config.pbtxt", IN_OUT " max_batch_size: 4");
  scratch_write(files, "single/config.pbtxt", IN_OUT);
  scratch_write(files, "mixed/config.pbtxt",
                "backend: 'probe' max_batch_size: 3"
                " input {name: 'GRID' data_type: TYPE_INT16 dims: [-1, 2, -1]}"
                " input {name: 'WORDS' data_type: TYPE_STRING dims: -1}"
                " output {name: 'GRID_OUT' data_type: TYPE_INT16 dims: [-1, 2, -1]}"
                " output {name: 'WORDS_OUT' data_type: TYPE_STRING dims: -1}");
  scratch_write(files, "one/1", NULL);
  scratch_write(files, "single/1", NULL);
  scratch_write(files, "mixed/1", NULL);
}

int rig_start(void **state) {
  static rig self;
  self.files = scratch_create();
  write_models(self.files);
  assert_ok(conch_engine_create(&(conch_engine_options){backends, .threads = 2}, &self.engine));
  assert_ok(conch_engine_add_repository(self.engine, self.files->folder));
  assert_ok(conch_engine_load_all(self.engine));
  conch_server_options options = {.endpoints = {{"127.0.0.1"}, {"127.0.0.1"}}, .threads = 1};
  assert_ok(conch_server_start(&options, self.engine, &self.server));
  snprintf(self.folder, sizeof(self.folder), "%s", self.files->folder);
  snprintf(self.grpc, sizeof(self.grpc), "grpc://%s",
           conch_listener_name(conch_server_listener(self.server, CONCH_PORT_GRPC)));
  snprintf(self.http, sizeof(self.http), "http://%s",
           conch_listener_name(conch_server_listener(self.server, CONCH_PORT_HTTP)));
  *state = &self;
  return 0;
}

int rig_stop(void **state) {
  rig *self = *state;
  conch_server_destroy(self->server);
  conch_engine_destroy(self->engine);
  scratch_destroy(self->files);
  return 0;
}

conch_client_options *rig_options(const rig *self, way chosen) {
  conch_client_options *options = conch_settings_create(backends);
  conch_client_options_set_fallback(options, chosen == BY_FALLBACK ? self->folder : NULL);
  if (chosen == BY_FALLBACK) return options;
  bool grpc = chosen == BY_GRPC || chosen == BY_GRPC_SHARED;
  conch_client_options_add_server(options, grpc ? self->grpc : self->http);
  conch_client_options_set_shared_memory_threshold(options,
                                                   chosen >= BY_GRPC_SHARED ? 0 : SIZE_MAX);
  return options;
}

conch_client *rig_connect(const rig *self, way chosen, const char *model) {
  conch_client_options *options = rig_options(self, chosen);
  conch_client *client;
  assert_ok(conch_client_create(options, model, &client));
  conch_client_options_destroy(options);
  return client;
}

uint64_t rig_requests(const rig *self, const char *name) {
  conch_model *model;
  conch_arena arena = {0};
  conch_statistics statistics;
  assert_ok(conch_engine_find(self->engine, conch_text_of(name), 0, &model));
  assert_ok(conch_model_get_statistics(model, &arena, &statistics));
  conch_arena_clear(&arena);
  conch_model_release(model);
  return statistics.success.count;
}

conch_error *fill_counting(conch_batch *batch, const int64_t *lengths, size_t items,
                           int32_t start) {
  CONCH_TRY(conch_batch_reset(batch, items));
  for (size_t item = 0; item < items; item++) {
    void *room;
    CONCH_TRY(conch_batch_input(batch, "IN", item, CONCH_INT32, &lengths[item], 1, &room));
    for (int32_t i = 0; i < lengths[item]; i++) ((int32_t *)room)[i] = start + (int32_t)item + i;
  }
  return NULL;
}

bool came_back(conch_batch *batch, const int64_t *lengths, size_t items, int32_t start) {
  bool right = true;
  for (size_t item = 0; item < items && right; item++) {
    const void *values;
    size_t count;
    conch_error *error = conch_batch_output(batch, "OUT", item, CONCH_INT32, &values, &count);
    right = !error && count == (size_t)lengths[item];
    conch_error_free(error);
    for (size_t i = 0; i < count && right; i++) {
      right = ((const int32_t *)values)[i] == start + (int32_t)(item + i);
    }
  }
  return right;
}
